"""A Gymnasium environment of several agents, as EPyMARL takes it, with a ParallelEnv's methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sd_cql.envs.adapters.spaces import MASK, fault, gymnasium_spaces

ByAgent = dict[int, Any]


class TupleEnv:
    """Its spaces are tuples, with an entry for each agent. Agents are named by their numbers.

    A reward, termination or truncation is one value for the team, or one for each agent. An agent
    that has ended is sent its first action.
    """

    def __init__(self, env: Any, task: str) -> None:
        self.env, self._task = env, task
        spaces = gymnasium_spaces()
        for name in ("action_space", "observation_space"):
            if not isinstance(space := getattr(env, name, None), spaces.Tuple | tuple | list):
                fix = "make it a spaces.Tuple with one space for each agent"
                raise fault(task, f"has a {type(space).__name__} as its {name}", fix)
        self.possible_agents = list(range(len(env.action_space)))
        if len(env.observation_space) != len(env.action_space) or not self.possible_agents:
            cause = (
                f"has {len(env.observation_space)} observation spaces "
                f"and {len(env.action_space)} action spaces"
            )
            raise fault(task, cause, "give each agent one of each")

    def observation_space(self, agent: int) -> Any:
        return self.env.observation_space[agent]

    def action_space(self, agent: int) -> Any:
        return self.env.action_space[agent]

    def reset(self, seed: int | None = None) -> tuple[ByAgent, ByAgent]:
        self.agents = self.possible_agents
        match self.env.reset(seed=seed):
            case (observations, Mapping() as info):
                return self._by_agent("observations", observations), self._infos(info)
        raise fault(self._task, "gives something else from reset()", "return (observations, info)")

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        joint = [actions.get(each, self.action_space(each).start) for each in self.possible_agents]
        match self.env.step(tuple(map(int, joint))):
            case (observations, reward, terminated, truncated, Mapping() as info):
                # The team's reward counts once, so it stands as the first agent's.
                is_shared = np.size(reward) == 1 and not isinstance(reward, Mapping)
                return (
                    self._by_agent("observations", observations),
                    {0: reward} if is_shared else self._by_agent("rewards", reward),
                    self._flags("terminations", terminated),
                    self._flags("truncations", truncated),
                    self._infos(info),
                )
        fix = "return (observations, rewards, terminated, truncated, info)"
        raise fault(self._task, "gives something else from step()", fix)

    def state(self) -> Any:
        """Only a method counts: an attribute `state` is usually for the game's own use."""
        methods = (self._method(name) for name in ("get_state", "state"))
        return next((each() for each in methods if each), None)

    def close(self) -> None:
        self.env.close()

    def _method(self, name: str) -> Any:
        has_it = hasattr(self.env, "has_wrapper_attr") and self.env.has_wrapper_attr(name)
        found = self.env.get_wrapper_attr(name) if has_it else getattr(self.env, name, None)
        return found if callable(found) else None

    def _infos(self, info: Mapping[str, Any]) -> ByAgent:
        masks = info.get(MASK)
        if masks is None and (method := self._method("get_avail_actions")):
            masks = method()
        own = {} if masks is None else self._by_agent("action masks", masks)
        infos = {agent: {MASK: own.get(agent)} for agent in self.possible_agents}
        for key in info.keys() & {"won", "battle_won"}:
            for agent, won in self._flags(f"'{key}' flags", info[key]).items():
                infos[agent][key] = won
        return infos

    def _flags(self, what: str, values: Any) -> ByAgent:
        if np.size(values) == 1 and not isinstance(values, Mapping):
            return dict.fromkeys(self.possible_agents, bool(np.ravel(values)[0]))
        return self._by_agent(what, values)

    def _by_agent(self, what: str, values: Any) -> ByAgent:
        count = len(self.possible_agents)
        if not (isinstance(values, tuple | list) or np.ndim(values)) or len(values) != count:
            cause = f"gives {what} that are not one for each agent"
            raise fault(self._task, cause, f"return a tuple of {count}")
        return dict(enumerate(values))


def is_gymnasium(env: Any) -> bool:
    """PettingZoo's `action_space` is a method, and PyMARL's environments have `get_obs`."""
    space = getattr(env, "action_space", None)
    return space is not None and not callable(space) and not hasattr(env, "get_obs")
