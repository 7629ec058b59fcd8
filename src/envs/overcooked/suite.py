"""Overcooked as a suite. A task is one kitchen."""

from collections.abc import Sequence

from sd_cql.envs.base import Engine, Environment, Recordings, Task
from sd_cql.envs.overcooked.tasks import EPISODE_LIMIT, LAYOUT, TASKS
from sd_cql.envs.suite import Suite
from sd_cql.utils.text import choose

_CREDIT = "people, from Carroll et al. (2019), read from the overcooked-ai package"


class OvercookedSuite(Suite):
    """Its methods import what they need, since scipy is slow to import."""

    description = "overcooked-ai's Overcooked, where a soup earns 1"
    task_prefix = "overcooked"
    qualities = ("human",)
    scale_observations = False
    truncates_at_limit = True

    def find_task(self, name: str) -> Task:
        return Task(choose("Overcooked task", name.strip(), TASKS), LAYOUT, EPISODE_LIMIT, self)

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        from sd_cql.envs.overcooked.environment import OvercookedEnvironment

        return OvercookedEnvironment(task, n_envs)

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        from sd_cql.envs.overcooked.package import recordings_folder

        recordings_folder()  # a missing package is refused before any training
        return self.builtin_engine()

    def native_obs_size(self, task: Task) -> None:
        return None

    def recordings(self, task: Task) -> Recordings:
        from sd_cql.envs.overcooked.package import recordings_folder
        from sd_cql.envs.overcooked.recordings import read_games

        return Recordings(read_games(recordings_folder(), TASKS[task.name].logged_as), _CREDIT)
