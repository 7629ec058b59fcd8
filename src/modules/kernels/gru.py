"""A GRU unrolled over agent steps, which are ordered by time."""

from typing import Any

import torch
from torch import Tensor

from sd_cql.modules.kernels import WIDTH
from sd_cql.modules.kernels.rows import (
    Floats,
    Indices,
    arrays,
    exp,
    inlined,
    kernel,
    multiply,
    row_of,
)
from sd_cql.utils.vectors import Vector, if_less, load, store


class Gru(torch.autograd.Function):
    """Gates stand in PyTorch's order: reset, update, candidate."""

    @staticmethod
    def forward(
        context: Any, widths: Indices, gates: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        previous, recurrent, outputs = (gates.new_empty(len(gates), WIDTH) for _ in range(3))
        opened = torch.empty_like(gates)
        _forward(widths, *arrays(gates, weight.T, bias[None], previous, opened, recurrent, outputs))
        context.widths = widths
        context.save_for_backward(weight, previous, opened, recurrent)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _, previous, opened, _ = context.saved_tensors
        grad_outputs = gradient.clone(memory_format=torch.contiguous_format)
        grad_gates, grad_products = torch.empty_like(opened), torch.empty_like(opened)
        _backward(
            context.widths, *arrays(*context.saved_tensors, grad_outputs, grad_gates, grad_products)
        )
        return None, grad_gates, grad_products.T @ previous, grad_products.sum(0)


@inlined
def _gate(matrix: Floats, row: int, gate: int) -> Vector:
    return load(matrix, row, gate * WIDTH, WIDTH)


@inlined
def _sigmoid(x: Vector) -> Vector:
    small = exp(if_less(x, 0.0, x, 0.0 - x))
    return if_less(x, 0.0, small, 1.0) / (small + 1.0)


@kernel
def _forward(
    widths: Indices,
    gates: Floats,
    weight: Floats,
    bias: Floats,
    previous: Floats,
    opened: Floats,
    recurrent: Floats,
    outputs: Floats,
) -> None:
    """Keeps the gates' values in `opened`, and the recurrent share of the candidate's input."""
    previous[: widths[0]] = 0
    start = 0
    for time, width in enumerate(widths):
        stop, going_on = start + width, widths[time + 1] if time + 1 < len(widths) else 0
        multiply(previous[start:stop], weight, opened[start:stop])
        for row in range(start, stop):
            reset = _sigmoid(_gate(gates, row, 0) + _gate(opened, row, 0) + _gate(bias, 0, 0))
            update = _sigmoid(_gate(gates, row, 1) + _gate(opened, row, 1) + _gate(bias, 0, 1))
            share = _gate(opened, row, 2) + _gate(bias, 0, 2)
            candidate = _sigmoid((_gate(gates, row, 2) + reset * share) * 2.0) * 2.0 - 1.0
            output = candidate + update * (row_of(previous, row) - candidate)
            store(opened, row, 0, reset)
            store(opened, row, WIDTH, update)
            store(opened, row, 2 * WIDTH, candidate)
            store(recurrent, row, 0, share)
            store(outputs, row, 0, output)
            if row - start < going_on:
                store(previous, row + width, 0, output)
        start = stop


@kernel
def _backward(
    widths: Indices,
    weight: Floats,
    previous: Floats,
    opened: Floats,
    recurrent: Floats,
    grad_outputs: Floats,
    grad_gates: Floats,
    grad_products: Floats,
) -> None:
    carried = previous[: widths[0]].copy()
    stop = len(previous)
    for time in range(len(widths) - 1, -1, -1):
        start = stop - widths[time]
        for row in range(start, stop):
            reset, update = _gate(opened, row, 0), _gate(opened, row, 1)
            candidate, outer = _gate(opened, row, 2), row_of(grad_outputs, row)
            grad_candidate = outer * (1.0 - update) * (1.0 - candidate * candidate)
            grad_update = outer * (row_of(previous, row) - candidate) * update * (1.0 - update)
            grad_reset = grad_candidate * row_of(recurrent, row) * reset * (1.0 - reset)
            for table in (grad_gates, grad_products):
                store(table, row, 0, grad_reset)
                store(table, row, WIDTH, grad_update)
            store(grad_gates, row, 2 * WIDTH, grad_candidate)
            store(grad_products, row, 2 * WIDTH, grad_candidate * reset)
        if time:
            multiply(grad_products[start:stop], weight, carried)
            for row in range(start, stop):
                before = row - widths[time - 1]
                passed = row_of(carried, row - start) + row_of(grad_outputs, row) * _gate(
                    opened, row, 1
                )
                store(grad_outputs, before, 0, row_of(grad_outputs, before) + passed)
        stop = start
