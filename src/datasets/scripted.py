"""A scripted team for the battle maps: focus fire and falling back, with graded noise."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Environment, Step, Task

SCRIPT_VERSION = 0  # raised by any change to how the script plays; it keys the cache


def noise_levels(task: Task, quality: str, count: int) -> NDArray[np.float64]:
    """The noise of each of `count` episodes of one quality."""
    if quality == "medium-replay":
        return np.linspace(0.7, 0.15, count)
    return np.full(count, 0.15 if quality == "medium" else 0.0)


class ScriptedTeam:
    """Attacks the weakest enemy in range, or else walks east."""

    def __init__(self, noise: ArrayLike = 0.0, seed: int = 0) -> None:
        self._noise = np.asarray(noise, np.float64).reshape(-1, 1)
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        self._layout = env.task.layout

    def act(self, step: Step) -> NDArray[np.int64]:
        layout, available = self._layout, step.avail_actions
        enemies = step.obs[..., layout.obs_columns("enemy")]
        enemies = enemies.reshape(*step.obs.shape[:2], layout.n_enemies, -1)
        scores = np.zeros(available.shape)
        scores[..., 4] = 1
        scores[..., 6:] = 4 - enemies[..., 4] - enemies[..., 1]
        lapse = self._rng.random(available.shape[:2]) < self._noise
        scores[lapse] = self._rng.random((lapse.sum(), layout.n_actions))
        return np.asarray(np.where(available, scores, -np.inf).argmax(axis=-1))
