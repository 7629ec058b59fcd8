"""The contract of a suite: all that shared code may ask of a family of environments.

The part that a task asks of it is `TaskSource`, in base.py.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Config
from sd_cql.envs.base import Task, TaskSource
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


class Suite(TaskSource):
    """Only `find_task` and `make_env` are required. Its module should not import torch."""

    task_prefix: str | None = None  # an unknown task's name with this start gets this suite's error
    selected_by: str | None = None  # a setting that selects this suite, whatever `env` says
    scopes: ClassVar[Mapping[str, Scope]] = {}
    refused_elsewhere: Sequence[str] = ()  # its other settings get a warning in other suites
    scale_observations = True  # the setting's default; False where features are of order 1
    has_world_model = False  # it overrides `world_model`
    # How a policy plays in tests by default: "greedy" where a benchmark's published protocol is.
    test_policy: Literal["greedy", "sample", "auto"] = "auto"
    test_caption: str | None = None  # for reports, if a test is not `test_nepisode` episodes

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

    def check_config(self, config: Config, stored: Mapping[str, Any] | None) -> None:
        """Refuse settings that cannot work. `stored` holds those of any checkpoint."""


def suite_of(task: Task) -> Suite:
    assert isinstance(task.suite, Suite)  # the registry admits nothing else
    return task.suite
