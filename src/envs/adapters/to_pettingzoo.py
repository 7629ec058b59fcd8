"""Any task as a PettingZoo ParallelEnv."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from sd_cql.envs.base import Environment, Step, Task
from sd_cql.utils.errors import InputError

ByAgent = dict[str, Any]
_LARGEST = 1e30  # finite, so that a space can be sampled


class TaskEnv(ParallelEnv):  # type: ignore[misc]
    """Each agent gets the team's reward, and stays to the end: once dead, with one action.

    PettingZoo's tools ignore masks. So an unavailable action is played as the first available one,
    and the agent's info has a true `illegal_action`.
    """

    render_mode = None

    def __init__(self, task: Task, make: Callable[[int], Environment]) -> None:
        layout, self._task, self._make = task.layout, task, make
        self._env: Environment | None = None
        self.metadata = {"name": task.name, "render_modes": [], "is_parallelizable": True}
        self.possible_agents = [f"agent_{number}" for number in range(layout.n_agents)]
        self.agents: list[str] = []
        self.state_space = _box(layout.state_size)
        self.action_spaces: ByAgent = {
            e: spaces.Discrete(layout.n_actions) for e in self.possible_agents
        }
        self.observation_spaces = {
            each: spaces.Dict(
                observation=_box(layout.obs_size),
                action_mask=spaces.Box(0, 1, (layout.n_actions,), np.int8),
            )
            for each in self.possible_agents
        }

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None or self._env is None:
            self.close()
            self._env = self._make(secrets.randbits(32) if seed is None else int(seed))
        self._step, self._steps, self.agents = self._env.reset(), 0, list(self.possible_agents)
        return _observations(self.agents, self._step), {each: {} for each in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not (self._env and (agents := self.agents)):
            raise InputError("no episode is running; call reset() first")
        masks, chosen, infos = self._step.avail_actions[0], [], {}
        for agent, mask in zip(agents, masks, strict=True):
            action: Any = actions.get(agent, None if mask[1:].any() else 0)
            if action not in range(len(mask)):
                raise InputError(f"{agent} has the action {action}; give 0 to {len(mask) - 1}")
            chosen.append(int(action) if mask[int(action)] else int(mask.argmax()))
            infos[agent] = {"illegal_action": not mask[int(action)]}
        self._step = step = self._env.step([chosen])
        self._steps += 1
        done, won = bool(step.done[0]), bool(step.won[0])
        if step.truncated is not None:
            is_cut = done and bool(step.truncated[0])
        else:
            is_cut = done and not won and self._steps >= self._task.episode_limit
            is_cut = is_cut and not self._task.suite.is_defeat(self._task, step.state[0])
        for info in infos.values() if self._env.has_wins else ():
            info["won"] = won
        self.agents = [] if done else agents
        shared = float(step.reward[0]), done and not is_cut, is_cut
        return _observations(agents, step), *(dict.fromkeys(agents, e) for e in shared), infos

    def state(self) -> NDArray[np.float32]:
        return np.array(self._step.state[0])

    def close(self) -> None:
        env, self._env, self.agents = self._env, None, []
        if env:
            env.close()


def _box(size: int) -> Any:
    return spaces.Box(-_LARGEST, _LARGEST, (size,), np.float32)


def _observations(agents: list[str], step: Step) -> ByAgent:
    return {
        agent: {"observation": obs.copy(), "action_mask": mask.astype(np.int8)}
        for agent, obs, mask in zip(agents, step.obs[0], step.avail_actions[0], strict=True)
    }
