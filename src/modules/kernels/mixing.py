"""QMIX's hidden layer for many joint actions at once, without storing it."""

from typing import Any

import torch
from torch import Tensor

from sd_cql.modules.kernels import MIXER_WIDTH
from sd_cql.modules.kernels.rows import Floats, arrays, exp, inlined, kernel
from sd_cql.utils.vectors import Vector, fill, if_less, load, store, total


class Mix(torch.autograd.Function):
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
        bias += load(first, agent, 0, MIXER_WIDTH) * values[agent, choice]
    slope = exp(if_less(bias, 0.0, bias, 0.0))
    return if_less(bias, 0.0, slope - 1.0, bias), slope


@kernel
def _forward(values: Floats, first: Floats, bias: Floats, second: Floats, mixed: Floats) -> None:
    for step in range(len(values)):
        step_values, step_first = values[step], first[step]
        for choice in range(values.shape[2]):
            hidden, _ = _hidden(step_values, choice, step_first, load(bias, step, 0, MIXER_WIDTH))
            mixed[step, choice] = total(hidden * load(second, step, 0, MIXER_WIDTH))


@kernel
def _backward(
    gradient: Floats,
    values: Floats,
    first: Floats,
    bias: Floats,
    second: Floats,
    grad_values: Floats,
    grad_first: Floats,
    grad_bias: Floats,
    grad_second: Floats,
) -> None:
    for step in range(len(values)):
        step_values, step_first, step_grad_first = values[step], first[step], grad_first[step]
        bias_sum = second_sum = fill(0.0, MIXER_WIDTH)
        for choice in range(values.shape[2]):
            hidden, slope = _hidden(
                step_values, choice, step_first, load(bias, step, 0, MIXER_WIDTH)
            )
            inner = load(second, step, 0, MIXER_WIDTH) * slope * gradient[step, choice]
            second_sum += hidden * gradient[step, choice]
            bias_sum += inner
            for agent in range(len(step_values)):
                grad_values[step, agent, choice] = total(
                    inner * load(step_first, agent, 0, MIXER_WIDTH)
                )
                so_far = load(step_grad_first, agent, 0, MIXER_WIDTH)
                store(step_grad_first, agent, 0, so_far + inner * step_values[agent, choice])
        store(grad_bias, step, 0, bias_sum)
        store(grad_second, step, 0, second_sum)
