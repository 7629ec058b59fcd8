"""What the controller and the learners need of an agent network."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.distribution import ActionDistribution, ScoreKind
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Layout, TaskSpec
from sd_cql.config import values as config_values
from sd_cql.config.schema import Config
from sd_cql.envs.base import Task
from sd_cql.modules.base import Tunable
from sd_cql.modules.layers.padded import step_by_step
from sd_cql.utils.errors import InputError


class Agent(Tunable, ABC):
    """A network that all agents share. Built from a `Family` and its own settings."""

    class Settings(config_values.Settings):
        """Each needs a default, and is a top-level key in YAML."""

    one_task = False  # is built from a task's `Layout`, not from its `Family`
    hidden_size = 0  # the hidden state starts as this many zeros
    extras = Extras()
    layout: Layout | None = None  # of the only task that it can play; None: any of its family
    target_return: float | None = None  # the first return-to-go in play; None: the task's best
    score_kind: ScoreKind = "logits"  # set by the learner that trains it
    input_scaling: Tensor | None  # from `fit_scaling`; saved with the weights

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("input_scaling", None)

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        """Refuse, before any work is done, a task that it could not play."""

    @abstractmethod
    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        """One step: action scores, [agent, action], and the next hidden state, [agent, size]."""

    def distribution(
        self, features: Entities, hidden_state: Tensor, available: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        """One step of play: the policy over the available actions, and the next hidden state."""
        scores, hidden_state = self(features, hidden_state)
        return ActionDistribution.of(scores, available, self.score_kind), hidden_state

    def values(self, batch: Batch) -> Tensor:
        """`forward` along whole episodes, [agent step, action]. Override it with a faster way."""

        def step(features: Entities, hidden_state: Tensor) -> tuple[list[Tensor], Tensor]:
            values, hidden_state = self(features, hidden_state)
            return [values], hidden_state

        return step_by_step(batch, self.extras, self.hidden_size, step)[0]

    def distributions(self, batch: Batch, best_return: float | None) -> ActionDistribution:
        """`distribution` at each agent step of whole episodes, having seen the logged history.

        As in play, the agent knows nothing of the future. `best_return` is the task's.
        """
        batch = replace(
            batch.scaled(self.input_scaling), target_return=self.asked_return(best_return)
        )
        available = batch.at_agent_steps(batch.avail_actions)
        if type(self).distribution is Agent.distribution:
            return ActionDistribution.of(self.values(batch), available, self.score_kind)
        if not self.hidden_size:
            none = batch.obs.new_zeros(len(available), 0)
            return self.distribution(batch.tokens(self.extras), none, available)[0]
        step = self.distribution
        return ActionDistribution(
            *step_by_step(batch, self.extras, self.hidden_size, step, available)
        )

    def asked_return(self, best_return: float | None) -> float:
        """The return-to-go at the first step of play."""
        return float((best_return or 0) if self.target_return is None else self.target_return)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        """The weights bring their own scaling, or none."""
        stored, device = state_dict.get(f"{prefix}input_scaling"), next(self.parameters()).device
        self.input_scaling = None if stored is None else torch.empty_like(stored, device=device)
        super()._load_from_state_dict(state_dict, prefix, *rest)


def check_id_bits(bits: int, task: TaskSpec) -> None:
    if bits and task.layout.n_agents >= 2**bits:
        raise InputError(
            f"agent_id_bits={bits} numbers at most {2**bits - 1} agents, but {task.name} has "
            f"{task.layout.n_agents}; train with more bits, or with 0 for no id"
        )
