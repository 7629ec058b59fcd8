"""What `skills` and `watch` share: playing a run's policy, and keeping the episodes."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sd_cql.components.episodes import Episodes
from sd_cql.components.errors import InputError
from sd_cql.config.schema import Config, Seed, setting_types
from sd_cql.config.task_file import read_task_file
from sd_cql.config.values import convert
from sd_cql.envs.base import Task
from sd_cql.envs.engines import Engine, EngineRequest
from sd_cql.envs.four_rooms.tasks import RoomsTask, rooms_task
from sd_cql.envs.registry import SUITES, find_task, suite_of
from sd_cql.reports.labels import engine_label, plain
from sd_cql.reports.scenes import check_drawable
from sd_cql.runners.checkpoints import find_checkpoint
from sd_cql.runners.interrupts import signals_raise

if TYPE_CHECKING:
    from sd_cql.modules.agents.base import Agent


def add_play_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", help="of the episodes (default: 0)")
    parser.add_argument("--engine", help="auto (default), sc2 or builtin")
    parser.add_argument("--load-step", metavar="STEP", help="a checkpoint other than the latest")


class Player:
    """A run's policy. Nothing imports torch until `agent` is asked for."""

    def __init__(self, run_dir: Path, arguments: argparse.Namespace) -> None:
        self.seed: int = _setting("seed", arguments.seed, 0)
        self._engine = _setting("engine", arguments.engine, "auto")
        step = _setting("load_step", arguments.load_step, 0)
        try:
            self.checkpoint = find_checkpoint(run_dir, step)
        except InputError as error:  # in the words of these commands
            message = str(error).removeprefix("checkpoint_path ")
            raise InputError(message.replace("load_step", "--load-step")) from None
        settings = self.checkpoint.settings
        if "family" in settings:
            raise InputError(
                f"{run_dir} was trained on a family of your own, which cannot be drawn; "
                "play it with sd_cql.load_policy"
            )
        self.algorithm = plain(str(settings["name"]))
        self.sources: list[str] = list(settings["train_tasks"])
        self.unseen = [each for each in settings.get("test_tasks", ()) if each not in self.sources]

    @cached_property
    def agent(self) -> "Agent":
        return self.checkpoint.load_agent()

    def task(self, name: str) -> Task:
        """The task of this name, if the policy can play it and it can be drawn."""
        task, family = find_task(name), self.checkpoint.family
        if task.layout.family != family:
            raise InputError(
                f"this policy was trained on {family.name} tasks, but {task.name} is a "
                f"{task.layout.family.name} task; choose one like {self.sources[0]}"
            )
        check_drawable(task)
        if isinstance(task, RoomsTask):  # from the lists that the run had
            settings = self.checkpoint.settings
            path = convert("task_file", settings.get("task_file"), Path | None)
            seed = convert("seed", settings["seed"], Seed)
            return rooms_task(task.name, read_task_file(path) if path else None, seed)
        return task

    def role(self, task: Task) -> str:
        return "source" if task.name in self.sources else "unseen"

    def play(self, tasks: Sequence[Task], count: int) -> tuple[list[Episodes], str]:
        """`count` episodes of each task, and the words for the engine that played them."""
        with self._opened(tasks) as engine:
            from sd_cql.controllers.policy import Policy
            from sd_cql.runners.episode_runner import record

            policy, played = Policy(self.agent, self.checkpoint.family), []
            for task in tasks:
                with engine.make(task, count, self.seed) as env:
                    played.append(record(env, policy)[0])
            return played, engine_label(engine.name, engine.simulator_version)

    @contextmanager
    def _opened(self, tasks: Sequence[Task]) -> Iterator[Engine]:
        request = EngineRequest(self._engine, self.seed, threads=1)
        suite = SUITES[suite_of(tasks[0].name)]
        with signals_raise(), closing(suite.open_engine(request, tasks)) as engine:
            yield engine


def _setting(key: str, typed: str | None, default: object) -> Any:
    flag = "--" + key.replace("_", "-")
    return default if typed is None else convert(flag, typed, setting_types(Config)[key])
