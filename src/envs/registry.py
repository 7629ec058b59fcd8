"""The registry of task suites, by the name that an environment's YAML file gives as `env`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sd_cql.components.errors import InputError
from sd_cql.envs.base import Task
from sd_cql.envs.battle.scenarios import battle_task
from sd_cql.envs.engines import (
    Engine,
    EngineRequest,
    NavigationEngine,
    RoomsEngine,
    open_battle_engine,
)
from sd_cql.envs.four_rooms.tasks import NAMES, rooms_task
from sd_cql.envs.navigation.tasks import navigation_task


@dataclass(frozen=True)
class Suite:
    """Tasks that are named and played alike. `find_task` raises InputError for other names."""

    find_task: Callable[[str], Task]
    open_engine: Callable[[EngineRequest, Sequence[Task]], Engine]
    prefix: str = ""  # how all its tasks' names begin
    names: tuple[str, ...] = ()  # or, without a prefix, all of them


SUITES = {
    "sc2": Suite(battle_task, open_battle_engine),
    "grid_mpe": Suite(navigation_task, NavigationEngine, prefix="cn"),
    "four_rooms": Suite(rooms_task, RoomsEngine, names=NAMES),
}


def suite_of(name: str) -> str:
    """The suite that a task's name belongs to, even if misspelt: that of the longest prefix."""
    name = name.strip().lower()
    for key, suite in SUITES.items():
        if name in suite.names:
            return key
    fitting = [key for key in SUITES if name.startswith(SUITES[key].prefix)]
    return max(fitting, key=lambda key: len(SUITES[key].prefix))


def find_task(name: str, suite: str | None = None) -> Task:
    """The task of this name, in the given suite or else in its own."""
    own = suite_of(name)
    try:
        return SUITES[suite or own].find_task(name)
    except InputError:
        if suite in (None, own) or not is_task(name):
            raise
    raise InputError(
        f"{name} is a task of env={own}, but this run has env={suite}; "
        "choose a task_set of that kind, or other tasks"
    )


def is_task(name: str) -> bool:
    try:
        find_task(name)
    except InputError:
        return False
    return True


def open_builtin_engine(task: Task) -> Engine:
    """The engine for this task that needs nothing installed."""
    return SUITES[suite_of(task.name)].open_engine(EngineRequest("builtin", 0, 1), [task])
