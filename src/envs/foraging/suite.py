"""The task `lbf-SIDE-PLAYERS-FOODS`, played in the lbforaging package."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from sd_cql.envs.adapters.batched import BatchedEnvironment
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.behaviour import Behaviour, Script
from sd_cql.envs.foraging.game import ForagingGame, environment_class
from sd_cql.envs.foraging.scripted import Foragers, noise_levels
from sd_cql.envs.foraging.tasks import EPISODE_LIMIT, read_name
from sd_cql.envs.suite import Suite
from sd_cql.utils.fingerprints import source_fingerprint
from sd_cql.utils.text import spelling

if TYPE_CHECKING:
    from sd_cql.envs.scene import Scene


class ForagingSuite(Suite):
    description = "lbforaging's Level-Based Foraging"
    scale_observations = False
    task_prefix = "lbf"
    team_reward = "sum"
    truncates_at_limit = True

    def find_task(self, name: str) -> Task:
        return Task(*read_name(spelling(name.strip())), EPISODE_LIMIT, self, best_return=1)

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        env = BatchedEnvironment(task, n_envs, seed, lambda _, own: ForagingGame(task, own))
        env.has_wins = True
        return env

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        environment_class()  # a missing package is refused before any training
        return self.builtin_engine()

    def native_obs_size(self, task: Task) -> None:
        return None

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour:
        environment_class()
        code = source_fingerprint("envs/foraging/*.py", "envs/adapters/batched.py")
        return Script(Foragers, noise_levels, f"{code} in lbforaging {version('lbforaging')}")

    def scene_class(self) -> "type[Scene]":
        from sd_cql.envs.foraging.scene import ForagingScene

        return ForagingScene
