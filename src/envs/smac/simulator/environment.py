"""The built-in simulator behind the batched environment interface."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.envs.smac.simulator import engine
from sd_cql.envs.smac.simulator.spawning import Spawner
from sd_cql.envs.smac.simulator.unit import Units
from sd_cql.envs.smac.tasks import scenario_of

UNITS_PER_THREAD = 512  # a smaller share is played sooner than it is handed over


class BattleEnvironment(Environment):
    """SMAC battles, simulated.

    Episode i of the k-th reset depends on the seed, k, i and the actions, and on neither
    `n_envs` nor `threads`.
    """

    def __init__(self, task: Task, n_envs: int, seed: int, threads: int = 1) -> None:
        super().__init__(task, n_envs)
        self._spawner = Spawner(scenario_of(task), seed)
        self._worlds = self._spawner.worlds(min(threads, n_envs))
        self._threads = threads
        self._pool: ThreadPoolExecutor | None = None
        self._resets = 0
        self._steps = 0
        self._shown: Step | None = None

    def reset(self) -> Step:
        self._battles, self._rosters = self._spawner.spawn(self._resets, self.n_envs)
        if self._resets == 0:  # SMACv2 keeps the scale of a process's first enemies
            self._scales = engine.reward_scales(self._battles[:, self.task.layout.n_agents :])
        self._resets += 1
        self._steps = 0
        step = self._blank_step()
        step.first[:] = True
        no_actions = np.full((self.n_envs, self.task.layout.n_agents), -1, np.int64)
        self._observe(np.arange(self.n_envs), no_actions, step)
        self._shown = step
        return step

    def step(self, actions: ArrayLike) -> Step:
        previous = self._shown
        chosen = np.ascontiguousarray(checked_actions(actions, previous))
        assert previous is not None
        step = self._blank_step()
        finished, running = np.flatnonzero(previous.done), np.flatnonzero(~previous.done)
        if len(finished):
            for field in ("obs", "state", "avail_actions", "done", "won"):
                tables = (
                    getattr(each, field).reshape(self.n_envs, -1) for each in (previous, step)
                )
                engine.copy_rows(next(tables), next(tables), finished)

        n_shares = min(len(self._worlds), len(running) * self._battles.shape[1] // UNITS_PER_THREAD)
        if n_shares > 1:
            self._pool = self._pool or ThreadPoolExecutor(self._threads - 1, "battle")
            mine, *others = np.array_split(running, n_shares)
            jobs = [
                self._pool.submit(self._play, share, chosen, step, thread)
                for thread, share in enumerate(others, 1)
            ]
            self._play(mine, chosen, step)
            for job in jobs:
                job.result()
        else:
            self._play(running, chosen, step)

        self._steps += 1
        if self._steps >= self.task.episode_limit:
            step.done[:] = True
        self._shown = step
        return step

    def units(self, episode: int) -> Units:
        """A copy of each ally's record in the order of SMAC's ids, then of each enemy's."""
        return np.asarray(np.take(self._battles[episode], self._rosters[episode]))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None

    def _play(
        self, running: NDArray[np.int64], actions: NDArray[np.int64], step: Step, thread: int = 0
    ) -> None:
        worlds, outcome = self._worlds[thread:], (self._scales, step.reward, step.done, step.won)
        with np.errstate(over="ignore"):  # the random streams wrap around
            engine.play_actions(worlds, self._battles, self._rosters, running, actions, *outcome)
        self._observe(running, actions, step, thread)

    def _observe(
        self, running: NDArray[np.int64], actions: NDArray[np.int64], step: Step, thread: int = 0
    ) -> None:
        shown = step.obs, step.state, step.avail_actions
        battles = self._worlds[thread:], self._battles, self._rosters
        with np.errstate(over="ignore"):
            engine.observe(*battles, running, actions, *shown)

    def _blank_step(self) -> Step:
        layout, n_envs = self.task.layout, self.n_envs
        return Step(
            obs=np.empty((n_envs, layout.n_agents, layout.obs_size), np.float32),
            state=np.empty((n_envs, layout.state_size), np.float32),
            avail_actions=np.empty((n_envs, layout.n_agents, layout.n_actions), np.bool_),
            reward=np.zeros(n_envs, np.float32),
            done=np.zeros(n_envs, np.bool_),
            won=np.zeros(n_envs, np.bool_),
            first=np.zeros(n_envs, np.bool_),
        )
