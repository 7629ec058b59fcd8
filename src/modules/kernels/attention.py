"""Attention among the packed tokens of each agent step, where a token is both key and value."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.entities import ABSENT
from sd_cql.components.packing import Packing
from sd_cql.modules.kernels import WIDTH
from sd_cql.modules.kernels.rows import (
    Floats,
    Indices,
    arrays,
    exp,
    inlined,
    kernel,
    row_of,
)
from sd_cql.utils.vectors import fill, load, store, total

SCORE_LANES = 16


def score_columns(packing: Packing) -> int:
    """Room for a query's scores: every entity and the hidden state, in whole vectors."""
    return (packing.members.shape[1] // SCORE_LANES + 1) * SCORE_LANES


class Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, queries: Tensor, tokens: Tensor, hidden_state: Tensor, packing: Packing
    ) -> Tensor:
        weights = tokens.new_empty(len(queries), score_columns(packing))
        mixed = tokens.new_empty(queries.shape)
        saved = queries, tokens, hidden_state, packing.members, packing.log_counts, weights
        _forward(*arrays(*saved, mixed))
        context.save_for_backward(*saved)
        return mixed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [gradient.new_empty(each.shape) for each in context.saved_tensors[:3]]
        _backward(*arrays(gradient, *context.saved_tensors, *gradients))
        return *gradients, None


@inlined
def gather_keys(
    step: int,
    tokens: Floats,
    hidden_state: Floats,
    members: Indices,
    log_counts: Floats,
    keys: Floats,
    rows: Indices,
    biases: Floats,
) -> tuple[int, int]:
    """Copy an agent step's distinct tokens to `keys`, then its hidden state if there is one.

    Notes their `rows` and score `biases`. Returns the numbers of tokens and of keys.
    """
    count = 0
    for entity in range(members.shape[1]):
        rows[count] = members[step, entity]
        biases[count] = log_counts[step, entity]
        count += log_counts[step, entity] >= ABSENT
    for key in range(count):
        store(keys, key, 0, row_of(tokens, rows[key]))
    if len(hidden_state) == 0:
        return count, count
    biases[count] = 0
    store(keys, count, 0, row_of(hidden_state, step))
    return count, count + 1


@inlined
def score(
    query: Floats, keys: Floats, n_keys: int, biases: Floats, weights: Floats, row: int
) -> np.float32:
    """Write a query's scores to a row of `weights`, and return the largest."""
    for column in range(0, n_keys, SCORE_LANES):
        store(weights, row, column, fill(-np.inf, SCORE_LANES))
    largest = np.float32(-np.inf)
    for key in range(n_keys):
        value = total(query * row_of(keys, key)) + biases[key]
        weights[row, key] = value
        largest = value if value > largest else largest
    return largest


@inlined
def softmax(weights: Floats, row: int, n_keys: int, largest: np.float32) -> None:
    """Turn a row of scores into their softmax."""
    sums = fill(0.0, SCORE_LANES)
    for column in range(0, n_keys, SCORE_LANES):
        powers = exp(load(weights, row, column, SCORE_LANES) - largest)
        store(weights, row, column, powers)
        sums += powers
    scale = np.float32(1) / total(sums)
    for column in range(0, n_keys, SCORE_LANES):
        store(weights, row, column, load(weights, row, column, SCORE_LANES) * scale)


@inlined
def weighted_sum(weights: Floats, row: int, keys: Floats, n_keys: int) -> Floats:
    summed: Floats = fill(0.0, WIDTH)
    for key in range(n_keys):
        summed += row_of(keys, key) * weights[row, key]
    return summed


@inlined
def score_gradients(
    outer: Floats, keys: Floats, n_keys: int, weights: Floats, row: int, slopes: Floats, query: int
) -> None:
    """Write to `slopes[query]` the gradient of the scores whose softmax is `weights[row]`."""
    mean = np.float32(0)
    for key in range(n_keys):
        slope = total(outer * row_of(keys, key))
        slopes[query, key] = slope
        mean += slope * weights[row, key]
    for key in range(n_keys):
        slopes[query, key] = (slopes[query, key] - mean) * weights[row, key]


@inlined
def _asking(rows: Indices, count: int, n_queries: int) -> int:
    """How many of an agent step's `count` tokens have a query. They come first in `rows`."""
    while rows[count - 1] >= n_queries:
        count -= 1
    return count


@inlined
def key_scratch(size: int) -> tuple[Floats, Indices, Floats]:
    """The `keys`, `rows` and `biases` that `gather_keys` fills."""
    return np.empty((size, WIDTH), np.float32), np.empty(size, np.int64), np.empty(size, np.float32)


@kernel
def _forward(
    queries: Floats,
    tokens: Floats,
    hidden_state: Floats,
    members: Indices,
    log_counts: Floats,
    weights: Floats,
    mixed: Floats,
) -> None:
    keys, rows, biases = key_scratch(weights.shape[1])
    largest = np.empty_like(biases)
    for step in range(len(members)):
        count, n_keys = gather_keys(
            step, tokens, hidden_state, members, log_counts, keys, rows, biases
        )
        count = _asking(rows, count, len(queries))
        # Three short loops overlap in the processor better than one long one.
        for query in range(count):
            row = rows[query]
            largest[query] = score(row_of(queries, row), keys, n_keys, biases, weights, row)
        for query in range(count):
            softmax(weights, rows[query], n_keys, largest[query])
        for query in range(count):
            store(mixed, rows[query], 0, weighted_sum(weights, rows[query], keys, n_keys))


@kernel
def _backward(
    gradient: Floats,
    queries: Floats,
    tokens: Floats,
    hidden_state: Floats,
    members: Indices,
    log_counts: Floats,
    weights: Floats,
    query_gradient: Floats,
    token_gradient: Floats,
    history_gradient: Floats,
) -> None:
    keys, rows, biases = key_scratch(weights.shape[1])
    slopes = np.empty((len(keys), len(keys)), np.float32)
    for step in range(len(members)):
        count, n_keys = gather_keys(
            step, tokens, hidden_state, members, log_counts, keys, rows, biases
        )
        asking = _asking(rows, count, len(queries))
        for query in range(asking):
            row = rows[query]
            score_gradients(row_of(gradient, row), keys, n_keys, weights, row, slopes, query)
        for query in range(asking):
            store(query_gradient, rows[query], 0, weighted_sum(slopes, query, keys, n_keys))
        for key in range(n_keys):
            as_value = as_key = fill(0.0, WIDTH)
            for query in range(asking):
                as_value += row_of(gradient, rows[query]) * weights[rows[query], key]
                as_key += row_of(queries, rows[query]) * slopes[query, key]
            if key < count:
                store(token_gradient, rows[key], 0, as_value + as_key)
            else:
                store(history_gradient, step, 0, as_value + as_key)
