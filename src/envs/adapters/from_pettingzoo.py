"""A PettingZoo ParallelEnv behind PyMARL's methods."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Block, Family, Layout, TaskSpec
from sd_cql.envs.adapters.spaces import (
    MASK,
    Floats,
    check_discrete,
    fault,
    flattened,
    gymnasium_spaces,
    without_mask,
)


class ParallelGame:
    """An agent that has ended or is not in `env.agents` sees zeros, and has only the first action.

    The team's reward is the sum of the agents', or its mean over all possible agents. The divisor
    never changes, so an agent's leaving does not raise the worth of the others' rewards.
    """

    def __init__(
        self,
        env: Any,
        task: TaskSpec,
        seed: int,
        team_reward: Literal["sum", "mean"] = "mean",
        *,
        is_flat: bool = False,
    ) -> None:
        """If `is_flat`, the task has the layout that `flat_layout` gives."""
        self.env, self._task, self._is_flat = env, task, is_flat
        self._seed: int | None = seed
        self._names, self._spaces = list(env.possible_agents), _action_spaces(env, task.name)
        self._divisor = len(self._names) if team_reward == "mean" else 1
        layout, most = task.layout, max(space.n for space in self._spaces)
        if (len(self._names), most) != (layout.n_agents, layout.n_actions):
            raise fault(
                task.name,
                f"has {len(self._names)} agents and {most} actions, "
                f"not {layout.n_agents} and {layout.n_actions}",
                "correct it, or the family's layout",
            )

    def reset(self) -> None:
        returned, self._seed = self.env.reset(seed=self._seed), None
        match returned:
            case (Mapping() as observations, Mapping() as infos):
                self._playing = set(self.env.agents)
                self._see(self._playing, observations, infos)
            case _:
                raise self._misshapen("reset()", "(observations, infos)")

    def step(self, actions: NDArray[np.int64]) -> tuple[float, bool, dict[str, Any]]:
        acting = {
            name: int(action + space.start)
            for name, space, action in zip(self._names, self._spaces, actions, strict=True)
            if name in self._playing
        }
        returned = self.env.step(acting)
        if not (
            isinstance(returned, tuple | list)
            and [isinstance(each, Mapping) for each in returned] == [True] * 5
        ):
            parts = "(observations, rewards, terminations, truncations, infos)"
            raise self._misshapen("step()", parts)
        observations, rewards, terminations, truncations, infos = returned
        # Some environments never take an agent that has ended off their list.
        self._playing = {
            name
            for name in self.env.agents
            if not (terminations.get(name) or truncations.get(name))
            and (name in acting or name in observations)
        }
        # Those that a time limit stopped keep their last observation and mask, to bootstrap from.
        cut = {name for name in acting if truncations.get(name) and not terminations.get(name)}
        last = (cut or acting.keys()) & observations.keys()
        self._see(self._playing or last, observations, infos)
        done = not self._playing
        reward = sum(self._reward(rewards.get(name, 0)) for name in self._names) / self._divisor
        return reward, done, {"episode_limit": bool(cut)} | self._outcome(infos, done)

    def get_obs(self) -> Floats:
        return self._obs

    def get_avail_actions(self) -> NDArray[np.bool_]:
        return self._available

    def get_alive(self) -> NDArray[np.bool_]:
        return self._alive

    def get_state(self) -> Floats | None:
        """The environment's own, if it has one. A flat layout's starts with all observations."""
        state = _state(self.env)
        if self._is_flat:
            return self._obs.ravel() if state is None else np.append(self._obs, state)
        return state

    def close(self) -> None:
        self.env.close()

    def columns(self, observation: Floats) -> Floats:
        """One agent's flattened observation, in the order of the layout."""
        return observation

    def _reward(self, value: Any) -> float:
        try:
            return float(np.asarray(value, np.float64).item())
        except (TypeError, ValueError):
            cause = f"gives {value!r} as an agent's reward"
            raise fault(self._task.name, cause, "give one number") from None

    def _outcome(self, infos: Mapping[Any, Any], done: bool) -> dict[str, bool]:
        """Whether the team won, if the environment says."""
        wins = {
            bool(info[key])
            for info in (infos, *infos.values())
            for key in ("won", "battle_won")
            if isinstance(info, Mapping) and key in info
        }
        if done and len(wins) > 1:
            cause = "says that some agents won and that others did not"
            raise fault(self._task.name, cause, "give every agent the team's result as 'won'")
        return {"won": all(wins)} if wins else {}

    def _see(self, present: set[Any], observations: Any, infos: Mapping[Any, Any]) -> None:
        layout = self._task.layout
        self._obs = np.zeros((layout.n_agents, layout.obs_size), np.float32)
        self._available = np.zeros((layout.n_agents, layout.n_actions), np.bool_)
        self._alive = np.array([name in present for name in self._names])
        for agent, (name, space) in enumerate(zip(self._names, self._spaces, strict=True)):
            if name not in present:
                self._available[agent, 0] = True
                continue
            seen = observations.get(name)
            self._obs[agent] = self._row(agent, seen)
            sources = (each for each in (seen, infos.get(name)) if isinstance(each, Mapping))
            mask = next((each[MASK] for each in sources if each.get(MASK) is not None), None)
            if mask is not None and (
                np.shape(mask) != (space.n,) or not np.isin(mask, (0, 1)).all()
            ):
                cause = f"gives agent {name} the {MASK} {np.ravel(mask)[:20].tolist()}"
                fix = f"give 1 or 0 for each of its {space.n} actions, with 1 for an available one"
                raise fault(self._task.name, cause, fix)
            self._available[agent, : space.n] = True if mask is None else mask

    def _row(self, agent: int, observation: Any) -> Floats:
        layout, name = self._task.layout, self._names[agent]
        space = self.env.observation_space(name)
        if (row := flattened(space, observation)) is None:
            cause = (
                f"gives agent {name} an observation that does not fit its {type(space).__name__}"
            )
            raise fault(self._task.name, f"{cause} space", "correct the observation or the space")
        row = self.columns(row)
        if self._is_flat:
            padding = np.zeros(max(layout.obs_size - layout.n_agents - len(row), 0))
            row = np.concatenate([row, padding, np.arange(layout.n_agents) == agent])
        if len(row) != layout.obs_size:
            cause = (
                f"gives agent {name} an observation of {len(row)} columns, not {layout.obs_size}"
            )
            raise fault(self._task.name, cause, "correct it, or the family's layout")
        return row

    def _misshapen(self, method: str, parts: str) -> Exception:
        cause = f"gives something else from {method}"
        return fault(self._task.name, cause, f"return {parts}, each a dictionary by agent")


def flat_layout(env: Any, name: str) -> Layout:
    """For an environment with no description: its padded observations, then a one-hot id.

    The state is those of all agents, followed by any `state()` as that of one enemy.
    """
    n_actions = max(space.n for space in _action_spaces(env, name))
    env.reset(seed=0)
    spaces, agents, state = gymnasium_spaces(), env.possible_agents, _state(env)
    viewed = [without_mask(env.observation_space(each)) for each in agents]
    if not all(each.is_np_flattenable for each in viewed):
        cause = "has observations whose size varies"
        raise fault(name, cause, "give each agent a space of fixed size, such as a Box")
    width = max(map(spaces.flatdim, viewed))
    own = (*_numbered("column_", width), *_numbered("agent_id_", len(agents)))
    blocks = [Block("ally", own)]
    blocks += [] if state is None else [Block("enemy", _numbered("state_", len(state)))]
    actions = _numbered("action_", int(n_actions))
    family = Family(name, (Block("own", own),), tuple(blocks), actions, False, False)
    return Layout(family, len(agents), len(blocks) - 1)


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))


def _action_spaces(env: Any, name: str) -> list[Any]:
    if hasattr(env, "agent_iter"):
        raise fault(name, "is an AEC one", "return its parallel_env()")
    spaces = [env.action_space(agent) for agent in env.possible_agents]
    for space in spaces:
        check_discrete(space, name)
    return spaces


def _state(env: Any) -> Floats | None:
    if not callable(getattr(env, "state", None)):
        return None
    try:
        state = env.state()
    except (NotImplementedError, AttributeError) as error:
        if getattr(error, "name", "metadata") != "metadata":  # PettingZoo's own refusal reads it
            raise
        return None
    return None if state is None else np.asarray(state, np.float32).ravel()
