"""The next-observation decoder, through which skills are discovered."""

import torch
from torch import Tensor, nn

from sd_cql.components.entities import KINDS, Entities
from sd_cql.components.layout import Family
from sd_cql.components.packing import Packing
from sd_cql.modules.layers.encoder import PerKind
from sd_cql.modules.layers.joined import joined_linear
from sd_cql.modules.layers.packed import attend
from sd_cql.modules.layers.transformer import TransformerBlock


class ObservationDecoder(nn.Module):
    """Predicts each entity's next features from the skill and the encodings (Eq. 3 and 4)."""

    def __init__(self, family: Family, width: int, feed_forward_width: int, skill: int) -> None:
        super().__init__()
        self.embedding = PerKind((skill, width + skill, width + skill), (width,) * 3)
        self.block = TransformerBlock(width, feed_forward_width)
        self.output = PerKind((width,) * 3, tuple(map(family.observed_features, KINDS)))

    def forward(
        self,
        encoded: Entities,
        packing: Packing | None,
        skill: Tensor,
        offsets: Tensor | None = None,
    ) -> Entities:
        """From encodings, packed or not, and [agent, skill] to [agent, entity, feature].

        Without a packing, `attention_offsets` tell which entities are absent.
        """
        if packing is not None:
            return self._packed(encoded, skill, packing)
        skill = skill[:, None]
        others = (
            torch.cat([part.relu(), skill.expand(-1, part.shape[1], -1)], dim=-1)
            for part in encoded[1:]
        )
        tokens = torch.cat(self.embedding(Entities(skill.relu(), *others)), dim=1)
        decoded = self.block(tokens, offsets).split([part.shape[1] for part in encoded], dim=1)
        predicted: Entities = self.output(Entities(*decoded))
        return predicted

    def _packed(self, encoded: Entities, skill: Tensor, packing: Packing) -> Entities:
        others = (
            joined_linear(layer, part.relu(), skill, steps)
            for layer, part, steps in list(
                zip(self.embedding, encoded, packing.steps, strict=True)
            )[1:]
        )
        tokens = torch.cat([self.embedding.own(skill.relu()), *others])
        block = self.block.folded()
        decoded = block.finish(tokens, attend(tokens @ block.query_key, tokens, packing, None))
        predicted = []
        for kind, (layer, part) in enumerate(zip(self.output, packing.split(decoded), strict=True)):
            weight, bias = self.block.fold_output(layer)
            predicted.append(packing.unpack(kind, torch.addmm(bias, part, weight)))
        return Entities(*predicted)
