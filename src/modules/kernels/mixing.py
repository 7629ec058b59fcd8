"""QMIX's hidden layer for many joint actions at once, without storing it."""

from typing import Any

import torch
from torch import Tensor

from sd_cql.modules.kernels.rows import Floats, arrays, exp, inlined, kernel, suits_kernels
from sd_cql.modules.kernels.vectors import Vector, fill, if_less, load, store, total

HIDDEN = 32  # the mixer width that the kernel is built for


def mix(values: Tensor, first: Tensor, bias: Tensor, second: Tensor, tuned: bool) -> Tensor:
    """second . ELU(sum_i values_i first_i + bias), [step, choice].

    `values` is [step, agent, choice], `first` [step, agent, hidden], the others [step, hidden].
    """
    if tuned and suits_kernels(first, HIDDEN):
        result: Tensor = _Mix.apply(values, first, bias, second)  # type: ignore[no-untyped-call]
        return result
    hidden = torch.nn.functional.elu(torch.baddbmm(bias[:, None], values.mT, first))
    return (hidden @ second[..., None]).squeeze(-1)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        steps, _, choices = inputs[0].shape
        mixed = inputs[0].new_empty(steps, choices)
        _forward(*arrays(*inputs, mixed))
        context.save_for_backward(*inputs)
        return mixed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        gradients = tuple(gradient.new_zeros(each.shape) for each in context.saved_tensors)
        _backward(*arrays(gradient, *context.saved_tensors, *gradients))
        return gradients


@inlined
def _hidden(values: Floats, choice: int, first: Floats, bias: Vector) -> tuple[Vector, Vector]:
    """One joint action's hidden layer, and the ELU's slope there."""
    for agent in range(len(values)):
        bias += load(first, agent, 0, HIDDEN) * values[agent, choice]
    slope = exp(if_less(bias, 0.0, bias, 0.0))
    return if_less(bias, 0.0, slope - 1.0, bias), slope


@kernel
def _forward(values: Floats, first: Floats, bias: Floats, second: Floats, mixed: Floats) -> None:
    for step in range(len(values)):
        step_values, step_first = values[step], first[step]
        for choice in range(values.shape[2]):
            hidden, _ = _hidden(step_values, choice, step_first, load(bias, step, 0, HIDDEN))
            mixed[step, choice] = total(hidden * load(second, step, 0, HIDDEN))


@kernel
def _backward(
    gradient: Floats,
    values: Floats,
    first: Floats,
    bias: Floats,
    second: Floats,
    at_values: Floats,
    at_first: Floats,
    at_bias: Floats,
    at_second: Floats,
) -> None:
    for step in range(len(values)):
        step_values, step_first, step_at_first = values[step], first[step], at_first[step]
        bias_sum = second_sum = fill(0.0, HIDDEN)
        for choice in range(values.shape[2]):
            hidden, slope = _hidden(step_values, choice, step_first, load(bias, step, 0, HIDDEN))
            inner = load(second, step, 0, HIDDEN) * slope * gradient[step, choice]
            second_sum += hidden * gradient[step, choice]
            bias_sum += inner
            for agent in range(len(step_values)):
                at_values[step, agent, choice] = total(inner * load(step_first, agent, 0, HIDDEN))
                so_far = load(step_at_first, agent, 0, HIDDEN)
                store(step_at_first, agent, 0, so_far + inner * step_values[agent, choice])
        store(at_bias, step, 0, bias_sum)
        store(at_second, step, 0, second_sum)
