"""ODIS's attention over the entities of the global state."""

import torch
from torch import Tensor, nn

from sd_cql.modules.layers.linear import entity_linear


class StateEncoder(nn.Module):
    def __init__(self, ally_size: int, enemy_size: int, width: int, attention_width: int) -> None:
        super().__init__()
        self.ally = nn.Linear(ally_size, width)
        self.enemy = entity_linear(enemy_size, width)
        self.query = nn.Linear(width, attention_width)
        # A bias here would shift all of a query's scores alike, and so get no gradient.
        self.key = nn.Linear(width, attention_width, bias=False)

    def forward(
        self, allies: Tensor, enemies: Tensor, offsets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The embedded entities, allies first, and how much each attends to each.

        From [row, entity, feature] to [row, entity, width] and [row, entity, entity].
        `state_offsets` hide absent entities.
        """
        entities = torch.cat([self.ally(allies), self.enemy(enemies)], dim=1)
        scores = self.query(entities) @ self.key(entities).mT * self.key.out_features**-0.5
        return entities, (scores if offsets is None else scores + offsets[:, None]).softmax(-1)

    def summary(self, entities: Tensor, attention: Tensor, offsets: Tensor | None) -> Tensor:
        """The mean of what the entities that are there attend to, [row, width]."""
        if offsets is None:
            weights = attention.mean(1)
        else:
            weights = (offsets.softmax(1)[..., None] * attention).sum(1)
        return (weights[..., None] * entities).sum(1)
