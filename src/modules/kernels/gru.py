"""A GRU's run through time, for agents that leave one after another."""

from typing import Any

import torch
from torch import Tensor, nn

from sd_cql.modules.kernels.rows import (
    WIDTH,
    Floats,
    Indices,
    arrays,
    exp,
    inlined,
    kernel,
    multiply,
    row_of,
    suits_kernels,
)
from sd_cql.modules.kernels.vectors import Vector, if_less, load, store


def unroll_gru(cell: nn.GRUCell, inputs: Tensor, widths: Indices) -> Tensor:
    """The cell's output at each agent step, from inputs, [agent step, width], ordered by time.

    `widths` is as in `Batch.widths`.
    """
    if suits_kernels(cell.weight_hh):
        gates = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih)
        result: Tensor = _Gru.apply(widths, gates, cell.weight_hh, cell.bias_hh)  # type: ignore[no-untyped-call]
        return result
    outputs = [inputs.new_zeros(int(widths[0]), cell.hidden_size)]
    for living in torch.split(inputs, widths.tolist()):
        outputs.append(cell(living, outputs[-1][: len(living)]))
    return torch.cat(outputs[1:])


class _Gru(torch.autograd.Function):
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
        at_outputs = gradient.clone(memory_format=torch.contiguous_format)
        at_gates, at_products = torch.empty_like(opened), torch.empty_like(opened)
        _backward(
            context.widths, *arrays(*context.saved_tensors, at_outputs, at_gates, at_products)
        )
        return None, at_gates, at_products.T @ previous, at_products.sum(0)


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
    """Keeps the gates' values in `opened`, and the history's share of the candidate's input."""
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
    at_outputs: Floats,
    at_gates: Floats,
    at_products: Floats,
) -> None:
    carried = previous[: widths[0]].copy()
    stop = len(previous)
    for time in range(len(widths) - 1, -1, -1):
        start = stop - widths[time]
        for row in range(start, stop):
            reset, update = _gate(opened, row, 0), _gate(opened, row, 1)
            candidate, outer = _gate(opened, row, 2), row_of(at_outputs, row)
            at_candidate = outer * (1.0 - update) * (1.0 - candidate * candidate)
            at_update = outer * (row_of(previous, row) - candidate) * update * (1.0 - update)
            at_reset = at_candidate * row_of(recurrent, row) * reset * (1.0 - reset)
            for table in (at_gates, at_products):
                store(table, row, 0, at_reset)
                store(table, row, WIDTH, at_update)
            store(at_gates, row, 2 * WIDTH, at_candidate)
            store(at_products, row, 2 * WIDTH, at_candidate * reset)
        if time:
            multiply(at_products[start:stop], weight, carried)
            for row in range(start, stop):
                before = row - widths[time - 1]
                passed = row_of(carried, row - start) + row_of(at_outputs, row) * _gate(
                    opened, row, 1
                )
                store(at_outputs, before, 0, row_of(at_outputs, before) + passed)
        stop = start
