"""QMIX (Rashid et al., 2018), trained online as PyMARL2 tunes it."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.tensors import greedy
from sd_cql.config.values import Count, Share
from sd_cql.learners.q_learning import QLearner


class QmixLearner(QLearner):
    """L = L_TD / 2."""

    class Settings(QLearner.Settings):
        td_lambda: Share = 0.6
        target_update_interval: Count = 200

    runner = "online"
    takes_budget = False

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values = batch.by_row(self.agent.values(batch))
        with torch.no_grad():
            target_values = batch.by_row(self.target_agent.values(batch))
        taken = self.team_values(batch, values, batch.actions[batch.steps, :, None])[:, 0]
        error = self.td_loss(batch, taken, target_values, greedy(values, batch.avail_actions))
        return {"loss": error / 2, "q_taken_mean": batch.step_mean(taken.detach())}
