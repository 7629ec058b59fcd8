"""The suite of a family that a task set describes, played in what `register_env` was given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Layout
from sd_cql.config.schema import Config
from sd_cql.config.yaml_files import read_named
from sd_cql.envs.adapters.batched import MOST_STEPS, BatchedEnvironment, Maker, check_shapes
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.custom.family import FamilySection
from sd_cql.envs.suite import Suite
from sd_cql.utils.errors import InputError
from sd_cql.utils.registry import load_plugins

REGISTERED: dict[str, tuple["CustomSuite", Maker]] = {}  # by family name, the latest last


class CustomSuite(Suite):
    class Settings(Suite.Settings):
        family: FamilySection | None = None
        """The section of a task set that describes tasks of your own."""

    settings: Settings
    engine_name = "registered"
    selected_by = "family"
    knows_step_limits = False
    task_set: str | None = None  # the file that `register` read it from

    def __init__(self, name: str, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        super().__init__(name, settings, seed)
        self.tasks: dict[str, Task] = {}
        if section := self.settings.family:
            self.name = section.name
            for task, sizes in section.tasks.items():
                layout = Layout(section.entities, sizes.agents, sizes.enemies)
                self.tasks[task] = Task(task, layout, MOST_STEPS, self)

    def find_task(self, name: str) -> Task:
        if found := self.tasks.get(name.strip().lower()):
            return found
        raise InputError(
            f"the {self.name} family has no task '{name}'; add it to family.tasks in the task set"
            + (f", or choose from {', '.join(self.tasks)}" if self.tasks else "")
        )

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        if self.name not in REGISTERED:
            raise InputError(
                f"no environment is registered for {self.name} tasks; call sd_cql.register_env "
                "before sd_cql.train or sd_cql.evaluate, or in a module that SD_CQL_PLUGINS "
                "names, or train untested with test_tasks=none"
            )
        registered, make = REGISTERED[self.name]
        if any(each.layout.family != task.layout.family for each in registered.tasks.values()):
            raise InputError(
                f"the environment is registered for a differently laid out {self.name} family; "
                "register it with the task set that this run has"
            )
        return BatchedEnvironment(task, n_envs, seed, make)

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        check_shapes(tasks)
        return Engine("registered", f"the environment registered for {self.name}", self.make_env)

    def user_code(self) -> list[Any]:
        return [REGISTERED[self.name][1]] if self.name in REGISTERED else []

    def state_from_observations(self, task: Task, obs: NDArray[Any]) -> NDArray[Any] | None:
        """Without a `state` section: each agent's own columns, then one's view of the enemies."""
        if self.settings.family is None or self.settings.family.state:
            return super().state_from_observations(task, obs)
        own = obs[..., task.layout.obs_columns("own")].reshape(*obs.shape[:-2], -1)
        first = obs.any(-1).argmax(-1)[..., None, None]  # an absent agent observes nothing
        enemies = np.take_along_axis(obs[..., task.layout.obs_columns("enemy")], first, -2)
        return np.concatenate([own, enemies[..., 0, :]], -1)

    def check_config(self, config: Config, stored: Mapping[str, Any] | None) -> None:
        if config.offline_data_folder is None and not (config.evaluate or config.online):
            raise InputError(f"no data can be generated for {self.name}; set offline_data_folder")
        family = self.settings.family
        if family and family.entities.roles.centred and not config.scale_observations:
            raise InputError("family.roles.centred needs scale_observations=True; drop one of them")


def register(task_set: str, make: Maker) -> None:
    """Replaces an earlier environment of the family, as when a notebook's cell runs again."""
    name, settings = read_named("task_set", "task_sets", task_set)
    try:
        suite = CustomSuite("custom", settings)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not suite.tasks:
        raise InputError(f"{name} has no 'family' section; give the task set that describes yours")
    suite.task_set = name
    REGISTERED.pop(suite.name, None)
    REGISTERED[suite.name] = suite, make


def registered_task(name: str) -> Task | None:
    load_plugins()
    tasks = {name: task for suite, _ in REGISTERED.values() for name, task in suite.tasks.items()}
    return tasks.get(name.strip().lower())
