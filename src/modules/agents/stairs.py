"""STAIRS-Former's agent: two blocks, applied three times, with a fast and a slow hidden state."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import (
    Entities,
    Extras,
    attention_offsets,
    entity_counts,
    token_sizes,
)
from sd_cql.components.layout import Family
from sd_cql.config.values import Range
from sd_cql.modules.agents.transformer import TokenAgent
from sd_cql.modules.layers.encoder import PerKind
from sd_cql.modules.layers.padded import step_by_step
from sd_cql.modules.layers.transformer import TransformerBlock
from sd_cql.modules.layers.value_heads import MLP, TiedHead, acting_kinds

_HIDDEN_TOKENS = 2  # tokens stand in the order slow hidden state, fast hidden state, entities
Block = Callable[[Tensor, Tensor], Tensor]  # (tokens, score offsets) -> tokens


class StairsBlock(TransformerBlock):
    """The hidden state tokens have a feed-forward network of their own."""

    def __init__(self, width: int, feed_forward_width: int) -> None:
        super().__init__(width, feed_forward_width)
        self.history_feed_forward = MLP(width, feed_forward_width, width)

    def feed_forward(self, tokens: Tensor) -> Tensor:
        hidden_states, entities = tokens.split(
            [_HIDDEN_TOKENS, tokens.shape[1] - _HIDDEN_TOKENS], dim=1
        )
        # On contiguous tokens a linear layer is one matrix product, bias included.
        updates = (
            self.history_feed_forward(hidden_states.contiguous()),
            super().feed_forward(entities.contiguous()),
        )
        return torch.cat(updates, dim=1)

    def shortened(self, wanted: int | None = None) -> Block:
        """`forward` with the attention's matrices multiplied out, for the first `wanted` tokens."""
        folded, bias = self.folded(), self.attention_output.bias

        def apply(tokens: Tensor, offsets: Tensor) -> Tensor:
            asking = tokens if wanted is None else tokens[:, :wanted].contiguous()
            scores = torch.baddbmm(offsets[:, None], asking @ folded.query_key, tokens.mT)
            attended = nn.functional.linear(
                scores.softmax(-1) @ tokens, folded.value_output.T, bias
            )
            first = self.first_norm(asking + attended)
            second: Tensor = self.second_norm(first + self.feed_forward(first))
            return second

        return apply


class StairsAgent(TokenAgent):
    """Its hidden state is the slow token, the fast token and the number of steps so far."""

    class Settings(TokenAgent.Settings):
        slow_history_interval: Annotated[int, Range(1, 10**6)] = 5
        """Steps between changes of the slow history."""

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        width, feed_forward = settings.entity_embed_dim, settings.feed_forward_dim
        self.hidden_size = _HIDDEN_TOKENS * width + 1
        self.extras = Extras(settings.agent_id_bits)
        self.embedding = PerKind(token_sizes(family, self.extras), (width,) * 3)
        self.slow_update = nn.GRUCell(width, width)
        self.lower = StairsBlock(width, feed_forward)
        self.upper = StairsBlock(width, feed_forward)
        self.output = nn.Linear(width, width)
        self.head = TiedHead(family, width)
        self._family, self._width = family, width
        self._slow_interval = settings.slow_history_interval
        self._acting_kinds = acting_kinds(family)

    def forward(
        self, features: Entities, hidden_state: Tensor, dropped: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`dropped`, [agent, entity], marks the tokens that attention must not see."""
        slow, fast, age = hidden_state.split([self._width, self._width, 1], dim=-1)
        slow = torch.where(age % self._slow_interval == 0, self.slow_update(fast, slow), slow)
        entities = torch.cat(self.embedding(features), dim=1)
        offsets = self._offsets(features, entities, dropped)
        outputs = self._encode(self.lower, self.upper, slow, fast, entities, offsets)
        values = self._read(outputs, features.enemy.shape[1])
        return values, torch.cat([slow, outputs[:, 1], age + 1], dim=-1)

    def values(self, batch: Batch, dropped: Tensor | None = None) -> Tensor:
        """`dropped` is as in `forward`, [agent step, entity]."""
        if self.tuned:
            return self._living_steps(batch, dropped)

        def step(
            features: Entities, hidden_state: Tensor, *now: Tensor
        ) -> tuple[list[Tensor], Tensor]:
            values, hidden_state = self(features, hidden_state, *now)
            return [values], hidden_state

        inputs = () if dropped is None else (dropped,)
        return step_by_step(batch, self.extras, self.hidden_size, step, *inputs)[0]

    def _living_steps(self, batch: Batch, dropped: Tensor | None) -> Tensor:
        """Every token depends on the hidden state, so all go through time; but no padding does."""
        features = batch.tokens(self.extras)
        entities = torch.cat(self.embedding(features), dim=1)
        widths = batch.widths.tolist()
        wanted = _HIDDEN_TOKENS + sum(entity_counts(batch.layout)[: self._acting_kinds])
        blocks = self.lower.shortened(), self.upper.shortened(wanted)
        slow = fast = entities.new_zeros(widths[0], self._width)
        all_offsets = self._offsets(features, entities, dropped)
        steps = zip(entities.split(widths), all_offsets.split(widths), strict=True)
        outputs = []
        for time, (now, offsets) in enumerate(steps):
            slow, fast = slow[: len(now)], fast[: len(now)]
            if time % self._slow_interval == 0:
                slow = self.slow_update(fast, slow)
            outputs.append(self._encode(*blocks, slow, fast, now, offsets))
            fast = outputs[-1][:, 1]
        return self._read(torch.cat(outputs), batch.layout.n_targets)

    def _encode(
        self,
        lower: Block,
        upper: Block,
        slow: Tensor,
        fast: Tensor,
        entities: Tensor,
        offsets: Tensor,
    ) -> Tensor:
        """O = Linear(H(F(X + sg F(X)))), [agent, token, width]."""
        tokens = torch.cat([slow[:, None], fast[:, None], entities], dim=1)
        with torch.no_grad():
            draft = lower(tokens, offsets)
        outputs: Tensor = self.output(upper(lower(tokens + draft, offsets), offsets))
        return outputs

    def _read(self, outputs: Tensor, n_enemies: int) -> Tensor:
        own, others = (
            outputs[:, _HIDDEN_TOKENS : _HIDDEN_TOKENS + 1],
            outputs[:, _HIDDEN_TOKENS + 1 :],
        )
        values: Tensor = self.head(Entities(own, others[:, :n_enemies], others[:, :0]), None)
        return values

    def _offsets(self, features: Entities, entities: Tensor, dropped: Tensor | None) -> Tensor:
        """What hides absent and dropped tokens from attention: [agent, token]."""
        offsets = attention_offsets(self._family, features)
        offsets = entities.new_zeros(entities.shape[:2]) if offsets is None else offsets
        offsets = offsets if dropped is None else offsets.masked_fill(dropped, -torch.inf)
        return nn.functional.pad(offsets, (_HIDDEN_TOKENS, 0))
