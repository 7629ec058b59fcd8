"""HiSSD's agent: a planner gives each entity a skill, which a controller turns into an action."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import KINDS, Entities, Extras, attention_offsets, token_sizes
from sd_cql.components.layout import Family
from sd_cql.modules.agents.transformer import TokenAgent
from sd_cql.modules.layers.encoder import EntityEncoder, PerKind
from sd_cql.modules.layers.packed import attend
from sd_cql.modules.layers.padded import step_by_step
from sd_cql.modules.layers.transformer import TransformerBlock
from sd_cql.modules.layers.value_heads import MLP, ValueHeads, acting_kinds, own_encoding


class HissdAgent(TokenAgent):
    """Its hidden state is the planner's, then the controller's. The task encoder has none."""

    def __init__(self, family: Family, settings: TokenAgent.Settings) -> None:
        super().__init__()
        width, feed_forward = settings.entity_embed_dim, settings.feed_forward_dim
        self.hidden_size = 2 * width
        self.extras = Extras(settings.agent_id_bits)
        self.planner = EntityEncoder(family, width, feed_forward, self.extras)
        self.adapters = nn.ModuleList(_bounded_mlp(width) for _ in KINDS)
        self.task_embedding = PerKind(token_sizes(family, self.extras), (width,) * 3)
        self.task_block = TransformerBlock(width, feed_forward)
        self.task_vector = _bounded_mlp(width)
        self.task_code = MLP(width, 2 * width, width)
        self.controller = EntityEncoder(family, width, feed_forward, self.extras)
        self.heads = ValueHeads(family, width, width, 2 * width)
        self._acting_kinds = acting_kinds(family)

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        (logits, *_), hidden_state = self._step(features, hidden_state)
        return logits, hidden_state

    def values(self, batch: Batch) -> Tensor:
        return self.unroll(batch)[0]

    def unroll(self, batch: Batch) -> Sequence[Tensor]:
        """The logits, the task encoding, and the own and enemy skills, each [agent step, ...]."""
        if not self.tuned:
            return step_by_step(batch, self.extras, self.hidden_size, self._step)
        packing, task = batch.packing, self.encode_task(batch)
        skills = self.planner.packed(batch, len(KINDS))
        encoded = self.controller.packed(batch, self._acting_kinds, self._adapted(skills))
        logits = self.heads(encoded, packing, self.task_vector(task))
        return logits, task, skills.own, packing.unpack(KINDS.index("enemy"), skills.enemy)

    def encode_task(self, batch: Batch) -> Tensor:
        """What `task_vector` and `task_code` read, [agent step, width]."""
        features = batch.tokens(self.extras)
        if not self.tuned:
            return self._encode_task(features)
        embedded, block = (
            self.task_embedding(batch.packing.pack(features)),
            self.task_block.folded(),
        )
        mixed = attend(embedded.own @ block.query_key, torch.cat(embedded), batch.packing, None)
        norm = self.task_block.second_norm
        return torch.addcmul(norm.bias, block.finish(embedded.own, mixed), norm.weight)

    def _step(self, features: Entities, hidden_state: Tensor) -> tuple[list[Tensor], Tensor]:
        first, second = hidden_state.chunk(2, dim=-1)
        skills, first = self.planner(features, first)
        encoded, second = self.controller(features, second, self._adapted(skills))
        task = self._encode_task(features)
        logits = self.heads(encoded, None, self.task_vector(task))
        return [logits, task, own_encoding(skills), skills.enemy], torch.cat([first, second], -1)

    def _encode_task(self, features: Entities) -> Tensor:
        offsets = attention_offsets(self.planner.family, features)
        encoded: Tensor = self.task_block(torch.cat(self.task_embedding(features), dim=1), offsets)
        return encoded[:, 0]

    def _adapted(self, skills: Entities) -> list[Tensor]:
        return [adapter(part) for adapter, part in zip(self.adapters, skills, strict=True)]


def _bounded_mlp(width: int) -> nn.Module:
    return nn.Sequential(MLP(width, 2 * width, width), nn.LayerNorm(width), nn.Tanh())
