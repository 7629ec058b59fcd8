"""The registry of task suites, by the name that an environment's YAML file gives as `env`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sd_cql.envs.base import Task
from sd_cql.envs.battle.scenarios import battle_task
from sd_cql.envs.engines import Engine, EngineRequest, open_battle_engine


@dataclass(frozen=True)
class Suite:
    """Tasks that are named and played alike. `find_task` raises InputError for other names."""

    find_task: Callable[[str], Task]
    open_engine: Callable[[EngineRequest, Sequence[Task]], Engine]


SUITES = {
    "sc2": Suite(battle_task, open_battle_engine),
}
