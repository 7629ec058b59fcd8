"""A scripted team: form groups that are just strong enough for a food, and go to load it.

The food that a group can reach soonest is served first, and the other players share out the rest.
Every player sees the whole board, so each works out the same plan for itself.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.layout import TaskSpec
from sd_cql.envs.adapters.spaces import Floats
from sd_cql.envs.base import Environment, Step
from sd_cql.envs.foraging.tasks import CELL

_STEPS = np.array([(0, 1), (0, -1), (-1, 0), (1, 0)])  # north, south, west and east, as x, y
_STAY, _LOAD = 0, 5
_MEDIUM_NOISE = 0.6
_FAR = 1e6


def noise_levels(task: TaskSpec, quality: str, count: int) -> NDArray[np.float64]:
    """The probability of a random action in each of `count` episodes."""
    if quality == "medium-replay":  # improves as it goes, like a replay buffer
        return np.linspace(1, _MEDIUM_NOISE, count)
    return np.full(count, {"expert": 0.0, "medium": _MEDIUM_NOISE}[quality])


class Foragers:
    def __init__(self, noise: ArrayLike = 0.0, seed: int = 0) -> None:
        self._noise = np.asarray(noise, np.float64).reshape(-1, 1)
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        """It has no hidden state."""

    def act(self, step: Step) -> NDArray[np.int64]:
        n_envs, n_agents, _ = step.obs.shape
        entities = step.state.reshape(n_envs, -1, 3)
        players, foods = np.split(np.rint(entities[..., :2] / CELL), [n_agents], axis=1)
        levels, needs = np.split(entities[..., 2], [n_agents], axis=1)
        chosen = _choose_foods(_distances(players[:, :, None], foods[:, None]), levels, needs)
        goals = np.take_along_axis(foods, chosen[..., None], axis=1)
        planned = self._approach(players, goals, step.avail_actions)
        random = (self._rng.random(step.avail_actions.shape) * step.avail_actions).argmax(-1)
        return np.where(self._rng.random(planned.shape) < self._noise, random, planned)

    def _approach(
        self, players: Floats, goals: Floats, available: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        """Load the goal from beside it, or else step towards the nearest free cell beside it."""

        def is_taken(cells: Floats) -> NDArray[np.bool_]:
            """From [env, agent, cell, axis] to [env, agent, cell]."""
            return np.asarray((cells[..., None, :] == players[:, None, None]).all(-1).any(-1))

        spots, ahead = goals[:, :, None] + _STEPS, players[:, :, None] + _STEPS
        lengths = _distances(ahead[:, :, :, None], spots[:, :, None])  # [env, agent, move, spot]
        left = (lengths + _FAR * is_taken(spots)[:, :, None]).min(-1)
        is_open = available[..., 1:_LOAD] & ~is_taken(ahead)
        ties = self._rng.random(left.shape)
        moves = 1 + np.where(is_open, left + ties, np.inf).argmin(-1)
        # Two players that want one cell both fail, so one that may collide sometimes waits.
        wanted = players + _STEPS[moves - 1]
        is_beside = _distances(players, goals) == 1
        rivals = (wanted[:, :, None] == wanted[:, None]).all(-1) & ~is_beside[:, None]
        waits = ~is_open.any(-1) | (self._rng.random(moves.shape) * rivals.sum(-1) > 1)
        return np.select([is_beside & available[..., _LOAD], waits], [_LOAD, _STAY], moves)


def _distances(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.abs(one - other).sum(-1))


def _choose_foods(distances: Floats, levels: Floats, needs: Floats) -> NDArray[np.int64]:
    """Each player's food, [env, agent].

    `distances` is [env, agent, food], `levels` [env, agent], and `needs` the foods' levels.
    """
    n_envs, n_agents, n_foods = distances.shape
    envs, chosen, is_open = np.arange(n_envs), np.full((n_envs, n_agents), -1), needs > 0
    for _ in range(min(n_agents, n_foods)):
        free = np.where(chosen[..., None] < 0, distances, _FAR)
        order = free.argsort(1, kind="stable")  # for each food, the players from near to far
        ranked = np.take_along_axis(levels[..., None], order, 1)
        is_needed = ranked.cumsum(1) - ranked < needs[:, None]
        times = np.where(is_open, (np.take_along_axis(free, order, 1) * is_needed).max(1), _FAR)
        best = times.argmin(1)
        can_load = times[envs, best] < _FAR
        members = np.zeros(chosen.shape, np.bool_)
        np.put_along_axis(members, order[envs, :, best], is_needed[envs, :, best], 1)
        chosen = np.where(members & can_load[:, None], best[:, None], chosen)
        is_open[envs, best] &= ~can_load
    # A spare player goes ahead to the nearest food, if possible one that no group has taken.
    detours = _FAR * (needs == 0) + _FAR / 2 * ~is_open
    return np.where(chosen < 0, (distances + detours[:, None]).argmin(-1), chosen)
