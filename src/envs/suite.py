"""The contract of a suite: all that shared code may ask of a family of environments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Block
from sd_cql.config import values
from sd_cql.config.schema import Config
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.behaviour import Behaviour
from sd_cql.utils.errors import InputError

if TYPE_CHECKING:
    import torch

    from sd_cql.components.batch import Batch, Transitions
    from sd_cql.envs.scene import Scene
    from sd_cql.envs.world_model import WorldModel

# What a setting changes. The default, "task", is the tasks themselves and so their generated data.
# machine, output: no result. engine, test: a policy's score. training: its weights.
# A checkpoint does not hand on the first three.
Scope = Literal["machine", "output", "engine", "test", "training", "task"]


class Recordings(NamedTuple):
    """Episodes that somebody recorded, and that a suite reads by itself."""

    episodes: Episodes
    description: str  # completes "episodes of ...", and credits their makers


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
    scale_observations = True  # the setting's default; False where features are of order 1
    has_world_model = False  # it overrides `world_model`
    team_reward: Literal["sum", "mean"] | None = None  # if each agent earns its own reward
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

    def score_caveat(self, task: str, engine: str, simulator_version: int | None) -> str | None:
        """Why a score on this task in this engine may mislead, if it may.

        Reports also ask about stored runs, with default settings and any earlier version.
        """
        return None

    def files_read(self) -> Mapping[str, object]:
        """For a setting that names a file, what was read from it, as JSON data.

        It identifies the experiment in place of the path. Any other file that a setting names
        counts by its bytes.
        """
        return {}

    def user_code(self) -> Sequence[object]:
        """The user's functions and classes that this suite calls. They identify the experiment."""
        return ()

    def native_obs_size(self, task: Task) -> int | None:
        """The width of an observation in the environment's own package.

        The layout holds its first columns. Any others are always zero. None if the layout's
        columns are not the package's.
        """
        return task.layout.obs_size

    def native_observations(self, task: Task, obs: NDArray[Any]) -> NDArray[Any] | None:
        """The layout's columns of the package's observations, [..., feature]; None of others."""
        kept = task.layout.obs_size
        if obs.shape[-1] != self.native_obs_size(task) or obs[..., kept:].any():
            return None
        return obs[..., :kept]

    def state_from_observations(self, task: Task, obs: NDArray[Any]) -> NDArray[Any] | None:
        """From [..., agent, feature] to [..., feature]; None if the state holds more than that."""
        family = task.layout.family
        own = Block("ally", tuple(family.observed_names("own")))
        if family.state != (own,) or family.state_holds_actions:
            return None
        return obs[..., task.layout.obs_columns("own")].reshape(*obs.shape[:-2], -1)

    def is_defeat(self, task: Task, state: NDArray[np.float32]) -> bool:
        """Whether an episode with this last state was lost. If so it did not merely time out."""
        return False

    def recordings(self, task: Task) -> Recordings | None:
        """The task's default data, if that is recorded and not generated."""
        return None

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour | None:
        """Who plays the task's generated data; if `scripted`, without a trained network."""
        return None

    def augment(self, batch: "Batch", generator: np.random.Generator) -> "Batch":
        """A training batch under any augmentation that the suite's settings ask for."""
        return batch

    def relabel(self, steps: "Transitions", generator: "torch.Generator") -> "Transitions":
        """Logged steps as they would have been with other goals. Reaching one earns 1, and ends."""
        raise NotImplementedError

    def world_model(self, logs: Mapping[Task, Episodes]) -> "WorldModel":
        """A model of its tasks that is yet to be fitted to these episodes."""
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


def suite_of(task: Task) -> Suite:
    assert isinstance(task.suite, Suite)  # the registry admits nothing else
    return task.suite
