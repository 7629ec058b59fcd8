"""QMIX (Rashid et al., 2018), trained online as PyMARL2 tunes it."""

from typing import Any

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy
from sd_cql.config.schema import Config
from sd_cql.config.settings import QmixSettings
from sd_cql.learners.q_learning import QLearner


class QmixLearner(QLearner):
    """L = L_TD / 2. `step` counts environment steps, and the target's interval episodes."""

    settings: QmixSettings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        self._episodes_since_copy = 0

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values = batch.by_row(self.agent.values(batch, tuned=self.config.tuned))
        with torch.no_grad():
            target_values = batch.by_row(self.target_agent.values(batch, tuned=self.config.tuned))
        taken = self.team_values(batch, values, batch.actions[batch.steps, :, None])[:, 0]
        error = self.td_loss(batch, taken, target_values, greedy(values, batch.avail_actions))
        return {"loss": error / 2, "q_taken_mean": batch.step_mean(taken.detach())}

    def count_played(self, episodes: int, steps: int) -> None:
        """Take note of what was played since the last update."""
        self._episodes_since_copy += episodes
        self.stride = steps

    def after_update(self) -> None:
        if self._episodes_since_copy >= self.settings.target_update_interval:
            self._episodes_since_copy = 0
            self.copy_to_targets()

    def training_state(self) -> dict[str, Any]:
        counts = {"stride": self.stride, "episodes_since_copy": self._episodes_since_copy}
        return super().training_state() | counts

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.stride, self._episodes_since_copy = state["stride"], state["episodes_since_copy"]
