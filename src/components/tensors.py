"""Moving host arrays to a device, and maths over available actions."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

NO_ACTION = -1  # the previous action at an episode's first step


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """The array on a device, without making the host wait for a GPU."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def mask_unavailable(values: Tensor, available: Tensor) -> Tensor:
    """`values` with minus infinity for unavailable actions."""
    return torch.where(available, values, -torch.inf)


def greedy(values: Tensor, available: Tensor) -> Tensor:
    """The best available action along the last axis; an available one even if values are NaN."""
    return mask_unavailable(values.detach().nan_to_num(), available).argmax(-1)


def pick(values: Tensor, actions: Tensor) -> Tensor:
    """The values, [..., action], of the given actions, [...]."""
    return values.gather(-1, actions[..., None]).squeeze(-1)


def exchanged(actions: Tensor, first: int, second: int, where: Tensor) -> Tensor:
    """`actions` with each of the two in place of the other, wherever `where` holds."""
    is_either = (actions == first) | (actions == second)
    return torch.where(where & is_either, first + second - actions, actions)


def sample_available(available: Tensor, count: int, generator: torch.Generator | None) -> Tensor:
    """`count` uniform samples, [..., count], from each agent's available actions, [..., action]."""
    available_first = torch.argsort(~available, dim=-1, stable=True)
    samples = torch.rand(*available.shape[:-1], count, generator=generator, device=available.device)
    return available_first.gather(-1, (samples * available.sum(-1, keepdim=True)).long())
