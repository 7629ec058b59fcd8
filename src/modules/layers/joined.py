"""A linear layer on packed tokens joined with a vector that each agent step's tokens share."""

from torch import Tensor, nn


def joined_linear(layer: nn.Linear, tokens: Tensor, shared: Tensor, steps: Tensor) -> Tensor:
    """`layer` of [tokens, shared[steps]], with the shared half computed once per agent step."""
    for_tokens, for_shared = layer.weight.split([tokens.shape[1], shared.shape[1]], dim=1)
    spread = nn.functional.linear(shared, for_shared, layer.bias).index_select(0, steps)
    return spread.addmm_(tokens, for_tokens.T)
