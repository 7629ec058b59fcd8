"""A scripted team for navigation: share out the landmarks, then walk to them.

Every agent sees every position, so each could work out the whole team's plan for itself.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Environment, Step, Task
from sd_cql.envs.navigation.tasks import MOVES, REACH, Cells, grid_side

_SHORTER_WALKS = 1e-3  # prefers the nearer landmarks among plans that take equally many steps


def stray_chances(task: Task, quality: str, count: int) -> NDArray[np.float64]:
    """The noise of each of `count` episodes of expert, medium or medium-replay quality."""
    medium = 1.3 / task.layout.n_agents
    if quality == "medium-replay":  # improves as it goes, like a replay buffer
        return np.linspace(1, medium, count)
    return np.full(count, {"expert": 0.0, "medium": medium}[quality])


class Navigators:
    """Plays navigation at any team size.

    `noise` is the chance that an agent strays: for a whole episode it makes for a uniformly drawn
    cell instead of its landmark. It is one number, or one for each episode of the batch. Random
    actions would not do as noise, because a random walk solves the small grids too often.
    """

    def __init__(self, noise: ArrayLike = 0.0, seed: int = 0) -> None:
        self._noise = np.asarray(noise, np.float64).reshape(-1, 1, 1)
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        team = env.n_envs, env.task.layout.n_agents
        self._strays = self._rng.random((*team, 1)) < self._noise
        self._stray_goals = 1 + self._rng.integers(grid_side(env.task), size=(*team, 2))

    def act(self, step: Step) -> NDArray[np.int64]:
        running = np.flatnonzero(~step.done)
        n_envs, n_agents, _ = step.obs.shape
        actions = np.zeros((n_envs, n_agents), np.int64)
        cells = step.state[running].astype(np.int64).reshape(-1, 2, n_agents, 2)
        agents, landmarks = cells.swapaxes(0, 1)
        goals = np.where(
            self._strays[running], self._stray_goals[running], _share_out(agents, landmarks)
        )
        actions[running] = _walk(agents, goals, step.avail_actions[running])
        return actions


def _share_out(agents: Cells, landmarks: Cells) -> Cells:
    """Each agent's landmark. Squaring the steps favours plans whose longest walk is short."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    gaps = abs(agents[:, :, None] - landmarks[:, None])
    costs = (gaps - REACH).clip(min=0).sum(axis=-1) ** 2 + _SHORTER_WALKS * (gaps**2).sum(axis=-1)
    chosen = np.array([linear_sum_assignment(each)[1] for each in costs], np.int64)
    return np.take_along_axis(landmarks, chosen.reshape(*agents.shape[:2], 1), axis=1)


def _walk(agents: Cells, goals: Cells, available: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Agents, farthest from their goal first, take the best cell that nobody has taken."""
    targets = agents[:, :, None] + MOVES
    costs = np.where(available, ((targets - goals[:, :, None]) ** 2).sum(axis=-1), np.inf)
    grids, actions = np.arange(len(agents)), np.zeros(agents.shape[:2], np.int64)
    for agent in np.argsort(-costs[..., 0], axis=1, kind="stable").T:
        actions[grids, agent] = action = costs[grids, agent].argmin(axis=1)
        taken = targets[grids, agent, action]
        costs[(targets == taken[:, None, None]).all(axis=-1)] = np.inf
    return actions
