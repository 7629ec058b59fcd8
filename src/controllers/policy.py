"""The one controller: an agent network with the memory that it needs to play."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.entities import observation_tokens
from sd_cql.components.episodes import without_absent_targets
from sd_cql.components.layout import Family, Layout, TaskSpec
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import NO_ACTION, upload
from sd_cql.config.schema import TestPolicy
from sd_cql.controllers.arrays import step_of_arrays
from sd_cql.controllers.selection import memory_size, select
from sd_cql.envs.base import Environment, Step
from sd_cql.modules.agents.base import Agent, check_id_bits
from sd_cql.utils.errors import InputError

_TOKENS_AT_ONCE = 8192  # few enough to stay in a CPU's cache


class AgentPolicy:
    """Plays any task of its family, each agent on its own observations alone.

    `best_return` is what an agent that reads the return asks for, where no environment says.

    Attributes:
        probabilities: Of each action at the last `act`, in the shape of its `avail_actions`.
    """

    def __init__(
        self,
        agent: Agent,
        family: Family,
        mode: TestPolicy = "greedy",
        seed: int = 0,
        best_return: float | None = None,
    ) -> None:
        self._agent, self._family, self._mode = agent, family, mode
        self._generator = np.random.default_rng(seed)
        self._best_return = best_return
        self._layout: Layout | None = None
        self.probabilities: NDArray[np.float32] = np.zeros(0, np.float32)

    def reset(self, env: Environment | None = None) -> None:
        """Forget the episodes so far. Without `env`, the next `act` tells the team's size."""
        self._layout = None
        if env is None:
            return
        if not isinstance(getattr(env, "task", None), TaskSpec):
            raise InputError(
                "policy.reset takes only what sd_cql.make_env returns; with any other environment, "
                "call it without an argument, and pass arrays to policy.act"
            )
        self._start(env.task, env.n_envs, env.task.best_return)

    def act(
        self,
        step: Step | ArrayLike,
        avail_actions: ArrayLike | None = None,
        reward: ArrayLike | None = None,
        alive: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Each agent's action, for an environment's step or for plain observations.

        Observations are [agent, feature] or [env, agent, feature], and the other arrays and the
        result have the same leading axes. `reward` is that of the previous step.
        """
        if isinstance(step, Step):
            return self._act(step)
        if reward is None and self._layout is not None and self._agent.extras.return_to_go:
            raise InputError("this policy reads the return so far; pass the last step's reward")
        layout, made, is_single = step_of_arrays(
            self._family, self._agent.layout, step, avail_actions, reward, alive
        )
        if self._layout is None:
            self._start(TaskSpec("this team", layout, 0), len(made.obs), self._best_return)
        actions = self._act(made)
        if is_single:
            actions, self.probabilities = actions[0], self.probabilities[0]
        return actions

    def _start(self, task: TaskSpec, n_envs: int, best_return: float | None) -> None:
        check_task(self._agent, self._family, task)
        self._layout = task.layout
        self._previous_actions = np.full((n_envs, task.layout.n_agents), NO_ACTION)
        self._target_return = self._agent.asked_return(best_return)
        self._returns_to_go = np.full(n_envs, self._target_return, np.float64)
        weight, count = next(self._agent.parameters()), self._previous_actions.size
        self._hidden_state = weight.new_zeros(count, self._agent.hidden_size)
        self._memory = torch.zeros(count, memory_size(self._mode), device=weight.device)

    @torch.no_grad()
    def _act(self, step: Step) -> NDArray[np.int64]:
        """Only living agents are computed. The others play the first action."""
        layout, agent = self._layout, self._agent
        if layout is None:
            raise InputError("the policy is not set up for this step; call policy.reset(env) first")
        if step.obs.shape != (expected := (*self._previous_actions.shape, layout.obs_size)):
            raise InputError(
                f"the observations have shape {step.obs.shape}, but this episode began with "
                f"{expected}; call policy.reset before an episode of another size"
            )
        device = self._hidden_state.device
        self._returns_to_go -= step.reward
        if step.first.any():
            self._returns_to_go[step.first] = self._target_return
            self._previous_actions[step.first] = NO_ACTION
            fresh = upload(np.repeat(step.first, layout.n_agents), device)
            self._hidden_state[fresh] = self._memory[fresh] = 0

        actions = np.zeros_like(self._previous_actions)
        self.probabilities = np.zeros(step.avail_actions.shape, np.float32)
        self.probabilities[..., 0] = 1
        uniform = self._uniform(actions.shape)
        living = np.flatnonzero(step.living & ~step.done[:, None])
        masks = without_absent_targets(layout, step.obs, step.avail_actions)
        at_once = _TOKENS_AT_ONCE * (1 if device.type == "cpu" else 64)
        size = at_once // (layout.n_agents + layout.n_enemies)
        for start in range(0, len(living), size):
            cells = living[start : start + size]
            places = np.divmod(cells, layout.n_agents)
            obs, previous_actions, available, numbers = (
                upload(each[places], device)
                for each in (step.obs, self._previous_actions, masks, uniform)
            )
            index, agents, returns = (
                upload(each, device) for each in (cells, places[1], self._returns_to_go[places[0]])
            )
            scaled = scaled_vectors(layout, agent.input_scaling, "obs", obs)
            features = observation_tokens(
                layout, agent.extras, scaled, previous_actions, agents, returns
            )
            distribution, self._hidden_state[index] = agent.distribution(
                features, self._hidden_state[index], available
            )
            chosen, self._memory[index] = select(
                self._mode, distribution, obs, self._memory[index], numbers
            )
            actions[places] = chosen.cpu().numpy()
            self.probabilities[places] = distribution.log_probabilities.exp().cpu().numpy()
        self._previous_actions = actions.copy()
        return actions

    def _uniform(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if self._mode == "greedy":
            return np.zeros(shape, np.float32)
        return self._generator.random(shape, np.float32)


def check_task(agent: Agent, family: Family, task: TaskSpec) -> None:
    """Refuse a task that this agent, of this family, cannot play."""
    if task.layout.family != family:
        raise InputError(
            f"this policy was trained on {family.name} tasks, but {task.name} is a "
            f"{task.layout.family.name_beside(family)} task; choose a {family.name} one"
        )
    if (own := agent.layout) and own != task.layout:
        raise InputError(
            f"this policy plays only {own.n_agents} agents against {own.n_enemies}, which "
            f"{task.name} is not; choose the task that it was trained on"
        )
    check_id_bits(agent.extras.id_bits, task)
