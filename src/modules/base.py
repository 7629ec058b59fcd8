"""What agents, mixers and layers with a fast path share."""

from torch import nn


class Tunable(nn.Module):
    """With `tuned` false it takes the plain path: the same mathematics, more slowly."""

    tuned = True


def set_tuned(network: nn.Module, tuned: bool) -> None:
    for module in network.modules():
        if isinstance(module, Tunable):
            module.tuned = tuned
