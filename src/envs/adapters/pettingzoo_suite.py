"""The base of a suite of PettingZoo environments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from typing import Any, ClassVar, Literal

from sd_cql.components.layout import Family, Layout
from sd_cql.envs.adapters.batched import MOST_STEPS, BatchedEnvironment, check_shapes
from sd_cql.envs.adapters.from_pettingzoo import ParallelGame, flat_layout
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.suite import Suite
from sd_cql.utils.text import choose

_FLAT_LAYOUTS: dict[object, Layout] = {}  # finding one opens an environment


class PettingZooSuite(Suite, ABC):
    """Only `tasks` and `parallel_env` are required. Without a `family`, each task stands alone."""

    tasks: ClassVar[Any]  # names; with a family, a mapping to the numbers of agents and enemies
    family: ClassVar[Family | None] = None
    team_reward: Literal["sum", "mean"] = "mean"
    game_class = ParallelGame
    episode_limit = MOST_STEPS
    knows_step_limits = False
    truncates_at_limit = True

    @abstractmethod
    def parallel_env(self, task: str) -> Any:
        """A new ParallelEnv with discrete actions."""

    def find_task(self, name: str) -> Task:
        name = choose(f"{self.name} task", name.strip(), self.tasks)
        if self.family:
            return Task(name, Layout(self.family, *self.tasks[name]), self.episode_limit, self)
        key = type(self), name, repr(self.settings)
        if key not in _FLAT_LAYOUTS:
            _FLAT_LAYOUTS[key] = self._flat_layout(name)
        return Task(name, _FLAT_LAYOUTS[key], self.episode_limit, self)

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        def make(name: str, own_seed: int) -> ParallelGame:
            env = self.parallel_env(name)
            return self.game_class(env, task, own_seed, self.team_reward, is_flat=not self.family)

        return BatchedEnvironment(task, n_envs, seed, make)

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        check_shapes(tasks)
        return self.builtin_engine()

    def _flat_layout(self, name: str) -> Layout:
        with closing(self.parallel_env(name)) as env:
            return flat_layout(env, name)
