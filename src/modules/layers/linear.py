"""A linear layer for a kind of entity that a family may not have."""

import warnings

from torch import nn


def entity_linear(inputs: int, outputs: int) -> nn.Linear:
    """Either size may be 0, which torch supports but warns of."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Initializing zero-element tensors")
        return nn.Linear(inputs, outputs)
