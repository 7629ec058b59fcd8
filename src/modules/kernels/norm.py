"""A residual connection and the layer norm after it, in one pass over memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sd_cql.modules.kernels import WIDTH
from sd_cql.modules.kernels.rows import Floats, arrays, kernel, row_of
from sd_cql.utils.vectors import fill, store, total

EPSILON = 1e-5  # as in torch.nn.LayerNorm


class AddAndNormalise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, update: Tensor, skip: Tensor, affine: Tensor) -> Tensor:
        scales = update.new_empty(len(update))
        normalise_rows(*arrays(update, skip, affine, scales))
        context.mark_dirty(update)
        context.save_for_backward(update, skip, affine, scales)
        return update

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        normalised, skip, affine, _ = context.saved_tensors
        gradients = torch.empty_like(normalised), torch.empty_like(skip), torch.zeros_like(affine)
        normalise_rows_backward(*arrays(gradient, *context.saved_tensors, *gradients))
        return gradients


@kernel
def normalise_rows(rows: Floats, skip: Floats, affine: Floats, scales: Floats) -> None:
    """Normalise `rows` in place, and keep each one's inverse deviation in `scales`."""
    gain, bias = row_of(affine, 0), row_of(affine, 1)
    for row in range(len(rows)):
        summed = row_of(rows, row) + row_of(skip, row) * gain + bias
        centred = summed - total(summed) * np.float32(1 / WIDTH)
        variance = total(centred * centred) * np.float32(1 / WIDTH)
        scale = np.float32(1) / np.sqrt(variance + np.float32(EPSILON))
        scales[row] = scale
        store(rows, row, 0, centred * scale)


@kernel
def normalise_rows_backward(
    gradient: Floats,
    normalised: Floats,
    skip: Floats,
    affine: Floats,
    scales: Floats,
    update_gradient: Floats,
    skip_gradient: Floats,
    affine_gradient: Floats,
) -> None:
    """Write the gradients of the update and the skip, and add to that of `affine`."""
    gain = row_of(affine, 0)
    gain_sum = bias_sum = fill(0.0, WIDTH)
    for row in range(len(gradient)):
        outer, output = row_of(gradient, row), row_of(normalised, row)
        mean = total(outer) * np.float32(1 / WIDTH)
        along = total(outer * output) * np.float32(1 / WIDTH)
        inner = (outer - mean - output * along) * scales[row]
        gain_sum += inner * row_of(skip, row)
        bias_sum += inner
        store(update_gradient, row, 0, inner)
        store(skip_gradient, row, 0, inner * gain)
    store(affine_gradient, 0, 0, row_of(affine_gradient, 0) + gain_sum)
    store(affine_gradient, 1, 0, row_of(affine_gradient, 1) + bias_sum)
