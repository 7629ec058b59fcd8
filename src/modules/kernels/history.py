"""The history token's run through time: the only part of the encoder that is sequential."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.packing import Packing
from sd_cql.modules.kernels.attention import (
    attend_densely,
    gather_keys,
    key_scratch,
    score,
    score_columns,
    score_gradients,
    soften,
    weighted_sum,
)
from sd_cql.modules.kernels.folded import FoldedBlock
from sd_cql.modules.kernels.norm import normalise_rows, normalise_rows_backward
from sd_cql.modules.kernels.rows import (
    WIDTH,
    Floats,
    Indices,
    arrays,
    kernel,
    multiply,
    row_of,
    suits_kernels,
)
from sd_cql.modules.kernels.vectors import if_less, load, store


def unroll_history(
    tokens: Tensor, packing: Packing, block: FoldedBlock, output: Tensor, output_bias: Tensor
) -> Tensor:
    """The history that each agent step starts from, [agent step, width].

    `output` and `output_bias` map the block's result for the history token to the next history.
    """
    if suits_kernels(tokens) and len(block.contract) % WIDTH == 0:
        weights = *block, output, output_bias
        result: Tensor = _History.apply(packing, tokens, *weights)  # type: ignore[no-untyped-call]
        return result
    widths = packing.widths.tolist()
    keys, log_counts = tokens[packing.members].split(widths), packing.log_counts.split(widths)
    histories = [tokens.new_zeros(widths[0], tokens.shape[1])]
    for time, (_, going_on) in enumerate(pairwise(widths)):
        history = histories[-1][:going_on]
        query = (history @ block.query_key)[:, None]
        mixed = attend_densely(query, keys[time][:going_on], log_counts[time][:going_on], history)
        histories.append(torch.addmm(output_bias, block.finish(history, mixed[:, 0]), output))
    return torch.cat(histories)


class _History(torch.autograd.Function):
    """Row r of each working tensor belongs to the computation that yields `history[r]`."""

    @staticmethod
    def forward(context: Any, packing: Packing, tokens: Tensor, *weights: Tensor) -> Tensor:
        steps, hidden_width = len(packing.members), len(weights[5])
        # history, previous, queries, mixed, first, second, hidden, attention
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
        at_history = gradient.clone(memory_format=torch.contiguous_format)
        at_queries, at_first, at_second, at_hidden, at_tokens = map(
            torch.zeros_like, (first, first, first, hidden, tokens)
        )
        at_affines = tokens.new_zeros(2, 2, WIDTH)
        inputs = arrays(tokens, packing.members, packing.log_counts, at_affines)
        inputs += (
            arrays(query_key.T, value_output.T, expand.T, contract.T, output.T),
            arrays(first_affine, second_affine),
            arrays(*work),
            arrays(at_history, at_queries, at_first, at_second, at_hidden, at_tokens),
        )
        _backward(packing.widths, *inputs)
        return (
            None,
            at_tokens,
            previous.T @ at_queries,
            mixed.T @ at_first,
            at_affines[0],
            first.T @ at_hidden,
            at_hidden.sum(0),
            hidden.T @ at_second,
            at_affines[1],
            second.T @ at_history,
            at_history[packing.widths[0] :].sum(0),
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
    history, previous, queries, mixed, first, second, hidden, attention, scales = work
    keys, rows, biases = key_scratch(attention.shape[1])
    start = 0
    for time in range(1, len(widths)):
        back = widths[time - 1]
        start += back
        stop = start + widths[time]
        now = slice(start, stop)
        for row in range(start, stop):
            store(previous, row, 0, row_of(history, row - back))
        multiply(previous[now], query_key, queries[now])
        for row in range(start, stop):
            _, count = gather_keys(
                row - back, tokens, history, members, log_counts, keys, rows, biases
            )
            largest = score(row_of(queries, row), keys, count, biases, attention, row)
            soften(attention, row, count, largest)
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
        multiply(second[now], output, history[now])
        for row in range(start, stop):
            store(history, row, 0, row_of(history, row) + row_of(output_bias, 0))


@kernel
def _backward(
    widths: Indices,
    tokens: Floats,
    members: Indices,
    log_counts: Floats,
    at_affines: Floats,
    transposed: tuple[Floats, ...],
    affines: tuple[Floats, ...],
    work: tuple[Floats, ...],
    gradients: tuple[Floats, ...],
) -> None:
    """`at_first` and `at_second` are the gradients at the inputs of the two norms."""
    query_key, value_output, expand, contract, output = transposed
    history, previous, queries, _, first, second, hidden, attention, scales = work
    at_history, at_queries, at_first, at_second, at_hidden, at_tokens = gradients
    keys, rows, biases = key_scratch(attention.shape[1])
    slopes = np.empty((1, len(keys)), np.float32)
    spare = np.empty((2, widths[0], WIDTH), np.float32)
    start = len(history)
    for time in range(len(widths) - 1, 0, -1):
        back, width = widths[time - 1], widths[time]
        start -= width
        now = slice(start, start + width)
        outer, skipped = spare[0][:width], spare[1][:width]

        multiply(at_history[now], output, outer)
        saved = second[now], first[now], affines[1], scales[1][now]
        normalise_rows_backward(outer, *saved, at_second[now], skipped, at_affines[1])
        multiply(at_second[now], contract, at_hidden[now])
        for row in range(start, start + width):
            for column in range(0, hidden.shape[1], WIDTH):
                negated = 0.0 - load(hidden, row, column, WIDTH)
                raw = load(at_hidden, row, column, WIDTH)
                store(at_hidden, row, column, if_less(negated, 0.0, raw, 0.0))
        multiply(at_hidden[now], expand, outer)
        for index in range(width):
            store(outer, index, 0, row_of(outer, index) + row_of(skipped, index))
        saved = first[now], previous[now], affines[0], scales[0][now]
        normalise_rows_backward(outer, *saved, at_first[now], skipped, at_affines[0])
        multiply(at_first[now], value_output, outer)

        for index in range(width):
            row = start + index
            n_tokens, count = gather_keys(
                row - back, tokens, history, members, log_counts, keys, rows, biases
            )
            at_mixed, query = row_of(outer, index), row_of(queries, row)
            score_gradients(at_mixed, keys, count, attention, row, slopes, 0)
            store(at_queries, row, 0, weighted_sum(slopes, 0, keys, count))
            for key in range(count):
                at_key = at_mixed * attention[row, key] + query * slopes[0, key]
                if key < n_tokens:
                    store(at_tokens, rows[key], 0, at_key)
                else:
                    store(skipped, index, 0, row_of(skipped, index) + at_key)
        multiply(at_queries[now], query_key, outer)
        for index in range(width):
            source = start + index - back
            carried = row_of(outer, index) + row_of(skipped, index)
            store(at_history, source, 0, row_of(at_history, source) + carried)
