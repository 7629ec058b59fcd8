"""The agent of `relational`: a clone of the data's behaviour, and the advantages of its actions."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.distribution import ActionDistribution
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy, mask_unavailable
from sd_cql.config.schema import Config
from sd_cql.config.values import Width
from sd_cql.envs.lookup import tasks_of
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.action_scorer import ActionScorer, Scores, can_focus
from sd_cql.modules.layers.places import has_places


class RelationalAgent(Agent):
    """Its policy is the softmax of log pi + w A. It has no hidden state.

    The learner sets w, which is 0 unless the data explores. In greedy play, the likeliest target
    counts with the whole probability of attacking, so that many similar targets do not lose to
    one move. In a deadlock it samples from pi alone, as w A leaves it too sure of itself.

    A Q-learner trains the scores that greedy play ranks, which are not normalised.
    """

    class Settings(Agent.Settings):
        entity_embed_dim: Width = 32
        """The width of an entity's token."""
        feed_forward_dim: Width = 64
        """The width of the feed-forward layers."""
        focus_fire: bool = True
        """Rank targets by what all agents see alike, so that they attack the same one."""
        place_columns: bool = True
        """Choose among places by their other columns and the team's, and not by distance alone."""

    advantage_weight: Tensor  # w

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        sizes = settings.entity_embed_dim, settings.feed_forward_dim
        options = {"focus_fire": settings.focus_fire, "place_columns": settings.place_columns}
        self.clone, self.advantages = (ActionScorer(family, *sizes, **options) for _ in range(2))
        self.register_buffer("advantage_weight", torch.zeros(()))

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        family, unused = tasks_of(config, "train_tasks")[0].layout.family, {}
        if not can_focus(family):
            unused["focus_fire"] = "it is for attacks on enemies that have health"
        if not has_places(family):
            unused["place_columns"] = "it is for tasks in which agents go to places"
        return unused

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        """log pi, as if every action were available."""
        kinds, targets = self.clone(features)
        return Scores(kinds.log_softmax(1), targets.log_softmax(1)).flat(), hidden_state

    def values(self, batch: Batch) -> Tensor:
        return self._scores(batch.tokens(self.extras), batch.at_agent_steps(batch.avail_actions))[0]

    def distribution(
        self, features: Entities, hidden_state: Tensor, available: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        scores, ranks, cloned = self._scores(features, available)
        if self.score_kind != "logits":
            return ActionDistribution.of(scores, available, self.score_kind), hidden_state
        played, cloned = (mask_unavailable(x, available).log_softmax(1) for x in (scores, cloned))
        return ActionDistribution(played, greedy(ranks, available), cloned), hidden_state

    def _scores(self, features: Entities, available: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Its logits or values, what greedy play ranks, and log pi: each [agent, action]."""
        scores: Scores = self.clone(features)
        kinds, targets = log_policy = scores.log_softmax(available)
        if targets.shape[1]:
            targets = targets - targets.amax(1, keepdim=True)
        weight, cloned = self.advantage_weight, log_policy.flat()
        added = weight * self.advantages(features).flat() if weight else 0
        is_logits = self.score_kind == "logits"
        ranks = Scores(kinds if is_logits else scores.kinds, targets).flat() + added
        return cloned + added if is_logits else ranks, ranks, cloned
