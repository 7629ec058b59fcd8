"""Relabelling logged steps. It reads only their pictures, and never the rules of walking."""

import torch
from torch import Tensor

from sd_cql.components.batch import Transitions
from sd_cql.envs.four_rooms.mazes import SIDE
from sd_cql.envs.four_rooms.tasks import CHANNELS, LEFT, RIGHT

_AGENT, _FACED, _WALL, _GOAL = map(CHANNELS.index, ("agent", "faced", "wall", "goal"))


def with_turns(steps: Transitions, share: float, generator: torch.Generator) -> Transitions:
    """With a turn in place of this share of the actions. A turn changes only the faced cell."""
    uniform = torch.rand(len(steps.obs), generator=generator, device=steps.obs.device)
    actions = torch.where(uniform < share / 2, LEFT, RIGHT)
    turned = _pictures(steps.obs).clone()
    faced = turned[:, _FACED].unflatten(1, (SIDE, SIDE))
    left, right = (faced.rot90(count, (1, 2)).flatten(1) for count in (1, -1))
    turned[:, _FACED] = left.where(actions[:, None] == LEFT, right)
    is_turn = uniform < share
    return Transitions(
        steps.obs,
        actions.where(is_turn, steps.actions),
        steps.reward * ~is_turn,
        steps.terminated & ~is_turn,
        turned.flatten(1).where(is_turn[:, None], steps.next_obs),
    )


def with_other_goals(steps: Transitions, generator: torch.Generator) -> Transitions:
    """Each step's goal is any free cell, and shifts in the picture as the logged goal did."""
    before, after = _pictures(steps.obs).clone(), _pictures(steps.next_obs).clone()
    is_free = (before[:, _WALL] + before[:, _AGENT]) == 0
    uniform = torch.rand(is_free.shape, generator=generator, device=is_free.device)
    cells = [each.argmax(1) for each in (uniform + is_free, before[:, _GOAL], after[:, _GOAL])]
    goal, logged, next_logged = (torch.stack([each // SIDE, each % SIDE]) for each in cells)
    next_goal = (goal + next_logged - logged) % SIDE
    every = torch.arange(SIDE**2, device=goal.device)
    for picture, (row, column) in ((before, goal), (after, next_goal)):
        picture[:, _GOAL] = every == (row * SIDE + column)[:, None]
    reward = (after[:, _GOAL] * after[:, _AGENT]).sum(1)
    return Transitions(before.flatten(1), steps.actions, reward, reward > 0, after.flatten(1))


def _pictures(obs: Tensor) -> Tensor:
    """[step, channel, cell]"""
    return obs.reshape(len(obs), len(CHANNELS), -1)
