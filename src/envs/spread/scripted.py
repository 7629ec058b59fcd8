"""A scripted team: share out the landmarks by least total distance, then steer to them.

Every agent sees every position, so each could work out the whole team's plan for itself.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Environment, Step, Task

_PUSHES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])  # by action
_GLIDE = 0.4  # an agent that stops pushing drifts this many times its velocity further
_PUSH = 0.2  # and each push moves that resting place this far
_MEDIUM_NOISE = 0.6


def noise_levels(task: Task, quality: str, count: int) -> NDArray[np.float64]:
    """The chance of a random action in each of `count` episodes."""
    if quality == "medium-replay":  # improves as it goes, like a replay buffer
        return np.linspace(1, _MEDIUM_NOISE, count)
    return np.full(count, {"expert": 0.0, "medium": _MEDIUM_NOISE}[quality])


class Spreaders:
    def __init__(self, noise: ArrayLike = 0.0, seed: int = 0) -> None:
        self._noise = np.asarray(noise, np.float64).reshape(-1, 1)
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        """It has no hidden state."""

    def act(self, step: Step) -> NDArray[np.int64]:
        from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

        n_envs, n_agents, _ = step.obs.shape
        offsets = step.obs[..., 4 : 4 + 2 * n_agents].reshape(n_envs, n_agents, n_agents, 2)
        chosen = np.array([linear_sum_assignment(e)[1] for e in np.linalg.norm(offsets, axis=-1)])
        goals = np.take_along_axis(offsets, chosen[..., None, None], axis=2)
        misses = goals - _GLIDE * step.obs[:, :, None, :2] - _PUSH * _PUSHES
        best = np.asarray(np.linalg.norm(misses, axis=-1).argmin(axis=-1))
        is_random = self._rng.random(best.shape) < self._noise
        return np.where(is_random, self._rng.integers(len(_PUSHES), size=best.shape), best)
