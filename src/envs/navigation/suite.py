"""Cooperative navigation as a suite. The task `cn-N` has N agents and N landmarks."""

from typing import TYPE_CHECKING

from sd_cql.components.layout import Layout
from sd_cql.envs.base import Environment, Task
from sd_cql.envs.behaviour import Behaviour, Script
from sd_cql.envs.navigation.scripted import Navigators, stray_chances
from sd_cql.envs.navigation.tasks import FAMILY, SIZES
from sd_cql.envs.suite import Suite
from sd_cql.utils.errors import InputError
from sd_cql.utils.fingerprints import source_fingerprint

if TYPE_CHECKING:
    from sd_cql.envs.scene import Scene


class NavigationSuite(Suite):
    description = "the cooperative navigation grid"
    engine_name = "navigation"
    task_prefix = "cn"
    scale_observations = False
    test_policy = "greedy"

    def find_task(self, name: str) -> Task:
        for agents, (_, limit) in SIZES.items():
            if name.strip().lower() == f"cn-{agents}":
                return Task(f"cn-{agents}", Layout(FAMILY, agents, agents), limit, self, 1)
        raise InputError(f"unknown navigation task '{name}'; choose cn-2 to cn-12, or cn-15")

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        from sd_cql.envs.navigation.environment import NavigationEnvironment  # imports scipy

        return NavigationEnvironment(task, n_envs, seed)

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour:
        return Script(Navigators, stray_chances, source_fingerprint("envs/navigation/*.py"))

    def scene_class(self) -> "type[Scene]":
        from sd_cql.envs.navigation.scene import NavigationScene

        return NavigationScene
