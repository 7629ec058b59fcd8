"""A one-head transformer block with its linear maps multiplied out."""

from typing import NamedTuple

import torch
from torch import Tensor

from sd_cql.modules.kernels.norm import add_and_normalise


class FoldedBlock(NamedTuple):
    """Matrices are [input, output]. Each norm's gain and bias have moved into what follows it."""

    query_key: Tensor  # W_q W_k^T / sqrt(width)
    value_output: Tensor  # W_v W_o
    first_affine: Tensor  # [2, width]: ones, and the attention's bias
    expand: Tensor
    expand_bias: Tensor
    contract: Tensor
    second_affine: Tensor  # [2, width]: the first norm's gain, and all biases before the second

    def finish(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        """The block's output, without its last gain and bias, given the attention's means."""
        first = add_and_normalise(mixed @ self.value_output, tokens, self.first_affine)
        hidden = torch.addmm(self.expand_bias, first, self.expand).relu_()
        return add_and_normalise(hidden @ self.contract, first, self.second_affine)
