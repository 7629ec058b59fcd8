"""The hidden state token unrolled over time: the only sequential part of the encoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.packing import Packing
from sd_cql.modules.kernels import WIDTH
from sd_cql.modules.kernels.attention import (
    gather_keys,
    key_scratch,
    score,
    score_columns,
    score_gradients,
    softmax,
    weighted_sum,
)
from sd_cql.modules.kernels.norm import normalise_rows, normalise_rows_backward
from sd_cql.modules.kernels.rows import (
    Floats,
    Indices,
    arrays,
    kernel,
    multiply,
    row_of,
)
from sd_cql.utils.vectors import if_less, load, store


class Recurrence(torch.autograd.Function):
    """Row r of each working tensor belongs to the computation that yields `hidden_state[r]`."""

    @staticmethod
    def forward(context: Any, packing: Packing, tokens: Tensor, *weights: Tensor) -> Tensor:
        steps, hidden_width = len(packing.members), len(weights[5])
        # hidden state, previous, queries, mixed, first, second, hidden, attention
        sizes = [WIDTH] * 6 + [hidden_width, score_columns(packing)]
        work = [tokens.new_zeros(steps, size) for size in sizes] + [tokens.new_empty(2, steps)]
        inputs = arrays(tokens, packing.members, packing.log_counts)
        inputs += (arrays(*map(torch.atleast_2d, weights)), arrays(*work))
        _forward(packing.widths, *inputs)
        context.packing = packing
        context.save_for_backward(tokens, *weights, *work)
        return work[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        packing, (tokens, *saved) = context.packing, context.saved_tensors
        weights, work = saved[:9], saved[9:]
        query_key, value_output, first_affine, expand, _, contract, second_affine, output, _ = (
            weights
        )
        _, previous, _, mixed, first, second, hidden, _, _ = work
        grad_hidden_state = gradient.clone(memory_format=torch.contiguous_format)
        grad_queries, grad_first, grad_second, grad_hidden, grad_tokens = map(
            torch.zeros_like, (first, first, first, hidden, tokens)
        )
        grad_affines = tokens.new_zeros(2, 2, WIDTH)
        inputs = arrays(tokens, packing.members, packing.log_counts, grad_affines)
        inputs += (
            arrays(query_key.T, value_output.T, expand.T, contract.T, output.T),
            arrays(first_affine, second_affine),
            arrays(*work),
            arrays(
                grad_hidden_state, grad_queries, grad_first, grad_second, grad_hidden, grad_tokens
            ),
        )
        _backward(packing.widths, *inputs)
        return (
            None,
            grad_tokens,
            previous.T @ grad_queries,
            mixed.T @ grad_first,
            grad_affines[0],
            first.T @ grad_hidden,
            grad_hidden.sum(0),
            hidden.T @ grad_second,
            grad_affines[1],
            second.T @ grad_hidden_state,
            grad_hidden_state[packing.widths[0] :].sum(0),
        )


@kernel
def _forward(
    widths: Indices,
    tokens: Floats,
    members: Indices,
    log_counts: Floats,
    weights: tuple[Floats, ...],
    work: tuple[Floats, ...],
) -> None:
    query_key, value_output, first_affine, expand, expand_bias, contract = weights[:6]
    second_affine, output, output_bias = weights[6:]
    hidden_state, previous, queries, mixed, first, second, hidden, attention, scales = work
    keys, rows, biases = key_scratch(attention.shape[1])
    start = 0
    for time in range(1, len(widths)):
        back = widths[time - 1]
        start += back
        stop = start + widths[time]
        now = slice(start, stop)
        for row in range(start, stop):
            store(previous, row, 0, row_of(hidden_state, row - back))
        multiply(previous[now], query_key, queries[now])
        for row in range(start, stop):
            _, count = gather_keys(
                row - back, tokens, hidden_state, members, log_counts, keys, rows, biases
            )
            largest = score(row_of(queries, row), keys, count, biases, attention, row)
            softmax(attention, row, count, largest)
            store(mixed, row, 0, weighted_sum(attention, row, keys, count))
        multiply(mixed[now], value_output, first[now])
        normalise_rows(first[now], previous[now], first_affine, scales[0][now])
        multiply(first[now], expand, hidden[now])
        for row in range(start, stop):
            for column in range(0, hidden.shape[1], WIDTH):
                raw = load(hidden, row, column, WIDTH) + load(expand_bias, 0, column, WIDTH)
                store(hidden, row, column, if_less(raw, 0.0, 0.0, raw))
        multiply(hidden[now], contract, second[now])
        normalise_rows(second[now], first[now], second_affine, scales[1][now])
        multiply(second[now], output, hidden_state[now])
        for row in range(start, stop):
            store(hidden_state, row, 0, row_of(hidden_state, row) + row_of(output_bias, 0))


@kernel
def _backward(
    widths: Indices,
    tokens: Floats,
    members: Indices,
    log_counts: Floats,
    grad_affines: Floats,
    transposed: tuple[Floats, ...],
    affines: tuple[Floats, ...],
    work: tuple[Floats, ...],
    gradients: tuple[Floats, ...],
) -> None:
    """`grad_first` and `grad_second` are the gradients at the inputs of the two norms."""
    query_key, value_output, expand, contract, output = transposed
    hidden_state, previous, queries, _, first, second, hidden, attention, scales = work
    grad_hidden_state, grad_queries, grad_first, grad_second, grad_hidden, grad_tokens = gradients
    keys, rows, biases = key_scratch(attention.shape[1])
    slopes = np.empty((1, len(keys)), np.float32)
    spare = np.empty((2, widths[0], WIDTH), np.float32)
    start = len(hidden_state)
    for time in range(len(widths) - 1, 0, -1):
        back, width = widths[time - 1], widths[time]
        start -= width
        now = slice(start, start + width)
        outer, skipped = spare[0][:width], spare[1][:width]

        multiply(grad_hidden_state[now], output, outer)
        saved = second[now], first[now], affines[1], scales[1][now]
        normalise_rows_backward(outer, *saved, grad_second[now], skipped, grad_affines[1])
        multiply(grad_second[now], contract, grad_hidden[now])
        for row in range(start, start + width):
            for column in range(0, hidden.shape[1], WIDTH):
                negated = 0.0 - load(hidden, row, column, WIDTH)
                raw = load(grad_hidden, row, column, WIDTH)
                store(grad_hidden, row, column, if_less(negated, 0.0, raw, 0.0))
        multiply(grad_hidden[now], expand, outer)
        for index in range(width):
            store(outer, index, 0, row_of(outer, index) + row_of(skipped, index))
        saved = first[now], previous[now], affines[0], scales[0][now]
        normalise_rows_backward(outer, *saved, grad_first[now], skipped, grad_affines[0])
        multiply(grad_first[now], value_output, outer)

        for index in range(width):
            row = start + index
            n_tokens, count = gather_keys(
                row - back, tokens, hidden_state, members, log_counts, keys, rows, biases
            )
            grad_mixed, query = row_of(outer, index), row_of(queries, row)
            score_gradients(grad_mixed, keys, count, attention, row, slopes, 0)
            store(grad_queries, row, 0, weighted_sum(slopes, 0, keys, count))
            for key in range(count):
                grad_key = grad_mixed * attention[row, key] + query * slopes[0, key]
                if key < n_tokens:
                    store(grad_tokens, rows[key], 0, grad_key)
                else:
                    store(skipped, index, 0, row_of(skipped, index) + grad_key)
        multiply(grad_queries[now], query_key, outer)
        for index in range(width):
            source = start + index - back
            carried = row_of(outer, index) + row_of(skipped, index)
            store(grad_hidden_state, source, 0, row_of(grad_hidden_state, source) + carried)
