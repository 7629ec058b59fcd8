"""ODIS's mixer: QMIX with hypernetworks that attend over entities, so any team size fits."""

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import state_offsets, state_token_sizes, state_tokens
from sd_cql.components.layout import Family
from sd_cql.config.values import Width
from sd_cql.modules.layers.state_encoder import StateEncoder
from sd_cql.modules.layers.value_heads import MLP
from sd_cql.modules.mixers.base import Mixer
from sd_cql.modules.mixers.qmix import QmixMixer


class AttentionMixer(Mixer):
    """Q_tot = |w'| . ELU(sum_i Q_i |w_i| + b) + V, with all four computed from the state."""

    class Settings(QmixMixer.Settings):
        attn_embed_dim: Width = 8
        """The width of the attention over the state's entities."""

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        width, hidden = settings.hypernet_embed, settings.mixing_embed_dim
        self.encoder = StateEncoder(*state_token_sizes(family), width, settings.attn_embed_dim)
        self.first_weight = MLP(2 * width, width, hidden)
        self.first_bias = nn.Linear(width, hidden)
        self.second_weight = MLP(width, width, hidden)
        self.state_value = MLP(width, hidden, 1)

    def forward(self, values: Tensor, batch: Batch, rows: Tensor) -> Tensor:
        tokens = state_tokens(batch.layout, batch.state[rows], batch.previous_actions[rows])
        offsets = state_offsets(batch.layout.family, *tokens)
        entities, attention = self.encoder(*tokens, offsets)
        allies = entities[:, : batch.layout.n_agents]
        summary = self.encoder.summary(entities, attention, offsets)

        joined = torch.cat([summary[:, None].expand_as(allies), allies], dim=-1)
        first, second = self.first_weight(joined).abs(), self.second_weight(summary).abs()
        state_value: Tensor = self.state_value(summary)
        return self.mix(values, first, self.first_bias(summary), second) + state_value
