"""The one place where a distribution becomes an action, in tests, `load_policy` and ONNX alike."""

import torch
from torch import Tensor

from sd_cql.components.distribution import ActionDistribution
from sd_cql.config.schema import TestPolicy

_OBSERVATIONS = 64  # remembered, so the longest cycle that is noticed exactly
_PERIODS = 4  # the longest cycle of best actions that is noticed
_PATIENCE = 6  # steps for which the best actions must repeat
_ESCAPE = 6  # steps that are then sampled
_PARTS = [_OBSERVATIONS, _PERIODS, _PERIODS, 1]


def memory_size(mode: TestPolicy) -> int:
    """How many numbers `select` keeps for each agent. They start as zeros."""
    return sum(_PARTS) if mode == "auto" else 0


def select(
    mode: TestPolicy, distribution: ActionDistribution, obs: Tensor, memory: Tensor, uniform: Tensor
) -> tuple[Tensor, Tensor]:
    """Each agent's action, and its next memory. The first axis of every tensor is the agent.

    `uniform` holds random numbers in [0, 1).
    """
    if mode == "greedy":
        return distribution.best, memory
    if mode == "sample":
        return distribution.sample(uniform), memory
    is_stuck, memory = _deadlocked(obs, distribution.best, memory)
    return distribution.sample(uniform, stuck=True).where(is_stuck, distribution.best), memory


def _deadlocked(obs: Tensor, best: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """An agent is stuck if this very observation is an old one, or its best actions go in a cycle.

    The second sign comes later, but a clock or noise in the observation does not hide it.
    """
    seen, earlier, repeats, escape = memory.split(_PARTS, dim=1)
    now, action = _fingerprint(obs)[:, None], best[:, None].float() + 1
    repeats = (repeats + 1) * (earlier == action)  # [agent, period]
    in_cycle = repeats.amax(1, keepdim=True) >= _PATIENCE
    escape = torch.maximum(in_cycle.float() * _ESCAPE, escape - 1)
    # The latest observation may repeat, as it does when a team walks with nothing in sight.
    is_stuck = (seen[:, 1:] == now).any(1) | (escape[:, 0] > 0)
    return is_stuck, torch.cat([now, seen[:, :-1], action, earlier[:, :-1], repeats, escape], dim=1)


def _fingerprint(obs: Tensor) -> Tensor:
    """A hash of each observation, from 1 to 3, so that the memory's size is that of any team."""
    obs = obs.double()
    weights = 100 * torch.ones_like(obs[:1]).cumsum(1).sin()
    return (2 + (obs * weights).sum(1).sin()).float()
