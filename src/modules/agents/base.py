"""What the controller and the learners need of an agent network."""

from abc import ABC, abstractmethod

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Layout
from sd_cql.components.tensors import greedy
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

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        """Refuse, before any work is done, a task that it could not play."""

    @abstractmethod
    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        """One step: action scores, [agent, action], and the next hidden state, [agent, size]."""

    def act(
        self, features: Entities, hidden_state: Tensor, available: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One step of play: an available action for each agent, and the next hidden state."""
        scores, hidden_state = self(features, hidden_state)
        return greedy(scores, available), hidden_state

    def values(self, batch: Batch) -> Tensor:
        """`forward` along whole episodes, [agent step, action]. Override it with a faster way."""

        def step(features: Entities, hidden_state: Tensor) -> tuple[list[Tensor], Tensor]:
            values, hidden_state = self(features, hidden_state)
            return [values], hidden_state

        return step_by_step(batch, self.extras, self.hidden_size, step)[0]

    def choices(self, batch: Batch) -> Tensor:
        """What `act` would play at each agent step, having seen the logged history."""
        available = batch.at_agent_steps(batch.avail_actions)
        if type(self).act is Agent.act:
            return greedy(self.values(batch), available)

        def step(features: Entities, hidden: Tensor, mask: Tensor) -> tuple[list[Tensor], Tensor]:
            actions, hidden = self.act(features, hidden, mask)
            return [actions], hidden

        if not self.hidden_size:
            none = batch.obs.new_zeros(len(available), 0)
            return self.act(batch.tokens(self.extras), none, available)[0]
        return step_by_step(batch, self.extras, self.hidden_size, step, available)[0]


def check_id_bits(bits: int, task: Task) -> None:
    if bits and task.layout.n_agents >= 2**bits:
        raise InputError(
            f"agent_id_bits={bits} numbers at most {2**bits - 1} agents, but {task.name} has "
            f"{task.layout.n_agents}; train with more bits, or with 0 for no id"
        )
