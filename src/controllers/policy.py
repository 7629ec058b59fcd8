"""The one controller: an agent network with the memory that it needs to play."""

import numpy as np
import torch
from numpy.typing import NDArray

from sd_cql.components.entities import observation_tokens
from sd_cql.components.layout import Family, Layout
from sd_cql.components.tensors import NO_ACTION, upload
from sd_cql.envs.base import Environment, Step
from sd_cql.modules.agents.base import Agent, check_id_bits
from sd_cql.utils.errors import InputError

_TOKENS_AT_ONCE = 8192  # few enough to stay in a CPU's cache


class GreedyPolicy:
    """Plays any task of its family greedily, each agent on its own hidden state alone."""

    def __init__(self, agent: Agent, family: Family) -> None:
        self._agent = agent
        self._family = family
        self._layout: Layout | None = None

    def reset(self, env: Environment) -> None:
        """Forget all hidden state and get ready for this environment."""
        task = env.task
        if task.layout.family != self._family:
            raise InputError(
                f"this policy was trained on {self._family.name} tasks, but {task.name} is a "
                f"{task.layout.family.name_beside(self._family)} task; "
                f"choose a {self._family.name} one"
            )
        if (own := self._agent.layout) and own != task.layout:
            raise InputError(
                f"this policy plays only {own.n_agents} agents against {own.n_enemies}, which "
                f"{task.name} is not; choose the task that it was trained on"
            )
        check_id_bits(self._agent.extras.id_bits, task)
        self._layout = task.layout
        self._previous_actions = np.full((env.n_envs, task.layout.n_agents), NO_ACTION)
        target = self._agent.target_return
        self._target_return = (task.best_return or 0) if target is None else target
        self._returns_to_go = np.full(env.n_envs, self._target_return, np.float64)
        weight = next(self._agent.parameters())
        self._hidden_state = weight.new_zeros(self._previous_actions.size, self._agent.hidden_size)

    @torch.no_grad()
    def act(self, step: Step) -> NDArray[np.int64]:
        """Each agent's best available action, [env, agent]. Only living agents are computed."""
        layout = self._layout
        if layout is None or step.obs.shape != (*self._previous_actions.shape, layout.obs_size):
            raise InputError("the policy is not set up for this step; call policy.reset(env) first")
        device = self._hidden_state.device
        self._returns_to_go -= step.reward
        if step.first.any():
            self._returns_to_go[step.first] = self._target_return
            self._previous_actions[step.first] = NO_ACTION
            self._hidden_state[upload(np.repeat(step.first, layout.n_agents), device)] = 0

        actions = np.zeros_like(self._previous_actions)
        living = np.flatnonzero(step.avail_actions[..., 1:].any(-1) & ~step.done[:, None])
        at_once = _TOKENS_AT_ONCE * (1 if device.type == "cpu" else 64)
        size = at_once // (layout.n_agents + layout.n_enemies)
        for start in range(0, len(living), size):
            cells = living[start : start + size]
            places = np.divmod(cells, layout.n_agents)
            obs, previous_actions, available = (
                upload(each[places], device)
                for each in (step.obs, self._previous_actions, step.avail_actions)
            )
            index, agents, returns = (
                upload(each, device) for each in (cells, places[1], self._returns_to_go[places[0]])
            )
            features = observation_tokens(
                layout, self._agent.extras, obs, previous_actions, agents, returns
            )
            best, self._hidden_state[index] = self._agent.act(
                features, self._hidden_state[index], available
            )
            actions[places] = best.cpu().numpy()
        self._previous_actions = actions.copy()
        return actions
