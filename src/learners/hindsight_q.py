"""Double Q-learning on logged steps that the suite gives other goals, as in hindsight replay."""

import copy
from typing import Annotated

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family
from sd_cql.components.tensors import pick
from sd_cql.config.schema import Config
from sd_cql.config.values import Positive, Range, Share, Weight
from sd_cql.datasets.buffers.offline import OfflineBuffer, StepBuffer
from sd_cql.learners.base import Learner
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.agents.grid import GridAgent


class HindsightLearner(Learner):
    """L = (Q(s, a) - y)^2 + alpha (T logsumexp(Q(s, .) / T) - Q(s, a)).

    y bootstraps from a value held to 0..1, as a goal earns 1 once. alpha is `cql_weight`, and T is
    `cql_temperature`. Each distinct step is sampled as often, however long the data lingers on it.
    """

    class Settings(Learner.Settings):
        gamma: Share = 0.85
        """The discount."""
        target_update_rate: Annotated[float, Range(0, 1, open_below=True)] = 0.05
        """How far the target networks move at each update."""
        cql_weight: Weight = 0.01
        """The weight of the conservative term."""
        cql_temperature: Positive = 1
        """The temperature of the conservative term's log-sum-exp."""

    agent_class = GridAgent
    score_kind = "values"
    single_steps = relabels = True
    takes_budget = False
    agent: GridAgent
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        self.target_agent = copy.deepcopy(self.agent).requires_grad_(False)

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        unused = {"normalise_rewards": "it replaces the logged rewards"}
        is_conservative = config.settings_of(cls.Settings).cql_weight
        return unused | ({} if is_conservative else {"cql_temperature": "cql_weight is 0"})

    def build_buffer(self, episodes: Episodes) -> OfflineBuffer:
        return StepBuffer(episodes, self.generator.device, distinct=True)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        agent, settings = self.agent, self.settings
        steps = self.config.suite.relabel(batch.transitions(), self.generator)
        with torch.no_grad():
            later = agent.images(steps.next_obs)
            future = pick(self.target_agent.scores(later), agent.scores(later).argmax(-1))
            targets = steps.reward + settings.gamma * future.clamp(0, 1) * ~steps.terminated
        values, temperature = agent.scores(agent.images(steps.obs)), settings.cql_temperature
        taken = pick(values, steps.actions)
        error = batch.step_mean((taken - targets).square())
        conservative = batch.step_mean(temperature * (values / temperature).logsumexp(-1) - taken)
        return {
            "loss": error + settings.cql_weight * conservative,
            "td_loss": error,
            "cql_loss": conservative,
            "q_taken_mean": batch.step_mean(taken.detach()),
        }

    @torch.no_grad()
    def after_update(self) -> None:
        pairs = zip(self.target_agent.parameters(), self.agent.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, self.settings.target_update_rate)

    def start_from(self, agent: Agent) -> None:
        super().start_from(agent)
        self.target_agent.load_state_dict(agent.state_dict())
