"""The entity transformer with a history token, which every agent network starts with."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras, token_sizes
from sd_cql.components.layout import Family
from sd_cql.modules.kernels.attention import attend
from sd_cql.modules.kernels.history import unroll_history
from sd_cql.modules.layers.linear import entity_linear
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


class EntityEncoder(nn.Module):
    """Encodes each entity that an agent observes, in the light of the others and of its history."""

    def __init__(self, family: Family, width: int, feed_forward_width: int, extras: Extras) -> None:
        super().__init__()
        self.width = width
        self.extras = extras
        self.embedding = PerKind(token_sizes(family, extras), (width,) * 3)
        self.block = TransformerBlock(width, feed_forward_width)
        self.output = nn.Linear(width, width)

    def forward(self, features: Entities, history: Tensor) -> tuple[Entities, Tensor]:
        """One step: the encodings, [agent, entity, width], and next history, [agent, width]."""
        tokens = torch.cat([*self.embedding(features), history[:, None]], dim=1)
        sizes = [part.shape[1] for part in features]
        *encoded, history = self.output(self.block(tokens)).split([*sizes, 1], dim=1)
        return Entities(*encoded), history[:, 0]

    def unroll(
        self, batch: Batch, read_out: ReadOut, *inputs: Tensor, tuned: bool, kinds: int
    ) -> Sequence[Tensor]:
        """Encode whole episodes, and return what `read_out` makes of them.

        `read_out` takes the encodings, a packing and `inputs`. Those and its results are
        [agent step, ...]. If `tuned`, it is called once with packed encodings, [token, width],
        of only the first `kinds` kinds. Otherwise it is called at each time with those of
        `forward` and no packing.
        """
        if tuned:
            return read_out(self._packed(batch, kinds), batch.packing, *inputs)

        def step(
            features: Entities, history: Tensor, *now: Tensor
        ) -> tuple[Sequence[Tensor], Tensor]:
            encoded, history = self(features, history)
            return read_out(encoded, None, *now), history

        return step_by_step(batch, self.extras, self.width, step, *inputs)

    def _packed(self, batch: Batch, kinds: int) -> Entities:
        packing = batch.packing
        features = packing.pack(batch.tokens(self.extras))
        tokens = torch.cat(self.embedding(features))
        block = self.block.folded()
        weight, bias = self.block.fold_output(self.output)
        history = unroll_history(tokens, packing, block, weight, bias)
        # A token is linear in a few features, so its query comes cheaper from those.
        queries = [
            torch.addmm(layer.bias @ block.query_key, part, layer.weight.T @ block.query_key)
            for layer, part in list(zip(self.embedding, features, strict=True))[:kinds]
        ]
        mixed = attend(torch.cat(queries), tokens, packing, history)
        wanted = tokens if kinds == len(features) else tokens[: len(mixed)]
        return packing.split(torch.addmm(bias, block.finish(wanted, mixed), weight), kinds)
