"""SD-CQL's agent: encoder, skill vector, next-observation decoder and value heads."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family
from sd_cql.config.parts import SkillAgentSettings
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.decoder import ObservationDecoder
from sd_cql.modules.layers.encoder import EntityEncoder
from sd_cql.modules.layers.value_heads import ValueHeads


class Unrolled(NamedTuple):
    """The agent's outputs at every agent step of a batch."""

    values: Tensor  # [agent step, action]
    target_values: Tensor  # [agent step, action], without gradient
    next_obs: Entities  # [agent step, entity, feature]


class SkillAgent(Agent):
    def __init__(self, family: Family, settings: SkillAgentSettings) -> None:
        super().__init__()
        width, feed_forward = settings.entity_embed_dim, settings.feed_forward_dim
        self.history_size = width
        self.id_bits = settings.agent_id_bits
        self.encoder = EntityEncoder(family, width, feed_forward, self.id_bits)
        self.skill = nn.Linear(width, settings.skill_dim)
        self.decoder = ObservationDecoder(family, width, feed_forward, settings.skill_dim)
        self.heads = ValueHeads(family, width, settings.skill_dim)

    def forward(self, features: Entities, history: Tensor) -> tuple[Tensor, Tensor]:
        encoded, history = self.encoder(features, history)
        return self.heads(encoded, self.skill(encoded.own[:, 0])), history

    def unroll(
        self, batch: Batch, target_heads: ValueHeads, *, stop_gradient: bool, tuned: bool
    ) -> Unrolled:
        """Run whole episodes. `target_heads` read the same encodings as the agent's own heads."""

        def read_out(encoded: Entities) -> tuple[Tensor, ...]:
            skill = self.skill(encoded.own.flatten(0, -2))
            fixed = Entities(*map(Tensor.detach, encoded)), skill.detach()
            inputs = fixed if stop_gradient else (encoded, skill)
            with torch.no_grad():
                target_values = self._values(target_heads, *fixed, batch, tuned)
            if tuned:
                next_obs = self.decoder.packed(encoded, skill, batch.packing)
            else:
                next_obs = self.decoder(encoded, skill)
            return self._values(self.heads, *inputs, batch, tuned), target_values, *next_obs

        values, target_values, *next_obs = self.encoder.unroll(batch, read_out, tuned)
        return Unrolled(values, target_values, Entities(*next_obs))

    def values(self, batch: Batch, *, tuned: bool) -> Tensor:
        """Only the action values of `unroll`."""

        def read_out(encoded: Entities) -> tuple[Tensor, ...]:
            skill = self.skill(encoded.own.flatten(0, -2))
            return (self._values(self.heads, encoded, skill, batch, tuned),)

        return self.encoder.unroll(batch, read_out, tuned)[0]

    @staticmethod
    def _values(
        heads: ValueHeads, encoded: Entities, skill: Tensor, batch: Batch, tuned: bool
    ) -> Tensor:
        return (
            heads.packed(encoded, skill, batch.packing) if tuned else heads.forward(encoded, skill)
        )
