"""The four rooms behind the batched environment interface."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.tasks import RoomsTask


class RoomsEnvironment(Environment):
    """The agent earns 1, and the episode ends, when it enters the goal.

    Nothing is random: episodes take the task's mazes in turn, from one reset to the next too.
    """

    def __init__(self, task: Task, n_envs: int) -> None:
        super().__init__(task, n_envs)
        assert isinstance(task, RoomsTask)
        self._mazes = task.mazes
        self._played = 0
        self._shown: Step | None = None

    def reset(self) -> Step:
        places = range(self._played, self._played + self.n_envs)
        self._grids = Grids.of([self._mazes[place % len(self._mazes)] for place in places])
        self._played += self.n_envs
        self._steps = 0
        return self._show(np.zeros(self.n_envs, np.bool_))

    def step(self, actions: ArrayLike) -> Step:
        previous = self._shown
        chosen = checked_actions(actions, previous)
        assert previous is not None
        self._grids = self._grids.after(chosen[:, 0], ~previous.done)
        self._steps += 1
        return self._show(previous.won)

    def _show(self, won_before: NDArray[np.bool_]) -> Step:
        won = self._grids.solved
        self._shown = Step(
            obs=self._grids.observation()[:, None],
            state=self._grids.state(),
            avail_actions=np.ones((self.n_envs, 1, self.task.layout.n_actions), np.bool_),
            reward=(won & ~won_before).astype(np.float32),
            done=won | (self._steps >= self.task.episode_limit),
            won=won,
            first=np.full(self.n_envs, self._steps == 0),
            truncated=~won & (self._steps >= self.task.episode_limit),
        )
        return self._shown
