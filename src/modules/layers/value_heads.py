"""From encodings to one score per action.

Each head takes the encodings of `EntityEncoder`, with their packing if they are packed, and a
vector per agent, [agent, skill], which may be empty. It returns [agent, action].
"""

import torch
from torch import Tensor, nn

from sd_cql.components.entities import KINDS, Entities
from sd_cql.components.layout import Family
from sd_cql.components.packing import Packing
from sd_cql.modules.layers.joined import joined_linear

_ENEMY = KINDS.index("enemy")


def acting_kinds(family: Family) -> int:
    """How many kinds of token a head reads: the agent's own, then any that it can attack."""
    return 1 + family.attacks


def own_encoding(encoded: Entities) -> Tensor:
    """The own token's encoding, [agent, width], whether packed or not."""
    return encoded.own.flatten(0, -2)


class MLP(nn.Module):
    """Linear, ReLU, linear."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, hidden)
        self.output = nn.Linear(hidden, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.hidden(inputs).relu())
        return outputs


class ValueHeads(nn.Module):
    """SD-CQL's Eq. 6: one network for the fixed actions, and one that values an attack."""

    def __init__(self, family: Family, width: int, skill: int, hidden: int = 0) -> None:
        super().__init__()
        self.own = MLP(width + skill, hidden or width, len(family.fixed_actions))
        self.enemy = MLP(width + skill, hidden or width, 1) if family.attacks else None

    def forward(self, encoded: Entities, packing: Packing | None, skill: Tensor) -> Tensor:
        fixed: Tensor = self.own(torch.cat([own_encoding(encoded), skill], dim=-1))
        if self.enemy is None:
            return fixed
        if packing is None:
            attacks = self.enemy(_join(encoded.enemy, skill))
        else:
            hidden = joined_linear(self.enemy.hidden, encoded.enemy, skill, packing.steps[_ENEMY])
            attacks = packing.unpack(_ENEMY, self.enemy.output(hidden.relu_()))
        return torch.cat([fixed, attacks[..., 0]], dim=-1)


class TiedHead(nn.Module):
    """UPDeT's head: one linear map. An attack scores the mean of its outputs for that enemy."""

    def __init__(self, family: Family, width: int, skill: int = 0) -> None:
        super().__init__()
        self.linear = nn.Linear(width + skill, len(family.fixed_actions))
        self._attacks = family.attacks

    def forward(
        self, encoded: Entities, packing: Packing | None, skill: Tensor | None = None
    ) -> Tensor:
        own = own_encoding(encoded)
        skill = own[:, :0] if skill is None else skill
        fixed: Tensor = self.linear(torch.cat([own, skill], dim=-1))
        if not self._attacks:
            return fixed
        if packing is None:
            attacks = self.linear(_join(encoded.enemy, skill)).mean(-1)
        else:
            weight = self.linear.weight.mean(0)
            by_token = packing.unpack(_ENEMY, encoded.enemy @ weight[: own.shape[1], None])
            shared = skill @ weight[own.shape[1] :] + self.linear.bias.mean()
            attacks = by_token[..., 0] + shared[:, None]
        return torch.cat([fixed, attacks], dim=-1)


def _join(tokens: Tensor, shared: Tensor) -> Tensor:
    return torch.cat([tokens, shared[:, None].expand(-1, tokens.shape[1], -1)], dim=-1)
