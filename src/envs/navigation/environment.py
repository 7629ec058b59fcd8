"""Cooperative navigation behind the batched environment interface."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.envs.navigation.grid import available_moves, move, sample_initial_states, solved
from sd_cql.envs.navigation.tasks import Cells, grid_side


class NavigationEnvironment(Environment):
    """The team earns 1, and the episode ends, once its agents cover one landmark each.

    Episode i of the k-th reset depends on the seed, k, i and the actions, and not on `n_envs`.
    """

    def __init__(self, task: Task, n_envs: int, seed: int) -> None:
        super().__init__(task, n_envs)
        self._side = grid_side(task)
        self._seeds = np.random.SeedSequence(seed)
        self._shown: Step | None = None
        count = task.layout.n_agents
        # What each agent sees, [agent, entity]: itself, the other agents, then the landmarks.
        self._views = np.array(
            [[agent, *np.delete(np.arange(2 * count), agent)] for agent in range(count)]
        )

    def reset(self) -> Step:
        seed, n_agents = self._seeds.spawn(1)[0], self.task.layout.n_agents
        return self.start_from(*sample_initial_states(seed, self.n_envs, n_agents, self._side))

    def start_from(self, agents: Cells, landmarks: Cells) -> Step:
        """Like `reset`, with these initial states."""
        self._agents, self._landmarks = agents, landmarks
        self._steps = 0
        return self._show(*np.zeros((2, self.n_envs), np.bool_))

    def step(self, actions: ArrayLike) -> Step:
        previous = self._shown
        chosen = checked_actions(actions, previous)  # in a finished episode, all stay
        assert previous is not None
        self._agents = move(self._agents, chosen)
        self._steps += 1
        just_won = solved(self._agents, self._landmarks) & ~previous.done
        return self._show(just_won, previous.won | just_won)

    def _show(self, just_won: NDArray[np.bool_], won: NDArray[np.bool_]) -> Step:
        # ODIS counts from 1, to keep 0 for what is out of sight; but sight spans the grid.
        cells = np.concatenate([self._agents, self._landmarks], axis=1, dtype=np.float32) + 1
        self._shown = Step(
            obs=cells.take(self._views, axis=1).reshape(self.n_envs, len(self._views), -1),
            state=cells.reshape(self.n_envs, -1),
            avail_actions=available_moves(self._agents, self._side),
            reward=just_won.astype(np.float32),
            done=won | (self._steps >= self.task.episode_limit),
            won=won,
            first=np.full(self.n_envs, self._steps == 0),
        )
        return self._shown
