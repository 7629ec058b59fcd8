"""Episodes on a device, ready for a learner."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.entities import Entities, Extras, observation_tokens
from sd_cql.components.layout import Layout
from sd_cql.components.packing import Packing, plan_packing
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import upload


class Transitions(NamedTuple):
    """The steps of a lone agent. Each tensor is [step, ...]."""

    obs: Tensor
    actions: Tensor
    reward: Tensor
    terminated: Tensor
    next_obs: Tensor


@dataclass(frozen=True, eq=False)
class Batch:
    """Some or all episodes of one sample from a dataset, end to end as in `Episodes`.

    Three axes recur:

    - *row*: every stored row, each episode's final one included;
    - *step*: the rows whose action was played;
    - *agent step*: the (row, agent) pairs that a network must compute: living agents, in a
      final row only when the episode was cut short. They are ordered by time.

    Whatever decides a shape stays on the host, so that a GPU is never waited for.
    """

    layout: Layout
    obs: Tensor  # [row, agent, feature]
    state: Tensor  # [row, feature]
    avail_actions: Tensor  # [row, agent, action]
    actions: Tensor  # [row, agent]
    previous_actions: Tensor  # [row, agent]
    reward: Tensor  # [row]; in a window's final row, the return that follows the window
    terminated: Tensor  # [row]
    lengths: NDArray[np.int64]  # [episode], in steps
    active: NDArray[np.bool_]  # [row, agent]: is an agent step
    blank: NDArray[np.bool_]  # [row, agent, entity]: the token is all zero
    total_steps: int  # in the whole sample
    total_decisions: int  # living agents' steps in the whole sample
    advantages: Tensor | None = None  # [row], if the learner has attached them to its buffer
    alive: Tensor | None = None  # [row, agent], if the episodes say; see `living`
    target_return: float | None = None  # agents read what is left of it, not the logged return
    is_scaled: bool = False

    def scaled(self, scaling: Tensor | None) -> "Batch":
        """With observations and states under `Agent.input_scaling`, if they are not yet."""
        if scaling is None or self.is_scaled:
            return self
        obs = scaled_vectors(self.layout, scaling, "obs", self.obs)
        obs *= (self.living | self.obs.any(-1))[..., None]  # the dead go on seeing zeros
        state = scaled_vectors(self.layout, scaling, "state", self.state)
        return replace(self, obs=obs, state=state, is_scaled=True)

    @cached_property
    def living(self) -> Tensor:
        """Which agents are in play, [row, agent]."""
        return self.avail_actions[..., 1:].any(-1) if self.alive is None else self.alive

    def step_mean(self, values: Tensor) -> Tensor:
        """This batch's share of the sample's mean of `values`, [step]."""
        return values.sum() / self.total_steps

    def agent_mean(self, values: Tensor) -> Tensor:
        """This batch's share of the sample's mean of `values`, [agent step], over played steps."""
        return torch.where(self.played, values, 0).sum() / max(self.total_decisions, 1)

    def at_agent_steps(self, values: Tensor, ahead: bool = False) -> Tensor:
        """From [row, agent, ...] to [agent step, ...]; from the next row if `ahead`."""
        return values.flatten(0, 1).index_select(0, self._next_cells if ahead else self.cells)

    def by_row(self, values: Tensor) -> Tensor:
        """From [agent step, ...] to [row, agent, ...], with zeros for dead agents."""
        table = values.new_zeros(self.active.size, *values.shape[1:])
        return table.index_copy(0, self.cells, values).view(*self.active.shape, *values.shape[1:])

    def tokens(self, extras: Extras) -> Entities:
        """What the agents read, [agent step, entity, feature]."""
        n_agents = self.layout.n_agents
        return observation_tokens(
            self.layout,
            extras,
            self.at_agent_steps(self.obs),
            self.at_agent_steps(self.previous_actions),
            self.agents,
            self.returns_to_go[self.cells // n_agents],
        )

    def transitions(self) -> Transitions:
        """For a batch of single steps, whose rows alternate between a step and what followed."""
        now = self.obs[::2, 0], self.actions[::2, 0], self.reward[::2], self.terminated[::2]
        return Transitions(*now, self.obs[1::2, 0])

    def upload(self, array: NDArray[Any]) -> Tensor:
        return upload(array, self.obs.device)

    @cached_property
    def steps(self) -> Tensor:
        """The row of each step."""
        return self.upload(np.flatnonzero(~self._final))

    @cached_property
    def returns_to_go(self) -> Tensor:
        """The undiscounted sum of each row's reward and those after it in its episode, [row].

        Given a `target_return`, it is what the rewards before each row leave of that, as in play.
        """
        sums = self.reward.cumsum(0, dtype=torch.float64)
        if self.target_return is not None:
            before = sums - self.reward
            firsts = self.upload(np.repeat(self.padded_rows[:, 0], self.lengths + 1))
            return (self.target_return - (before - before[firsts])).to(self.reward.dtype)
        finals = self.upload(np.repeat(np.flatnonzero(self._final), self.lengths + 1))
        return (sums[finals] - sums).to(self.reward.dtype) + self.reward

    @property
    def host_cells(self) -> NDArray[np.int64]:
        """Each agent step's place in the flattened [row, agent] table."""
        return self._order[0]

    @cached_property
    def cells(self) -> Tensor:
        return self.upload(self.host_cells)

    @cached_property
    def agents(self) -> Tensor:
        """The number of each agent step's agent."""
        return self.upload(self.host_cells % self.layout.n_agents)

    @cached_property
    def played(self) -> Tensor:
        """Whether each agent step's action was played."""
        return self.upload(~self._final[self.host_cells // self.layout.n_agents])

    @property
    def widths(self) -> NDArray[np.int64]:
        """How many agents take a first, second, ... agent step.

        Agents keep their order from one time to the next, and the shortest-lived come last.
        """
        return self._order[1]

    @cached_property
    def packing(self) -> Packing:
        blank = self.blank.reshape(self.active.size, -1)[self.host_cells]
        return plan_packing(self.layout, blank, self.widths, self.obs.device)

    @cached_property
    def padded_rows(self) -> NDArray[np.int64]:
        """Rows as a table, [episode, time], with -1 after each episode's final row."""
        times = np.arange(self.lengths.max() + 1)
        starts = np.cumsum(self.lengths + 1) - (self.lengths + 1)
        return np.where(times <= self.lengths[:, None], starts[:, None] + times, -1)

    @cached_property
    def _final(self) -> NDArray[np.bool_]:
        final = np.zeros(len(self.active), bool)
        final[np.cumsum(self.lengths + 1) - 1] = True
        return final

    @cached_property
    def _next_cells(self) -> Tensor:
        return self.cells + self.played * self.layout.n_agents

    @cached_property
    def _order(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        rows, n_agents = self.padded_rows, self.layout.n_agents
        active = self.active[rows] & (rows >= 0)[..., None]
        episode, agent, time = np.nonzero(active.transpose(0, 2, 1))
        lives = active.sum(1).ravel()
        age = np.arange(len(time)) - np.repeat(np.cumsum(lives) - lives, lives)
        order = np.lexsort((-np.repeat(lives, lives), age))
        return (rows[episode, time] * n_agents + agent)[order], np.bincount(age, minlength=1)
