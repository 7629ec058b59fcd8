"""`ActorAgent`'s log-probabilities, one agent at a time, on only the entities that it sees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.modules.kernels import ACTOR_CONTEXT, ACTOR_WIDTH
from sd_cql.modules.kernels.rows import Floats, Indices, arrays, inlined, kernel
from sd_cql.utils.vectors import Vector, fill, if_less, load, store, total

_HEADS = 2 * ACTOR_WIDTH  # the kinds' logits, padded, and the context's part of a target's score
_POOLED = 4 * ACTOR_WIDTH
_UNAVAILABLE = np.float32(-1e4)
_ZERO = np.float32(0)
_INPUT, _CONTEXT, _HEAD, _KINDS, _TARGETS, _GRADIENT = range(6)  # the rows of working memory


class Weights(NamedTuple):
    """Each is [input, output]. A bias is the last row of its matrix."""

    enemy: Floats
    ally: Floats
    context: Floats  # reads the four pooled embeddings, and then the own token
    heads: Floats
    target: Floats
    target_output: Floats  # [1, ACTOR_WIDTH]
    direct: Floats  # [1, feature]


class Tokens(NamedTuple):
    """As `PackedInputs`."""

    own: Floats
    enemy: Floats
    ally: Floats
    slots: Indices
    counts: Indices
    available: NDArray[np.bool_]


def log_policy(
    packed: Sequence[Tensor], sizes: Sequence[int], n_fixed: int, weights: Sequence[Tensor]
) -> Tensor:
    """[agent, action], from `PackedInputs` whose three kinds of token have these sizes."""
    *features, slots, counts, available = (each.numpy() for each in packed)
    own, enemy, ally = (e.reshape(-1, size) for e, size in zip(features, sizes, strict=True))
    tokens = Tokens(own, enemy, ally, slots, counts.reshape(-1, 2), available.reshape(len(own), -1))
    logs: Tensor = _LogPolicy.apply(tokens, n_fixed, *weights)  # type: ignore[no-untyped-call]
    return logs


class _LogPolicy(torch.autograd.Function):
    """The backward pass repeats the forward one, which is faster than storing."""

    @staticmethod
    def forward(context: Any, tokens: Tokens, n_fixed: int, *weights: Tensor) -> Tensor:
        context.inputs = inputs = tokens, n_fixed, Weights(*arrays(*weights))
        logs = torch.empty(tokens.available.shape)
        forward(*inputs, logs.numpy())
        return logs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        tokens, n_fixed, weights = context.inputs
        sums = [torch.zeros(each.shape) for each in weights]
        backward(tokens, n_fixed, weights, arrays(gradient)[0], Weights(*arrays(*sums)))
        return None, None, *sums


@kernel
def forward(tokens: Tokens, n_fixed: int, weights: Weights, logs: Floats) -> None:
    memory, hidden = _memory(tokens, weights)
    enemy = ally = 0
    for agent in range(len(logs)):
        _forward(tokens, n_fixed, weights, agent, enemy, ally, memory, hidden)
        for action in range(logs.shape[1]):
            logs[agent, action] = memory[_KINDS, action] if action < n_fixed else _UNAVAILABLE
        for each in range(tokens.counts[agent, 0] * (logs.shape[1] > n_fixed)):
            action = n_fixed + tokens.slots[enemy + each]
            logs[agent, action] = memory[_KINDS, n_fixed] + memory[_TARGETS, each]
        enemy, ally = enemy + tokens.counts[agent, 0], ally + tokens.counts[agent, 1]


@kernel
def backward(
    tokens: Tokens, n_fixed: int, weights: Weights, gradient: Floats, sums: Weights
) -> None:
    """Add each weight's gradient to `sums`. Unavailable actions pass none on."""
    memory, hidden = _memory(tokens, weights)
    from_heads, from_context = weights.heads.T.copy(), weights.context.T.copy()
    enemy = ally = 0
    for agent in range(len(gradient)):
        n_enemies, n_allies = tokens.counts[agent, 0], tokens.counts[agent, 1]
        _forward(tokens, n_fixed, weights, agent, enemy, ally, memory, hidden)

        of_fixed = of_targets = _ZERO
        store(memory, _GRADIENT, 0, fill(0.0, ACTOR_WIDTH))
        for action in range(gradient.shape[1]):
            part = gradient[agent, action] if tokens.available[agent, action] else _ZERO
            memory[_GRADIENT, min(action, n_fixed)] += part
            of_fixed += part if action < n_fixed else _ZERO
            of_targets += _ZERO if action < n_fixed else part
        for kind in range(n_fixed + (gradient.shape[1] > n_fixed)):
            memory[_GRADIENT, kind] -= (of_fixed + of_targets) * _exp(memory[_KINDS, kind])

        of_query = fill(0.0, ACTOR_WIDTH)
        for each in range(n_enemies * (gradient.shape[1] > n_fixed)):
            row, action = enemy + each, n_fixed + tokens.slots[enemy + each]
            if tokens.available[agent, action]:
                of_score = gradient[agent, action] - of_targets * _exp(memory[_TARGETS, each])
                active = load(hidden[2], each, 0, ACTOR_WIDTH)
                _add(sums.target_output, 0, active * of_score)
                for feature in range(tokens.enemy.shape[1]):
                    sums.direct[0, feature] += of_score * tokens.enemy[row, feature]
                output = load(weights.target_output, 0, 0, ACTOR_WIDTH)
                of_hidden = _where_positive(active, output * of_score)
                for feature in range(tokens.enemy.shape[1]):
                    _add(sums.target, feature, of_hidden * tokens.enemy[row, feature])
                of_query += of_hidden
        store(memory, _GRADIENT, ACTOR_WIDTH, of_query)

        of_heads, of_context = load(memory, _GRADIENT, 0, _HEADS), fill(0.0, ACTOR_CONTEXT)
        for each in range(ACTOR_CONTEXT + 1):
            before = load(sums.heads, each, 0, _HEADS)
            store(sums.heads, each, 0, before + of_heads * memory[_CONTEXT, each])
        for each in range(_HEADS):
            of_context += load(from_heads, each, 0, ACTOR_CONTEXT) * memory[_GRADIENT, each]
        of_context = _where_positive(load(memory, _CONTEXT, 0, ACTOR_CONTEXT), of_context)
        for each in range(len(sums.context)):
            before = load(sums.context, each, 0, ACTOR_CONTEXT)
            store(sums.context, each, 0, before + of_context * memory[_INPUT, each])
        store(memory, _GRADIENT, 0, of_context)
        of_pooled = fill(0.0, _POOLED)
        for each in range(ACTOR_CONTEXT):
            of_pooled += load(from_context, each, 0, _POOLED) * memory[_GRADIENT, each]
        store(memory, _GRADIENT, 0, of_pooled)
        _pool_backward(tokens.enemy, enemy, n_enemies, hidden[0], memory, 0, sums.enemy)
        _pool_backward(tokens.ally, ally, n_allies, hidden[1], memory, _HEADS, sums.ally)
        enemy, ally = enemy + n_enemies, ally + n_allies


@inlined
def _memory(tokens: Tokens, weights: Weights) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
    """One agent's activations, and its entities': enemies, allies, and enemies as targets."""
    most = tokens.counts.max() if len(tokens.counts) else 0
    memory = np.ones((6, max(len(weights.context), most)), np.float32)  # ones meet the biases
    hidden = np.empty((3, most, ACTOR_WIDTH), np.float32)
    return memory, (hidden[0], hidden[1], hidden[2])


@inlined
def _forward(
    tokens: Tokens,
    n_fixed: int,
    weights: Weights,
    agent: int,
    enemy: int,
    ally: int,
    memory: Floats,
    hidden: tuple[Floats, Floats, Floats],
) -> None:
    """`enemy` and `ally` are the agent's first rows. It leaves both stages' log-probabilities."""
    n_enemies, attacks = tokens.counts[agent, 0], tokens.available.shape[1] > n_fixed
    _pool(tokens.enemy, enemy, n_enemies, weights.enemy, hidden[0], memory, 0)
    _pool(tokens.ally, ally, tokens.counts[agent, 1], weights.ally, hidden[1], memory, _HEADS)
    for feature in range(tokens.own.shape[1]):
        memory[_INPUT, _POOLED + feature] = tokens.own[agent, feature]
    context, heads = fill(0.0, ACTOR_CONTEXT), fill(0.0, _HEADS)
    for each in range(len(weights.context)):
        context += load(weights.context, each, 0, ACTOR_CONTEXT) * memory[_INPUT, each]
    store(memory, _CONTEXT, 0, _relu(context))
    for each in range(ACTOR_CONTEXT + 1):
        heads += load(weights.heads, each, 0, _HEADS) * memory[_CONTEXT, each]
    store(memory, _HEAD, 0, heads)

    can_attack, output = False, load(weights.target_output, 0, 0, ACTOR_WIDTH)
    for each in range(n_enemies * attacks):
        row, score = enemy + each, _UNAVAILABLE
        if tokens.available[agent, n_fixed + tokens.slots[row]]:
            can_attack, score, active = True, _ZERO, load(memory, _HEAD, ACTOR_WIDTH, ACTOR_WIDTH)
            for feature in range(tokens.enemy.shape[1]):
                active += load(weights.target, feature, 0, ACTOR_WIDTH) * tokens.enemy[row, feature]
                score += weights.direct[0, feature] * tokens.enemy[row, feature]
            store(hidden[2], each, 0, _relu(active))
            score += total(_relu(active) * output)
        memory[_TARGETS, each] = score
    for kind in range(n_fixed + attacks):
        is_available = tokens.available[agent, kind] if kind < n_fixed else can_attack
        memory[_KINDS, kind] = memory[_HEAD, kind] if is_available else _UNAVAILABLE
    _log_softmax(memory, _KINDS, n_fixed + attacks)
    _log_softmax(memory, _TARGETS, n_enemies * can_attack)


@inlined
def _pool(
    tokens: Floats,
    first: int,
    count: int,
    weight: Floats,
    hidden: Floats,
    memory: Floats,
    column: int,
) -> None:
    """Write the mean and the maximum of the embeddings, from `column` on."""
    summed = most = fill(0.0, ACTOR_WIDTH)
    n_seen = _ZERO
    for each in range(count):
        embedded = fill(0.0, ACTOR_WIDTH)
        for feature in range(tokens.shape[1]):
            embedded += load(weight, feature, 0, ACTOR_WIDTH) * tokens[first + each, feature]
        embedded = _relu(embedded)
        store(hidden, each, 0, embedded)
        summed, most = summed + embedded, if_less(most, embedded, embedded, most)
        n_seen += tokens[first + each, 0]
    store(memory, _INPUT, column, summed / max(n_seen, np.float32(1)))
    store(memory, _INPUT, column + ACTOR_WIDTH, most)


@inlined
def _pool_backward(
    tokens: Floats,
    first: int,
    count: int,
    hidden: Floats,
    memory: Floats,
    column: int,
    sums: Floats,
) -> None:
    """Entities that tie for the maximum share its gradient, as in `amax`."""
    most = load(memory, _INPUT, column + ACTOR_WIDTH, ACTOR_WIDTH)
    n_seen, ties, one = _ZERO, fill(0.0, ACTOR_WIDTH), fill(1.0, ACTOR_WIDTH)
    for each in range(count):
        n_seen += tokens[first + each, 0]
        ties += if_less(load(hidden, each, 0, ACTOR_WIDTH), most, 0.0, one)
    of_mean = load(memory, _GRADIENT, column, ACTOR_WIDTH) / max(n_seen, np.float32(1))
    of_most = load(memory, _GRADIENT, column + ACTOR_WIDTH, ACTOR_WIDTH) / ties
    for each in range(count):
        embedded = load(hidden, each, 0, ACTOR_WIDTH)
        of_embedded = _where_positive(embedded, of_mean + if_less(embedded, most, 0.0, of_most))
        for feature in range(tokens.shape[1]):
            _add(sums, feature, of_embedded * tokens[first + each, feature])


@inlined
def _log_softmax(memory: Floats, row: int, count: int) -> None:
    top, summed = _UNAVAILABLE, _ZERO
    for each in range(count):
        top = max(top, memory[row, each])
    for each in range(count):
        summed += _exp(memory[row, each] - top)
    shift = top + np.log(summed) if count else _ZERO
    for each in range(count):
        memory[row, each] -= shift


@inlined
def _exp(x: Any) -> Any:
    """0 below -30, where the gradients would become subnormal numbers, which are slow."""
    return np.exp(x) if x > -30 else _ZERO


@inlined
def _relu(vector: Vector) -> Vector:
    return if_less(vector, 0.0, 0.0, vector)


@inlined
def _where_positive(vector: Vector, values: Vector) -> Vector:
    return if_less(vector, 1e-30, 0.0, values)


@inlined
def _add(matrix: Floats, row: int, vector: Vector) -> None:
    store(matrix, row, 0, load(matrix, row, 0, ACTOR_WIDTH) + vector)
