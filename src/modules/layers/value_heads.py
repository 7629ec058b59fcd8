"""Skill-conditioned action values (Eq. 6)."""

import torch
from torch import Tensor, nn

from sd_cql.components.entities import KINDS, Entities
from sd_cql.components.layout import Family
from sd_cql.components.packing import Packing
from sd_cql.modules.layers.joined import joined_linear

_ENEMY = KINDS.index("enemy")


class TwoLayers(nn.Module):
    """Linear, ReLU, linear."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, hidden)
        self.output = nn.Linear(hidden, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.hidden(inputs).relu())
        return outputs


class ValueHeads(nn.Module):
    """One network for the fixed actions, and one that values attacking an enemy."""

    def __init__(self, family: Family, width: int, skill: int) -> None:
        super().__init__()
        self.own = TwoLayers(width + skill, width, len(family.fixed_actions))
        self.enemy = TwoLayers(width + skill, width, 1) if family.attacks else None

    def forward(self, encoded: Entities, skill: Tensor) -> Tensor:
        """From [agent, entity, width] and [agent, skill] to [agent, action]."""
        values = [self.own(torch.cat([encoded.own[:, 0], skill], dim=-1))]
        if self.enemy is not None:
            shared = skill[:, None].expand(-1, encoded.enemy.shape[1], -1)
            values.append(self.enemy(torch.cat([encoded.enemy, shared], dim=-1))[..., 0])
        return torch.cat(values, dim=-1)

    def packed(self, encoded: Entities, skill: Tensor, packing: Packing) -> Tensor:
        """`forward` for packed encodings, with the same result."""
        values = [self.own(torch.cat([encoded.own, skill], dim=-1))]
        if self.enemy is not None:
            hidden = joined_linear(self.enemy.hidden, encoded.enemy, skill, packing.steps[_ENEMY])
            values.append(packing.unpack(_ENEMY, self.enemy.output(hidden.relu_()))[..., 0])
        return torch.cat(values, dim=-1)
