"""The four rooms as a suite. A task is a list of mazes."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator

from sd_cql.components.layout import Layout
from sd_cql.config.schema import Config
from sd_cql.config.values import Share
from sd_cql.envs.base import Environment, Task
from sd_cql.envs.behaviour import Behaviour
from sd_cql.envs.four_rooms.environment import RoomsEnvironment
from sd_cql.envs.four_rooms.mazes import LISTS, Lists, draw_lists
from sd_cql.envs.four_rooms.task_file import read_task_file
from sd_cql.envs.four_rooms.tasks import EPISODE_LIMIT, FAMILY, FOLDS, NAMES, RoomsTask
from sd_cql.envs.four_rooms.walkers import Walkers
from sd_cql.envs.suite import Scope, Suite
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import absolute
from sd_cql.utils.text import choose

if TYPE_CHECKING:
    import torch

    from sd_cql.components.batch import Batch, Transitions
    from sd_cql.envs.scene import Scene


class RoomsSuite(Suite):
    class Settings(Suite.Settings):
        # Absolute, so that a checkpoint plays from any folder.
        task_file: Annotated[Path | None, AfterValidator(lambda path: path and absolute(path))] = (
            None
        )
        """Lists of mazes, in place of the package's."""
        augment: Literal["none", "symmetry"] = "none"
        """`symmetry` puts each sample through one of the grid's eight rotations and reflections."""
        turn_share: Share = 0
        """The share of relabelled steps whose action is replaced by a turn. An expert hardly logs a
        wrong one."""

    settings: Settings
    description = "the four-room grid"
    qualities = ("expert", "mixed", "suboptimal", "random")
    scopes: ClassVar[Mapping[str, Scope]] = {
        "task_file": "test",
        "augment": "training",
        "turn_share": "training",
    }
    refused_elsewhere = ("task_file", "augment")
    scale_observations = False
    truncates_at_limit = True
    test_policy = "greedy"
    test_caption = "Tested once on each maze of a list, for each seed."

    @cached_property
    def _lists(self) -> Lists:
        """Read once, so that an edit cannot change a running job."""
        return read_task_file(path) if (path := self.settings.task_file) else draw_lists()

    def files_read(self) -> Mapping[str, object]:
        return {"task_file": self._lists} if self.settings.task_file else {}

    def find_task(self, name: str) -> RoomsTask:
        """`validation` is every fourth training maze, from a place that the seed decides."""
        name = choose("four-room task", name.strip(), NAMES)
        if name in LISTS:
            mazes = self._lists.get(name, ())
            fix = f"add a list called {name} to task_file, or leave that task out"
        else:
            mazes = tuple(
                maze
                for place, maze in enumerate(self._lists.get("train", ()))
                if ((place - self.seed) % FOLDS == 0) == (name == "validation")
            )
            fix = f"give task_file a train list of {FOLDS} or more"
        if not mazes:
            raise InputError(f"{name} has no mazes; {fix}")
        return RoomsTask(name, Layout(FAMILY, 1, 1), EPISODE_LIMIT, self, 1, mazes)

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        return RoomsEnvironment(task, n_envs)

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour:
        return Walkers()

    def augment(self, batch: "Batch", generator: np.random.Generator) -> "Batch":
        from sd_cql.envs.four_rooms.augment import turn_and_mirror

        if self.settings.augment == "none":
            return batch
        return turn_and_mirror(batch, generator.random(len(batch.lengths)))

    def relabel(self, steps: "Transitions", generator: "torch.Generator") -> "Transitions":
        from sd_cql.envs.four_rooms.hindsight import with_other_goals, with_turns

        return with_other_goals(with_turns(steps, self.settings.turn_share, generator), generator)

    def unused(self, config: Config) -> dict[str, str]:
        relabels = config.components["learner"].cls.relabels
        return {} if relabels else {"turn_share": f"{config.name} relabels no steps"}

    def scene_class(self) -> "type[Scene]":
        from sd_cql.envs.four_rooms.scene import RoomsScene

        return RoomsScene

    def overlaps(self, task: Task, source: Task) -> bool:
        """`tuning` and `validation` are parts of `train`."""
        names = {task.name, source.name}
        return len(names) == 1 or names in ({"train", "tuning"}, {"train", "validation"})

    def check_config(self, config: Config, stored: Mapping[str, Any] | None) -> None:
        if "validation" not in config.test_tasks:
            return
        if "train" in (*config.train_tasks, *config.earlier_tasks):
            raise InputError(
                "validation is a part of train; train on the rest with train_tasks=tuning"
            )
        if stored and stored["seed"] != config.seed:
            raise InputError(
                "the checkpoint's seed decides which mazes were held out; "
                f"set seed={stored['seed']}"
            )
