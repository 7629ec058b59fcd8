"""Scores for a choice in two stages: the kind of action, then the target of an attack."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sd_cql.components.entities import Entities, Extras, token_sizes
from sd_cql.components.layout import Family
from sd_cql.modules.layers.linear import entity_linear
from sd_cql.modules.layers.places import PlaceAttention, has_places
from sd_cql.modules.layers.value_heads import MLP

_UNAVAILABLE = -1e4  # finite, so that a softmax over no available target has a gradient


class Scores(NamedTuple):
    kinds: Tensor  # [agent, kind]: the fixed actions, then "attack" if the family has attacks
    targets: Tensor  # [agent, enemy]; no columns if it has none

    def flat(self) -> Tensor:
        """[agent, action], where an attack scores the sum of its two stages."""
        if not self.targets.shape[1]:
            return self.kinds
        fixed, attack = self.kinds.split([self.kinds.shape[1] - 1, 1], dim=1)
        return torch.cat([fixed, attack + self.targets], dim=1)

    def masks(self, available: Tensor) -> "Scores":
        """Which kinds and targets are available, from [agent, action]."""
        count = self.targets.shape[1]
        fixed, targets = available.split([available.shape[1] - count, count], dim=1)
        kinds = torch.cat([fixed, targets.any(1, keepdim=True)], dim=1) if count else fixed
        return Scores(kinds, targets)

    def log_softmax(self, available: Tensor) -> "Scores":
        """Each stage's log-probabilities. The chance to attack does not grow with the enemies."""
        pairs = zip(self, self.masks(available), strict=True)
        return Scores(*(each.where(mask, _UNAVAILABLE).log_softmax(1) for each, mask in pairs))


def can_focus(family: Family) -> bool:
    """Whether enemies are attacked, and show their health."""
    return family.attacks and family.roles.health in family.observed_names("enemy")


class ActionScorer(nn.Module):
    """Scores the kinds from the agent's own token and the mean enemy and ally in sight.

    A target is scored from its token and that context. With `focus_fire`, if enemies have a
    health column, it is scored from what all agents see alike, so that they choose alike. A team
    of several types adds the agent's type, the distance and the target's slot: its units differ in
    reach, and the slot breaks ties alike.

    Where enemies are places to go to, the one that it attends to stands in for their mean.
    """

    _shared: Tensor  # the enemy's columns that a focused score reads
    _types: Tensor  # the own columns that give the unit type

    def __init__(
        self,
        family: Family,
        width: int,
        hidden: int,
        *,
        focus_fire: bool,
        place_columns: bool = False,
    ) -> None:
        super().__init__()
        own, _, ally = token_sizes(family, Extras())
        names = family.observed_names("enemy")
        self._enemy_size = len(names)  # without the flag on the previous target
        self.enemy, self.ally = entity_linear(len(names), width), entity_linear(ally, width)
        self.context = MLP(own + 2 * width, hidden, hidden)
        self.kinds = nn.Linear(hidden, family.compact_actions)
        self.places = None
        if has_places(family):
            self.places = PlaceAttention(family, width, read_columns=place_columns)

        types, roles = family.type_columns, family.roles
        hidden_names = roles.offset if types else (roles.distance, *roles.offset)
        shared = [i for i, name in enumerate(names) if name not in hidden_names]
        for name, columns in (("_types", types), ("_shared", shared)):
            self.register_buffer(name, torch.tensor(columns, dtype=torch.int64), persistent=False)
        self.focused_target = self.target = None
        if focus_fire and can_focus(family):
            self.focused_target = MLP(len(shared) + len(types) + bool(types), width, 1)
        elif family.attacks:
            self.target = _TargetInContext(width, hidden)

    def forward(self, features: Entities) -> Scores:
        """From [agent, entity, feature]."""
        own, enemies, allies = features.own[:, 0], features.enemy, features.ally
        enemies = enemies[..., : self._enemy_size].contiguous()
        embedded = self.enemy(enemies).relu_()
        means = mean_in_sight(embedded, enemies), mean_in_sight(self.ally(allies).relu_(), allies)
        if self.places is not None:
            place = (self.places(features)[..., None] * enemies).sum(1)
            means = self.enemy(place), means[1]
        context = self.context(torch.cat([own, *means], dim=1)).relu_()
        if self.focused_target is not None:
            targets = self.focused_target(self._shared_view(own, enemies))[..., 0]
        else:
            targets = own[:, :0] if self.target is None else self.target(embedded, context)
        return Scores(self.kinds(context), targets)

    def _shared_view(self, own: Tensor, enemies: Tensor) -> Tensor:
        shared = enemies[..., self._shared]
        if not len(self._types):
            return shared
        agents, count, _ = enemies.shape
        slots = torch.arange(count, device=own.device, dtype=own.dtype)[:, None] / count
        added = (each.expand(agents, count, -1) for each in (own[:, None, self._types], slots))
        return torch.cat([shared, *added], dim=-1)


class _TargetInContext(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.enemy, self.context = nn.Linear(width, width), nn.Linear(hidden, width)
        self.output = nn.Linear(width, 1)

    def forward(self, enemies: Tensor, context: Tensor) -> Tensor:
        """From [agent, enemy, width] and [agent, hidden] to [agent, enemy]."""
        scores: Tensor = self.output((self.enemy(enemies) + self.context(context)[:, None]).relu_())
        return scores[..., 0]


def mean_in_sight(embedded: Tensor, tokens: Tensor) -> Tensor:
    """The mean embedding, [agent, width], of the tokens that are not blank; zero if all are."""
    shares = tokens.abs().sum(-1).sign()
    shares = shares / shares.sum(1, keepdim=True).clamp(min=1)
    return (embedded * shares[..., None]).sum(1)
