"""Suites of Gymnasium environments."""

import pkgutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from sd_cql.components.layout import Layout
from sd_cql.config.values import Range, Settings
from sd_cql.envs.adapters.batched import MOST_STEPS
from sd_cql.envs.adapters.from_gymnasium import TupleEnv
from sd_cql.envs.adapters.pettingzoo_suite import PettingZooSuite
from sd_cql.envs.base import Task
from sd_cql.envs.suite import Suite
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import spelling


class GymnasiumSuite(PettingZooSuite, ABC):
    """Only `tasks` and `gymnasium_env` are required. Without a `family`, each task stands alone."""

    team_reward: Literal["sum", "mean"] = "sum"  # as in EPyMARL

    @abstractmethod
    def gymnasium_env(self, task: str) -> Any:
        """A new environment whose spaces are tuples, with discrete actions."""

    def parallel_env(self, task: str) -> TupleEnv:
        return TupleEnv(self.gymnasium_env(task), task)


class EnvArguments(Settings):
    time_limit: Annotated[int, Range(1, MOST_STEPS)] | None = None
    """The most steps in an episode. Unset, the environment's own limit holds."""


class GymmaSuite(GymnasiumSuite):
    """EPyMARL's `gymma`: a task is the id of an environment that this process has registered."""

    class Settings(Suite.Settings):
        env_args: EnvArguments = EnvArguments()

    settings: Settings
    description = "a Gymnasium environment"
    engine_name = "gymnasium"

    def __init__(self, name: str, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        super().__init__(name, settings, seed)
        # For this suite alone, since a notebook may register an id anew.
        self._specs: dict[str, Any] = {}
        self._layouts: dict[str, Layout] = {}

    def find_task(self, name: str) -> Task:
        module, _, key = name.strip().rpartition(":")
        # Nothing is imported here, since the name may come from a file.
        registry = getattr(sys.modules.get("gymnasium"), "registry", {})
        wanted = spelling(_task_name(key))
        spec = next((e for e in registry.values() if spelling(_task_name(e.id)) == wanted), None)
        if spec is None:
            raise InputError(
                f"no Gymnasium environment {name!r} is registered; check its id, and import the "
                f"module that registers it, as with SD_CQL_PLUGINS={module or 'MODULE'}"
            )
        name = _task_name(spec.id)
        if name not in self._layouts:
            self._specs[name] = spec
            self._layouts[name] = self._flat_layout(name)
        return Task(name, self._layouts[name], MOST_STEPS, self)

    def gymnasium_env(self, task: str) -> Any:
        limit = self.settings.env_args.time_limit
        # Gymnasium's checker expects one reward, not one for each agent.
        return sys.modules["gymnasium"].make(self._specs[task], limit, disable_env_checker=True)

    def user_code(self) -> Sequence[object]:
        """Each maker, with the arguments that it was registered with."""
        return [
            partial(_maker(spec), spec.max_episode_steps, **spec.kwargs)
            for spec in self._specs.values()
        ]


def _maker(spec: Any) -> Any:
    entry = spec.entry_point
    return entry if callable(entry) else pkgutil.resolve_name(entry)


def _task_name(key: str) -> str:
    """A task's name also names a folder, so a namespace's slash becomes a dash."""
    return key.replace("/", "-")
