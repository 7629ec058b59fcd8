"""The contract of a suite: all that shared code may ask of a family of environments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from sd_cql.config import values
from sd_cql.config.schema import Config
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.behaviour import Behaviour
from sd_cql.utils.errors import InputError

if TYPE_CHECKING:
    import torch

    from sd_cql.components.batch import Batch, Transitions
    from sd_cql.envs.scene import Scene

# What a setting changes. The default, "task", is the tasks themselves and so their generated data.
# machine, output: no result. engine, test: a policy's score. training: its weights.
# A checkpoint does not hand on the first three.
Scope = Literal["machine", "output", "engine", "test", "training", "task"]


class Suite(ABC):
    """Only `find_task` and `make_env` are required. Its module should not import torch."""

    class Settings(values.Settings):
        """Each needs a default. A field `env_args` may hold a group of them."""

    description: str | None = None  # completes "Win rates in ..."
    engine_name: str | None = None  # in stored runs and datasets; None: the suite's name
    engines: Sequence[str] = ("auto", "builtin")  # the values of `engine`
    qualities: Sequence[str] = ("expert", "medium", "medium-replay", "medium-expert")
    task_prefix: str | None = None  # an unknown task's name with this start gets this suite's error
    selected_by: str | None = None  # a setting that selects this suite, whatever `env` says
    scopes: ClassVar[Mapping[str, Scope]] = {}
    refused_elsewhere: Sequence[str] = ()  # its other settings get a warning in other suites
    knows_step_limits = True
    # How a policy plays in tests by default: "greedy" where a benchmark's published protocol is.
    test_policy: Literal["greedy", "sample", "auto"] = "auto"
    test_caption: str | None = None  # for reports, if a test is not `test_nepisode` episodes

    def __init__(self, name: str, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        self.name, self.seed = name, seed
        self.settings: Any = self.Settings.read(settings or {})
        self.engine_name = self.engine_name or name

    @abstractmethod
    def find_task(self, name: str) -> Task:
        """The task of this name, with `suite=self`. Raises InputError for any other name."""

    @abstractmethod
    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        """`n_envs` episodes in the engine that needs nothing installed."""

    def builtin_engine(self) -> Engine:
        """The engine that generates data."""
        name = self.engine_name or self.name
        return Engine(name, self.description or f"the {name} engine", self.make_env)

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        """The engine that `choice`, one of `engines`, asks for. It will play `tasks`."""
        return self.builtin_engine()

    def engine_label(self, engine: str, version: str) -> str | None:
        """The description of an engine, if it is this suite's. `version` is a note to include."""
        return (
            self.description and self.description + version if engine == self.engine_name else None
        )

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour | None:
        """Who plays the task's generated data; if `scripted`, without a trained network."""
        return None

    def augment(self, batch: "Batch", generator: np.random.Generator) -> "Batch":
        """A training batch under any augmentation that the suite's settings ask for."""
        return batch

    def relabel(self, steps: "Transitions", generator: "torch.Generator") -> "Transitions":
        """Logged steps as they would have been with other goals. Reaching one earns 1, and ends."""
        raise NotImplementedError

    def scene_class(self) -> "type[Scene]":
        """What draws an episode, and tells whether a recorded one was won."""
        raise InputError(f"{self.name} tasks cannot be drawn; play them with sd_cql.load_policy")

    def unused(self, config: Config) -> dict[str, str]:
        """The settings that have no effect with this config, each with the reason."""
        return {}

    def overlaps(self, task: Task, source: Task) -> bool:
        """Whether a policy that was trained on `source` has seen `task`."""
        return task.name == source.name

    def check_config(self, config: Config, stored: Mapping[str, Any] | None) -> None:  # noqa: B027
        """Refuse settings that cannot work. `stored` holds those of any checkpoint."""

    def check_data(self, task: Task, path: Path, initial_states: Any) -> None:  # noqa: B027
        """Refuse episodes of another task with the same shapes. States are [episode, feature]."""
