"""The agent of `relational`: a clone of the data's behaviour, and the advantages of its actions."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy
from sd_cql.config.schema import Config
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.agents.pooled import PooledAgent
from sd_cql.modules.layers.action_scorer import ActionScorer, Scores


class RelationalAgent(Agent):
    """Plays the arg max of log pi + w A, and has no hidden state.

    The learner sets w, which is 0 unless the data explores. In play, an attack counts with the
    whole chance of attacking if its target is the likeliest, so that many similar targets do not
    lose to one move.
    """

    class Settings(PooledAgent.Settings):
        pass

    advantage_weight: Tensor  # w

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        sizes = settings.entity_embed_dim, settings.feed_forward_dim
        self.clone = ActionScorer(family, *sizes, focus_fire=settings.focus_fire)
        self.advantages = ActionScorer(family, *sizes, focus_fire=settings.focus_fire)
        self.register_buffer("advantage_weight", torch.zeros(()))

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        return PooledAgent.unused(config)

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        """log pi, as if every action were available."""
        kinds, targets = self.clone(features)
        return Scores(kinds.log_softmax(1), targets.log_softmax(1)).flat(), hidden_state

    def values(self, batch: Batch) -> Tensor:
        scores: Scores = self.clone(batch.tokens(self.extras))
        return scores.log_softmax(batch.at_agent_steps(batch.avail_actions)).flat()

    def act(
        self, features: Entities, hidden_state: Tensor, available: Tensor
    ) -> tuple[Tensor, Tensor]:
        kinds, targets = self.clone(features).log_softmax(available)
        if targets.shape[1]:
            targets = targets - targets.amax(1, keepdim=True)
        scores = Scores(kinds, targets).flat()
        if self.advantage_weight:
            scores = scores + self.advantage_weight * self.advantages(features).flat()
        return greedy(scores, available), hidden_state
