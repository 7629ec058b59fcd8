"""What agents, mixers and layers with a fast path share."""

from torch import nn

from sd_cql.config.schema import Config


class Tunable(nn.Module):
    """With `tuned` false it takes the plain path: the same mathematics, more slowly."""

    tuned = True

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        """The settings that have no effect with this config, each with the reason."""
        return {}


def set_tuned(network: nn.Module, tuned: bool) -> None:
    for module in network.modules():
        if isinstance(module, Tunable):
            module.tuned = tuned
