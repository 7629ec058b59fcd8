"""The optimisers that the `optimizer` setting names."""

from collections.abc import Iterable

import torch
from torch import nn

from sd_cql.config.schema import Config


def build_optimiser(weights: Iterable[nn.Parameter], config: Config) -> torch.optim.Optimizer:
    """Adam, or SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradients.

    On networks this small, a SOAP step costs little beside the gradient, and goes much further.
    """
    decay = config.weight_decay
    if config.optimizer == "adam":
        return torch.optim.AdamW(weights, config.lr, weight_decay=decay, fused=True)
    from pytorch_optimizer import SOAP

    return SOAP(weights, config.lr, (0.9, 0.99), weight_decay=decay, max_precondition_dim=512)
