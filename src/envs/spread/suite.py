"""The task `spread-N`, played in the mpe2 package."""

from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np

from sd_cql.components.layout import Block, Family
from sd_cql.envs.adapters.from_pettingzoo import ParallelGame
from sd_cql.envs.adapters.pettingzoo_suite import PettingZooSuite
from sd_cql.envs.adapters.spaces import Floats
from sd_cql.envs.base import Task
from sd_cql.envs.behaviour import Behaviour, Script
from sd_cql.envs.spread.scripted import Spreaders, noise_levels
from sd_cql.utils.extras import import_extra
from sd_cql.utils.fingerprints import source_fingerprint

_BODY, _OFFSET = ("velocity_x", "velocity_y", "x", "y"), ("relative_x", "relative_y")


class SpreadGame(ParallelGame):
    def columns(self, observation: Floats) -> Floats:
        """Of its 6N columns, the last 2(N - 1) are messages that are always zero."""
        return observation[: len(observation) // 6 * 4 + 2]

    def get_state(self) -> Floats:
        return _state(self.get_obs())


class SpreadSuite(PettingZooSuite):
    description = "mpe2's simple_spread"
    scale_observations = False
    task_prefix = "spread"
    tasks: ClassVar[Any] = {f"spread-{count}": (count, count) for count in range(1, 21)}
    family = Family(
        name="spread",
        # Landmarks take the enemies' place.
        observation=(Block("own", _BODY), Block("enemy", _OFFSET), Block("ally", _OFFSET)),
        state=(Block("ally", _BODY), Block("enemy", ("x", "y"))),
        fixed_actions=("stay", "west", "east", "south", "north"),
        attacks=False,
        state_holds_actions=False,
    )
    game_class = SpreadGame
    episode_limit = 25

    def parallel_env(self, task: str) -> Any:
        env = _module().parallel_env(N=int(task.partition("-")[2]), max_cycles=self.episode_limit)
        env.unwrapped.screen = None  # 2 MB for each episode, and never drawn on
        return env

    def native_obs_size(self, task: Task) -> int:
        return 6 * task.layout.n_agents

    def state_from_observations(self, task: Task, obs: Floats) -> Floats:
        return _state(obs)

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour:
        _module()
        code = source_fingerprint("envs/spread/*.py", "envs/adapters/*.py")
        return Script(Spreaders, noise_levels, f"{code} in mpe2 {version('mpe2')}")


def _state(obs: Floats) -> Floats:
    """Each agent's velocity and position, then each landmark's position."""
    *leading, n_agents, _ = obs.shape
    landmarks = np.tile(obs[..., 0, 2:4], n_agents) + obs[..., 0, 4 : 4 + 2 * n_agents]
    return np.concatenate([obs[..., :4].reshape(*leading, 4 * n_agents), landmarks], axis=-1)


def _module() -> Any:
    return import_extra("mpe2.simple_spread_v4", "mpe", "a spread task")
