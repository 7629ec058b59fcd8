"""A PettingZoo ParallelEnv behind PyMARL's methods."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Block, Family, Layout, TaskSpec
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra

Floats = NDArray[np.float32]
_MASK = "action_mask"
_ID = "agent_id_"  # starts the names of the columns that `flat_layout` adds


class ParallelGame:
    """An agent that is not in `env.agents` sees zeros, and has only the first action.

    The team's reward is the mean of those that a step gives out.
    """

    def __init__(self, env: Any, task: TaskSpec, seed: int) -> None:
        self.env, self._task, self._seed = env, task, seed
        self._names, self._spaces = list(env.possible_agents), _action_spaces(env, task.name)
        layout, most = task.layout, max(space.n for space in self._spaces)
        if (len(self._names), most) != (layout.n_agents, layout.n_actions):
            raise InputError(
                f"the environment of {task.name} has {len(self._names)} agents and {most} actions, "
                f"not {layout.n_agents} and {layout.n_actions}; correct it, or the family's layout"
            )
        self._is_flat = f"{_ID}0" in layout.family.observed_names("own")
        self._has_reset = False

    def reset(self) -> None:
        self._see(*self.env.reset(seed=None if self._has_reset else self._seed))
        self._has_reset = True

    def step(self, actions: NDArray[np.int64]) -> tuple[float, bool, dict[str, Any]]:
        acting = {
            name: int(action + space.start)
            for name, space, action in zip(self._names, self._spaces, actions, strict=True)
            if name in self.env.agents
        }
        observations, rewards, terminations, truncations, infos = self.env.step(acting)
        self._see(observations, infos)
        shared = [each for each in infos.values() if isinstance(each, Mapping)]
        wins = [each[key] for each in shared for key in ("won", "battle_won") if key in each]
        is_cut = any(truncations.get(name) and not terminations.get(name) for name in acting)
        info = {"episode_limit": is_cut} | ({"won": any(wins)} if wins else {})
        return float(np.mean([*rewards.values()] or [0])), not self.env.agents, info

    def get_obs(self) -> Floats:
        return self._obs

    def get_avail_actions(self) -> NDArray[np.bool_]:
        return self._available

    def get_state(self) -> Floats:
        """The environment's own, or else each agent's own columns."""
        layout = self._task.layout
        own, state = self._obs[:, layout.obs_columns("own")].ravel(), _state(self.env)
        if state is None and len(own) != layout.state_size:
            raise InputError(
                f"the environment of {self._task.name} has no state(); add one, or make the "
                "family's state one 'ally' block of the observation's own columns"
            )
        return own if state is None else np.append(own, state) if self._is_flat else state

    def close(self) -> None:
        self.env.close()

    def columns(self, observation: Floats) -> Floats:
        """One agent's flattened observation, in the order of the layout."""
        return observation

    def _see(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        """At the end, an agent keeps its last observation and mask, to bootstrap from."""
        layout, present = self._task.layout, self.env.agents or observations
        self._obs = np.zeros((layout.n_agents, layout.obs_size), np.float32)
        self._available = np.zeros((layout.n_agents, layout.n_actions), np.bool_)
        for agent, (name, space) in enumerate(zip(self._names, self._spaces, strict=True)):
            if name not in present:
                self._available[agent, 0] = True
                continue
            seen = observations[name]
            row = self.columns(_flattened(self.env.observation_space(name), seen))
            mask = (infos.get(name) or {}).get(_MASK, np.ones(space.n))
            mask = seen.get(_MASK, mask) if isinstance(seen, Mapping) else mask
            if self._is_flat:
                padding = np.zeros(max(layout.obs_size - layout.n_agents - len(row), 0))
                row = np.concatenate([row, padding, np.arange(layout.n_agents) == agent])
            if (len(row), np.shape(mask)) != (layout.obs_size, (space.n,)):
                raise InputError(
                    f"the environment of {self._task.name} gives {name} {len(row)} columns and a "
                    f"mask of {np.size(mask)}, not {layout.obs_size} and {space.n}; correct it, or "
                    "the family's layout"
                )
            self._obs[agent], self._available[agent, : space.n] = row, mask


def flat_layout(env: Any, name: str) -> Layout:
    """For an environment with no description: its padded observations, then a one-hot id.

    The state is those of all agents, followed by any `state()` as that of one enemy.
    """
    n_actions = max(space.n for space in _action_spaces(env, name))
    env.reset(seed=0)
    spaces, agents, state = _gymnasium_spaces(), env.possible_agents, _state(env)
    width = max(spaces.flatdim(_viewed(env.observation_space(each))) for each in agents)
    own = (*_numbered("column_", width), *_numbered(_ID, len(agents)))
    blocks = [Block("ally", own)]
    blocks += [] if state is None else [Block("enemy", _numbered("state_", len(state)))]
    actions = _numbered("action_", int(n_actions))
    family = Family(name, (Block("own", own),), tuple(blocks), actions, False, False)
    return Layout(family, len(agents), len(blocks) - 1)


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))


@cache
def _gymnasium_spaces() -> Any:
    return import_extra("gymnasium.spaces", "pettingzoo", "a PettingZoo environment")


def _action_spaces(env: Any, name: str) -> list[Any]:
    if hasattr(env, "agent_iter"):
        raise InputError(f"the environment of {name} is an AEC one; return its parallel_env()")
    spaces = [env.action_space(agent) for agent in env.possible_agents]
    for space in spaces:
        if not isinstance(space, _gymnasium_spaces().Discrete):
            raise InputError(
                f"the environment of {name} has {type(space).__name__} actions, and continuous or "
                "compound ones are not supported; give each agent one Discrete action space"
            )
    return spaces


def _viewed(space: Any) -> Any:
    """An observation space without its mask."""
    spaces = _gymnasium_spaces()
    if not isinstance(space, spaces.Dict) or _MASK not in space.spaces:
        return space
    return spaces.Dict([(key, each) for key, each in space.spaces.items() if key != _MASK])


def _flattened(space: Any, observation: Any) -> Floats:
    spaces = _gymnasium_spaces()
    flat = (
        observation
        if isinstance(space, spaces.Box)
        else spaces.flatten(_viewed(space), observation)
    )
    return np.asarray(flat, np.float32).ravel()


def _state(env: Any) -> Floats | None:
    try:
        return np.asarray(env.state(), np.float32).ravel()
    except (NotImplementedError, AttributeError) as error:
        if getattr(error, "name", "metadata") != "metadata":  # PettingZoo's own refusal reads it
            raise
        return None
