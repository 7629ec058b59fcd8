"""SD-CQL's agent: encoder, skill vector, next-observation decoder and value heads."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import KINDS, Entities, Extras, attention_offsets
from sd_cql.components.layout import Family
from sd_cql.components.packing import Packing
from sd_cql.config.values import Range, Width
from sd_cql.modules.agents.transformer import TokenAgent
from sd_cql.modules.layers.decoder import ObservationDecoder
from sd_cql.modules.layers.encoder import EntityEncoder
from sd_cql.modules.layers.value_heads import ValueHeads, acting_kinds, own_encoding


class Unrolled(NamedTuple):
    """The agent's outputs at every agent step of a batch."""

    values: Tensor  # [agent step, action]
    target_values: Tensor  # [agent step, action], without gradient
    next_obs: Entities | None  # [agent step, entity, feature]


class SkillAgent(TokenAgent):
    """With `skill_dim=0` it has neither a skill nor a decoder."""

    class Settings(TokenAgent.Settings):
        feed_forward_dim: Width = 64
        skill_dim: Annotated[int, Range(0, 4096)] = 32
        """The size of the skill vector z; 0 is no skill discovery."""

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        width, feed_forward = settings.entity_embed_dim, settings.feed_forward_dim
        skill = settings.skill_dim
        self.hidden_size = width
        self.extras = Extras(settings.agent_id_bits)
        self.encoder = EntityEncoder(family, width, feed_forward, self.extras)
        self.skill = nn.Linear(width, skill) if skill else None
        self.decoder = ObservationDecoder(family, width, feed_forward, skill) if skill else None
        self.heads = ValueHeads(family, width, skill)
        self._acting_kinds = acting_kinds(family)

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        encoded, hidden_state = self.encoder(features, hidden_state)
        return self.heads(encoded, None, self._skill(encoded)), hidden_state

    def values(self, batch: Batch) -> Tensor:
        def read_out(encoded: Entities, packing: Packing | None) -> list[Tensor]:
            return [self.heads(encoded, packing, self._skill(encoded))]

        return self.encoder.unroll(batch, read_out, kinds=self._acting_kinds)[0]

    def unroll(self, batch: Batch, target_heads: ValueHeads, *, stop_gradient: bool) -> Unrolled:
        """Run whole episodes. `target_heads` read the same encodings as the agent's own heads."""

        def read_out(encoded: Entities, packing: Packing | None, *offsets: Tensor) -> list[Tensor]:
            skill = self._skill(encoded)
            live = encoded, packing, skill
            fixed = Entities(*map(Tensor.detach, encoded)), packing, skill.detach()
            with torch.no_grad():
                target_values = target_heads(*fixed)
            next_obs = self.decoder(*live, *offsets) if self.decoder else ()
            return [self.heads(*(fixed if stop_gradient else live)), target_values, *next_obs]

        kinds = len(KINDS) if self.decoder else self._acting_kinds
        family = batch.layout.family
        offsets = None if self.tuned else attention_offsets(family, batch.tokens(self.extras))
        inputs = () if offsets is None else (offsets,)
        values, target_values, *next_obs = self.encoder.unroll(
            batch, read_out, *inputs, kinds=kinds
        )
        return Unrolled(values, target_values, Entities(*next_obs) if next_obs else None)

    def _skill(self, encoded: Entities) -> Tensor:
        own = own_encoding(encoded)
        return self.skill(own) if self.skill else own[:, :0]
