"""The entity transformer with a hidden state token, which every agent network starts with."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras, attention_offsets, token_sizes
from sd_cql.components.layout import Family
from sd_cql.modules.base import Tunable
from sd_cql.modules.layers.linear import entity_linear
from sd_cql.modules.layers.packed import attend, unroll_hidden_state
from sd_cql.modules.layers.padded import step_by_step
from sd_cql.modules.layers.transformer import TransformerBlock

ReadOut = Callable[..., Sequence[Tensor]]


class PerKind(nn.Module):
    """A linear layer for each kind of entity. Iterates in the order of `Entities`."""

    def __init__(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        super().__init__()
        self.own, self.enemy, self.ally = map(entity_linear, inputs, outputs)

    def __iter__(self) -> Iterator[nn.Linear]:
        return iter((self.own, self.enemy, self.ally))

    def forward(self, entities: Entities) -> Entities:
        return Entities(*(layer(part) for layer, part in zip(self, entities, strict=True)))


class EntityEncoder(Tunable):
    """Encodes each entity that an agent observes, attending to the others and its hidden state."""

    def __init__(self, family: Family, width: int, feed_forward_width: int, extras: Extras) -> None:
        super().__init__()
        self.family, self.width = family, width
        self.extras = extras
        self.embedding = PerKind(token_sizes(family, extras), (width,) * 3)
        self.block = TransformerBlock(width, feed_forward_width)
        self.output = nn.Linear(width, width)

    def forward(
        self, features: Entities, hidden_state: Tensor, context: Sequence[Tensor] = ()
    ) -> tuple[Entities, Tensor]:
        """One step: encodings, [agent, entity, width], and the next hidden state.

        `context` holds one more token for each entity, to attend to.
        """
        parts = [*self.embedding(features), *context, hidden_state[:, None]]
        if (offsets := attention_offsets(self.family, features)) is not None:
            offsets = nn.functional.pad(offsets.repeat(1, 2) if context else offsets, (0, 1))
        outputs = self.output(self.block(torch.cat(parts, dim=1), offsets))
        encoded = outputs.split([part.shape[1] for part in parts], dim=1)
        return Entities(*encoded[: len(features)]), encoded[-1][:, 0]

    def unroll(
        self, batch: Batch, read_out: ReadOut, *inputs: Tensor, kinds: int
    ) -> Sequence[Tensor]:
        """Encode whole episodes, and return what `read_out` makes of them.

        `read_out` takes the encodings, a packing and `inputs`. Those and its results are
        [agent step, ...]. If `tuned`, it is called once with packed encodings, [token, width],
        of only the first `kinds` kinds. Otherwise it is called at each time with those of
        `forward` and no packing.
        """
        if self.tuned:
            return read_out(self.packed(batch, kinds), batch.packing, *inputs)

        def step(
            features: Entities, hidden_state: Tensor, *now: Tensor
        ) -> tuple[Sequence[Tensor], Tensor]:
            encoded, hidden_state = self(features, hidden_state)
            return read_out(encoded, None, *now), hidden_state

        return step_by_step(batch, self.extras, self.width, step, *inputs)

    def packed(self, batch: Batch, kinds: int, context: Sequence[Tensor] = ()) -> Entities:
        """`forward` along whole episodes. `context` and the encodings are [token, width]."""
        features = batch.packing.pack(batch.tokens(self.extras))
        packing = batch.packing.doubled() if context else batch.packing
        tokens = torch.cat([*self.embedding(features), *context])
        block = self.block.folded()
        weight, bias = self.block.fold_output(self.output)
        hidden_state = unroll_hidden_state(tokens, packing, block, weight, bias)
        # A token is linear in a few features, so its query comes cheaper from those.
        queries = [
            torch.addmm(layer.bias @ block.query_key, part, layer.weight.T @ block.query_key)
            for layer, part in list(zip(self.embedding, features, strict=True))[:kinds]
        ]
        mixed = attend(torch.cat(queries), tokens, packing, hidden_state)
        wanted = tokens if len(mixed) == len(tokens) else tokens[: len(mixed)]
        return packing.split(torch.addmm(bias, block.finish(wanted, mixed), weight), kinds)
