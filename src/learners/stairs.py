"""STAIRS-Former (arXiv 2603.11691): Q-learning with cloning, and with tokens hidden at random."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import attacked_enemies, entity_counts
from sd_cql.components.tensors import greedy
from sd_cql.config.settings import StairsSettings
from sd_cql.learners.bc import cloning_loss
from sd_cql.learners.q_learning import QLearner
from sd_cql.modules.agents.stairs import StairsAgent


class StairsLearner(QLearner):
    """L = L_TD + CE(Q_i, dataset action). The two passes that make the target hide no token."""

    agent: StairsAgent
    settings: StairsSettings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        tuned, rate = self.config.tuned, self.settings.token_dropout
        hidden = dropped_tokens(batch, rate, self.generator)
        values = self.agent.values(batch, tuned=tuned, hidden=hidden)
        with torch.no_grad():
            whole_view = self.agent.values(batch, tuned=tuned) if rate else values
            best = greedy(batch.by_row(whole_view), batch.avail_actions)
            target_values = batch.by_row(self.target_agent.values(batch, tuned=tuned))

        choices = batch.actions[batch.steps, :, None]
        taken = self.team_values(batch, batch.by_row(values), choices)[:, 0]
        temporal_difference = self.td_loss(batch, taken, target_values, best)
        cloning, accuracy = cloning_loss(batch, values)
        return {
            "loss": temporal_difference + cloning,
            "td_loss": temporal_difference,
            "bc_loss": cloning,
            "action_accuracy": accuracy,
            "q_taken_mean": batch.step_mean(taken.detach()),
        }


def dropped_tokens(batch: Batch, rate: float, generator: torch.Generator) -> Tensor:
    """Tokens to hide, [agent step, entity]: never the own one, nor the enemy being attacked."""
    layout, actions = batch.layout, batch.at_agent_steps(batch.actions)
    shape = len(actions), sum(entity_counts(layout))
    hidden = torch.rand(shape, generator=generator, device=actions.device) < rate
    hidden[:, 0] = False
    hidden[:, 1 : 1 + layout.n_enemies] &= ~attacked_enemies(layout, actions)
    return hidden
