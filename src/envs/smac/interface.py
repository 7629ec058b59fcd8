"""The built-in simulator behind the interface of SMAC's `StarCraft2Env`."""

import math
import secrets
import warnings
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sd_cql.config.schema import Seed
from sd_cql.config.values import convert
from sd_cql.envs.base import Step
from sd_cql.envs.smac.evidence import caveat, evidence_for
from sd_cql.envs.smac.interface_arguments import FIXED, read_arguments
from sd_cql.envs.smac.interface_units import UnitQueries
from sd_cql.envs.smac.simulator.environment import BattleEnvironment
from sd_cql.envs.smac.simulator.unit import Units
from sd_cql.envs.smac.tasks import scenario_of
from sd_cql.utils.errors import InputError

Floats = NDArray[np.float32]

_STATE_NAMES = {"cooldown": "energy/cooldown", "x": "rel_x", "y": "rel_y"}


class StarCraft2Env(UnitQueries):
    """One battle at a time. Its scores are the simulator's, not those of StarCraft II."""

    def __init__(self, map_name: str = "8m", *, seed: int | None = None, **arguments: Any) -> None:
        task, self._options = read_arguments(map_name, arguments)
        super().__init__(scenario_of(task))
        if (evidence := evidence_for(task.name)) and evidence.is_wrong:
            warnings.warn(f"{task.name} is {caveat(task.name)}", stacklevel=2)
        self._seed = convert("seed", seed, Seed | None)
        self._env = BattleEnvironment(task, 1, secrets.randbits(32) if seed is None else self._seed)
        self._layout, self._row = task.layout, scenario_of(task).row
        self._step: Step | None = None
        self._episode_steps, self.max_reward = 0, 0.0
        self.map_name, self.episode_limit = task.name, task.episode_limit
        self.n_agents, self.n_enemies = task.layout.n_agents, task.layout.n_enemies
        self.n_actions, self.n_actions_no_attack, self.n_actions_move = task.layout.n_actions, 6, 4
        self.map_type, self.unit_type_bits = self._row.map_type, self._row.unit_type_bits
        self.shield_bits_ally = int(self._row.a_race == "P")
        self.shield_bits_enemy = int(self._row.b_race == "P")
        self.battles_won = self.battles_game = self.timeouts = self.force_restarts = 0
        vars(self).update(FIXED | vars(self._options))

    def reset(self) -> tuple[list[Floats], Floats]:
        self._step, self._episode_steps = self._env.reset(), 0
        self._show(self._env.units(0), is_first=True)
        self.last_action = np.zeros((self.n_agents, self.n_actions), np.float32)
        enemies, options = self._units[self.n_agents :], self._options
        worth = enemies["max_health"] + enemies["max_shield"] + options.reward_death_value
        # SMACv2 keeps the scale of its first enemies.
        self.max_reward = self.max_reward or float(worth.sum()) + options.reward_win
        return self.get_obs(), self.get_state()

    def step(self, actions: Iterable[Any]) -> tuple[float, bool, dict[str, Any]]:
        if self._shown.done[0]:
            raise InputError("the episode has ended; call reset() first")
        chosen = [int(action) for action in actions]
        self._step, before = self._env.step([chosen]), self._units
        self._show(self._env.units(0), is_first=False)
        self._episode_steps += 1
        self.last_action = np.eye(self.n_actions, dtype=np.float32)[chosen]
        done, won = bool(self._step.done[0]), bool(self._step.won[0])
        alive, count = self._units["health"] > 0, self.n_agents
        fighters = alive & ~self._units["heals"]
        ours, theirs = fighters[:count].any(), fighters[count:].any()
        info: dict[str, Any] = {"battle_won": won}
        info["dead_allies"], info["dead_enemies"] = (
            len(side) - int(side.sum()) for side in (alive[:count], alive[count:])
        )
        if done and ours and theirs:
            self.timeouts += 1
            info |= {"episode_limit": True} if self._options.continuing_episode else {}
        self.battles_game, self.battles_won = self.battles_game + done, self.battles_won + won
        return self._reward(before, won, bool(theirs and not ours)), done, info

    def get_obs(self) -> list[Floats]:
        obs, options = self._shown.obs[0], self._options
        if options.obs_last_action and self.n_agents > 1:
            columns, count = self._layout.obs_columns("ally"), self.n_agents
            allies = obs[:, columns].reshape(count, count - 1, -1)
            actions = np.array([np.delete(self.last_action, each, 0) for each in range(count)])
            allies = np.concatenate([allies, actions * allies[..., :1]], axis=2).reshape(count, -1)
            obs = np.hstack([obs[:, : columns[0]], allies, obs[:, columns[-1] + 1 :]])
        if options.obs_timestep_number:
            obs = np.hstack([obs, np.full((len(obs), 1), self._time, np.float32)])
        return list(obs.copy())

    def get_obs_agent(self, agent_id: int) -> Floats:
        return self.get_obs()[agent_id]

    def get_state(self) -> Floats:
        options, state = self._options, self._shown.state[0]
        if options.obs_instead_of_state:
            return np.concatenate(self.get_obs())
        state = state if options.state_last_action else state[: -self.last_action.size]
        return np.append(state, np.full(int(options.state_timestep_number), self._time, np.float32))

    def get_state_dict(self) -> dict[str, Any]:
        state, layout, options = self._shown.state[0], self._layout, self._options
        return {
            "allies": state[layout.state_columns("ally")].reshape(self.n_agents, -1),
            "enemies": state[layout.state_columns("enemy")].reshape(self.n_enemies, -1),
            **({"last_action": self.last_action} if options.state_last_action else {}),
            **({"timestep": self._time} if options.state_timestep_number else {}),
        }

    def get_avail_actions(self) -> list[list[int]]:
        return list(self._shown.avail_actions[0].astype(int).tolist())

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        return list(self._shown.avail_actions[0, agent_id].astype(int).tolist())

    def get_visibility_matrix(self) -> NDArray[np.bool_]:
        """[agent, ally then enemy]"""
        units, count = self._units, self.n_agents
        gaps = np.hypot(*(units[axis][:count, None] - units[axis] for axis in "xy"))
        alive, is_near = units["health"] > 0, gaps < units["sight"][:count, None]
        np.fill_diagonal(is_near, False)
        return np.asarray(is_near & alive & alive[:count, None])

    def get_obs_move_feats_size(self) -> int:
        return len(self._layout.family.observation[0].features)

    def get_obs_enemy_feats_size(self) -> tuple[int, int]:
        return self.n_enemies, self._layout.family.observed_features("enemy")

    def get_obs_ally_feats_size(self) -> tuple[int, int]:
        added = self._options.obs_last_action * self.n_actions
        return self.n_agents - 1, self._layout.family.observed_features("ally") + added

    def get_obs_own_feats_size(self) -> int:
        return len(self._layout.family.observation[-1].features) + self._options.obs_timestep_number

    def get_obs_size(self) -> int:
        others = map(math.prod, (self.get_obs_enemy_feats_size(), self.get_obs_ally_feats_size()))
        return self.get_obs_move_feats_size() + sum(others) + self.get_obs_own_feats_size()

    def get_state_size(self) -> int:
        options = self._options
        if options.obs_instead_of_state:
            return self.get_obs_size() * self.n_agents
        dropped = (not options.state_last_action) * self.n_agents * self.n_actions
        return self._layout.state_size - dropped + options.state_timestep_number

    def get_ally_num_attributes(self) -> int:
        return self._layout.family.state_features("ally")

    def get_enemy_num_attributes(self) -> int:
        return self._layout.family.state_features("enemy")

    def get_total_actions(self) -> int:
        return self.n_actions

    def get_env_info(self) -> dict[str, Any]:
        bits = [f"type_{bit}" for bit in range(self.unit_type_bits)]
        allies, enemies = (
            [_STATE_NAMES.get(e, e) for e in block.features if not e.startswith("is_")] + bits
            for block in self._layout.family.state
        )
        return {
            **{"state_shape": self.get_state_size(), "obs_shape": self.get_obs_size()},
            **{"n_actions": self.n_actions, "n_agents": self.n_agents},
            "episode_limit": self.episode_limit,
            **{"agent_features": allies, "enemy_features": enemies},
        }

    def get_stats(self) -> dict[str, float]:
        return {
            **{"battles_won": self.battles_won, "battles_game": self.battles_game},
            **{"battles_draw": self.timeouts, "timeouts": self.timeouts, "restarts": 0},
            "win_rate": self.battles_won / max(self.battles_game, 1),
        }

    def seed(self) -> int | None:
        return None if self._seed is None else int(self._seed)

    def close(self) -> None:
        self._env.close()

    def save_replay(self) -> NoReturn:
        raise InputError("the simulator cannot honour save_replay(); only StarCraft II has replays")

    def render(self, mode: str = "human") -> NoReturn:
        raise InputError("the simulator cannot honour render(); draw episodes with sd-cql watch")

    @property
    def _shown(self) -> Step:
        if self._step is None:
            raise InputError("no episode is running; call reset() first")
        return self._step

    @property
    def _time(self) -> float:
        return self._episode_steps / self.episode_limit

    def _reward(self, before: Units, won: bool, lost: bool) -> float:
        options, count = self._options, self.n_agents
        if options.reward_sparse:
            reward = float(won - lost)
        else:
            then, now = (
                (e["health"] > 0) * (e["health"] + e["shield"] + options.reward_death_value)
                for e in (before, self._units)
            )
            dealt, taken = float((then - now)[count:].sum()), float((then - now)[:count].sum())
            reward = max(dealt, 0) if self._row.is_v2 else abs(dealt)
            if not options.reward_only_positive:
                reward = dealt - options.reward_negative_scale * taken
            reward += won * options.reward_win + lost * options.reward_defeat
        return reward * (options.reward_scale_rate / self.max_reward if options.reward_scale else 1)
