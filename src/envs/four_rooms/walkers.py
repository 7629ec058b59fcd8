"""The four policies behind the four rooms' datasets."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.base import Environment, Step, Task
from sd_cql.envs.behaviour import BATCH_EPISODES, Behaviour, RolloutBatch
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.planner import optimal_actions
from sd_cql.utils.fingerprints import source_fingerprint

EXPLORATION = 0.05  # the DQN's chance of a uniform action

# By quality: the chance of the expert's action at each step, and otherwise of a random one.
_CHANCES = {
    "expert": (1.0, 0.0),
    "mixed": (0.5, EXPLORATION),
    "suboptimal": (0.0, EXPLORATION),
    "random": (0.0, 1.0),
}

Weights = Sequence[NDArray[np.float16]]  # each layer's matrix, [output, input], then its bias


class Walker:
    """Plays at one quality. `weights` take the place of the shipped, half-trained DQN's."""

    def __init__(self, quality: str, seed: int = 0, weights: Weights | None = None) -> None:
        self._expert_chance, self._random_chance = _CHANCES[quality]
        self._rng = np.random.default_rng(seed)
        self._weights = [each.astype(np.float64) for each in weights or _shipped_weights()]

    def reset(self, env: Environment) -> None:
        """It has no hidden state."""

    def act(self, step: Step) -> NDArray[np.int64]:
        n_envs, _, n_actions = step.avail_actions.shape
        expert, explores, uniform = self._rng.random((3, n_envs))
        actions: NDArray[np.int64] = np.where(
            explores < self._random_chance,
            (uniform * n_actions).astype(np.int64),
            self._values(step.obs[:, 0]).argmax(axis=-1),
        )
        if (asked := (expert < self._expert_chance) & ~step.done).any():
            actions[asked] = optimal_actions(Grids.from_state(step.state[asked]))
        return actions[:, None]

    def _values(self, obs: NDArray[np.float32]) -> NDArray[np.float64]:
        """In double precision, so that no machine's rounding changes an action."""
        values = obs @ self._weights[0].T + self._weights[1]
        for matrix, bias in zip(self._weights[2::2], self._weights[3::2], strict=True):
            values = values.clip(min=0) @ matrix.T + bias
        return values


class Walkers(Behaviour):
    description = "the four rooms' own policies"

    def batches(self, task: Task, quality: str, count: int) -> Iterator[RolloutBatch]:
        """Each but the last holds whole lists, as a new environment starts at the first maze."""
        mazes = task.n_initial_states or 1
        size = max(BATCH_EPISODES // mazes, 1) * mazes
        for first in range(0, count, size):
            yield RolloutBatch(min(size, count - first), partial(Walker, quality))

    def label(self, quality: str) -> str:
        code = "envs/four_rooms/dqn.npz", "envs/four_rooms/*.py"
        return f"walker {source_fingerprint(*code)}: {quality}"


@cache
def _shipped_weights() -> Weights:
    """Made by benchmarks/four_rooms_dqn.py."""
    with files("sd_cql.envs.four_rooms").joinpath("dqn.npz").open("rb") as file:
        return list(np.load(file, allow_pickle=False).values())
