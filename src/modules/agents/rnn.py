"""PyMARL's recurrent agent. It reads a flat observation, so it plays one task only."""

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Layout
from sd_cql.config.settings import RnnAgentSettings
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.kernels.gru import unroll_gru


class RnnAgent(Agent):
    """Linear, ReLU, GRU, linear, on the observation, the previous action and a one-hot id."""

    def __init__(self, layout: Layout, settings: RnnAgentSettings) -> None:
        super().__init__()
        self.layout = layout
        self.history_size = width = settings.rnn_hidden_dim
        self.extras = Extras(one_hot_id=True)
        # Tokens hold the previous action one-hot, and one more flag for "any attack".
        inputs = layout.obs_size + layout.n_actions + layout.family.attacks + layout.n_agents
        self.embedding = nn.Linear(inputs, width)
        self.cell = nn.GRUCell(width, width)
        self.head = nn.Linear(width, layout.n_actions)

    def forward(self, features: Entities, history: Tensor) -> tuple[Tensor, Tensor]:
        history = self.cell(self._embed(features), history)
        return self.head(history), history

    def values(self, batch: Batch, *, tuned: bool) -> Tensor:
        if not tuned:
            return super().values(batch, tuned=False)
        embedded = self._embed(batch.tokens(self.extras))
        values: Tensor = self.head(unroll_gru(self.cell, embedded, batch.widths))
        return values

    def _embed(self, features: Entities) -> Tensor:
        flat = torch.cat([part.flatten(1) for part in features], dim=1)
        embedded: Tensor = self.embedding(flat.to(self.embedding.weight.dtype))
        return embedded.relu()
