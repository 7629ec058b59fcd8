"""The four rooms' agent: it sees the whole grid, so it keeps no history."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Family
from sd_cql.config.settings import GridSettings
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.ensemble import Ensemble
from sd_cql.modules.layers.pictures import Pictures


class GridAgent(Agent):
    history_size = 0
    extras = Extras()

    def __init__(self, family: Family, settings: GridSettings) -> None:
        super().__init__()
        self._own_pixels = family.observed_features("own")  # the previous action follows them
        self.network = Ensemble(1, len(family.fixed_actions), settings)

    def forward(self, features: Entities, history: Tensor) -> tuple[Tensor, Tensor]:
        pixels = torch.cat([features.own[:, 0, : self._own_pixels], features.enemy[:, 0]], dim=-1)
        return self.scores(Pictures(pixels)), history

    def values(self, batch: Batch, *, tuned: bool) -> Tensor:
        return self.scores(Pictures.of(batch.at_agent_steps(batch.obs), tuned=tuned))

    def scores(self, pictures: Pictures) -> Tensor:
        """[entry, action]"""
        scores: Tensor = self.network(pictures).squeeze(0)
        return scores
