"""Finding a suite, a task or an engine's label among the registered suites."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Config, Seed
from sd_cql.config.values import convert, is_null
from sd_cql.envs import REGISTRY
from sd_cql.envs.base import Task
from sd_cql.envs.suite import Scope, Suite, suite_of
from sd_cql.utils.errors import InputError

if TYPE_CHECKING:
    from sd_cql.envs.scene import Scene


def all_suites() -> list[Suite]:
    """Each with its default settings."""
    return [cls(name) for name, cls in REGISTRY.items()]


def suite_name(settings: Mapping[str, Any]) -> str:
    """The registered name of the suite that these settings select."""
    for name, cls in REGISTRY.items():
        if not is_null(settings.get(cls.selected_by)):
            return name
    return REGISTRY.choose(convert("env", settings.get("env"), str))


def suite_for(settings: Mapping[str, Any]) -> Suite:
    name, seed = suite_name(settings), convert("seed", settings.get("seed"), Seed | None)
    suite: Suite = REGISTRY[name](name, settings, seed or 0)
    return suite


def scoped(*scopes: Scope) -> set[str]:
    """The settings of any suite that have one of these scopes."""
    return {key for cls in REGISTRY.values() for key in cls.scopes if cls.scopes[key] in scopes}


def find_task(name: str) -> Task:
    """The task of this name, in the first suite that has one."""
    errors = {}
    for suite in all_suites():
        try:
            return suite.find_task(name)
        except InputError as error:
            if suite.task_prefix is not None and name.strip().lower().startswith(suite.task_prefix):
                errors[suite.task_prefix] = error
    raise errors[max(errors)] if errors else InputError(f"unknown task {name!r}; see --help")


def tasks_of(config: Config, key: str) -> list[Task]:
    """The tasks that `train_tasks` or `test_tasks` names."""
    tasks = []
    for name in getattr(config, key):
        try:
            tasks.append(config.suite.find_task(name))
        except InputError as error:
            cause = str(error)
            with suppress(InputError):
                if (owner := find_task(name).suite.name) != config.suite.name:
                    cause = (
                        f"{name} is a task of env={owner}, but this run has env={config.env}; "
                        "choose a task_set of that kind, or other tasks"
                    )
            raise InputError(f"{key}: {cause}") from None
    return tasks


def role_of(task: Task, trained_on: Iterable[str]) -> str:
    """source, if a policy that was trained on these tasks has seen this one; or else unseen."""
    for name in trained_on:
        with suppress(InputError):  # a task that the suite's settings no longer define
            if name == task.name or task.suite.overlaps(task, task.suite.find_task(name)):
                return "source"
    return "unseen"


def engine_label(engine: str, simulator_version: int | None) -> str:
    """Where episodes were played; completes "Win rates in ..."."""
    version = "" if simulator_version is None else f" (version {simulator_version})"
    labels = (suite.engine_label(engine, version) for suite in all_suites())
    return next(filter(None, labels), f"the {engine} engine{version}")


def scenes_of(task: Task, episodes: Episodes) -> "list[Scene]":
    scene = suite_of(task).scene_class()
    return [scene(task, episodes.select(np.array([each]))) for each in range(len(episodes))]
