"""A map as a task."""

from dataclasses import dataclass

from sd_cql.envs.base import Task
from sd_cql.envs.smac.scenarios import Scenario


@dataclass(frozen=True)
class BattleTask(Task):
    scenario: Scenario | None = None


def scenario_of(task: Task) -> Scenario:
    assert isinstance(task, BattleTask)
    assert task.scenario
    return task.scenario
