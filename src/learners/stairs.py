"""STAIRS-Former (arXiv 2603.11691): Q-learning with BC, and with tokens dropped at random."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import attacked_enemies, entity_counts
from sd_cql.components.tensors import greedy
from sd_cql.config.values import Share
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.q_learning import QLearner
from sd_cql.modules.agents.stairs import StairsAgent


class StairsLearner(QLearner):
    """L = L_TD + CE(Q_i, dataset action). The two passes that make the target hide no token."""

    class Settings(QLearner.Settings):
        token_dropout: Share = 0.1
        """The share of other entities' tokens that is hidden in training."""

    agent_class = StairsAgent
    score_kind = "both"
    agent: StairsAgent
    settings: Settings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        rate = self.settings.token_dropout
        dropped = dropped_tokens(batch, rate, self.generator)
        values = self.agent.values(batch, dropped=dropped)
        with torch.no_grad():
            whole_view = self.agent.values(batch) if rate else values
            best = greedy(batch.by_row(whole_view), batch.avail_actions)
            target_values = batch.by_row(self.target_agent.values(batch))

        choices = batch.actions[batch.steps, :, None]
        taken = self.team_values(batch, batch.by_row(values), choices)[:, 0]
        temporal_difference = self.td_loss(batch, taken, target_values, best)
        bc, accuracy = bc_loss(batch, values)
        return {
            "loss": temporal_difference + bc,
            "td_loss": temporal_difference,
            "bc_loss": bc,
            "action_accuracy": accuracy,
            "q_taken_mean": batch.step_mean(taken.detach()),
        }


def dropped_tokens(batch: Batch, rate: float, generator: torch.Generator) -> Tensor:
    """Tokens to hide, [agent step, entity]: never the own one, nor the enemy being attacked."""
    layout, actions = batch.layout, batch.at_agent_steps(batch.actions)
    shape = len(actions), sum(entity_counts(layout))
    dropped = torch.rand(shape, generator=generator, device=actions.device) < rate
    dropped[:, 0] = False
    dropped[:, 1 : 1 + layout.n_targets] &= ~attacked_enemies(layout, actions)
    return dropped
