"""Which place is this agent's, judged from where its allies are."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sd_cql.components.entities import KINDS, Entities
from sd_cql.components.layout import Family, Kind
from sd_cql.modules.layers.linear import entity_linear

_ROUNDS = 3
_UNSEEN = -1e4


def has_places(family: Family) -> bool:
    """Whether enemies are not attacked, and both they and allies have an offset."""
    sides = family.observed_names("enemy"), family.observed_names("ally")
    offset = set(family.roles.offset)
    return bool(offset) and not family.attacks and all(offset <= set(names) for names in sides)


def _other_columns(family: Family, kind: Kind) -> list[int]:
    """Those that say neither where an entity is nor whether it is there."""
    known = family.roles.present, family.roles.distance, *family.roles.offset
    return [i for i, name in enumerate(family.observed_names(kind)) if name not in known]


class PlaceAttention(nn.Module):
    """Attends to the places with a network over every pair of an agent and a place.

    A pair starts from its distance. Each round adds the maximum over its agent's pairs and over
    its place's, which keep their scale at any team size.

    If places need a strength, a pair also starts from its agent's, its place's, and how much of
    that the nearer agents leave unmet. A maximum could not add those up. Otherwise, with
    `read_columns`, it starts from the other columns of its place and of its agent, if places have
    any.
    """

    def __init__(self, family: Family, width: int, *, read_columns: bool = False) -> None:
        super().__init__()
        offset = family.roles.offset
        self._place_axes = [family.observed_names("enemy").index(name) for name in offset]
        self._ally_axes = [family.observed_names("ally").index(name) for name in offset]
        name = family.roles.strength
        self._strengths = [family.observed_names(kind).index(name) for kind in KINDS if name]
        self.first, self.score = nn.Linear(6 if name else 1, width), nn.Linear(width, 1)
        self.rounds = nn.ModuleList(
            nn.ModuleList(nn.Linear(width, width) for _ in range(4)) for _ in range(_ROUNDS)
        )
        others = {kind: _other_columns(family, kind) for kind in KINDS}
        self._others = others if read_columns and others["enemy"] and not name else {}
        self.columns = nn.ModuleList(entity_linear(len(e), width) for e in self._others.values())

    def forward(self, features: Entities) -> Tensor:
        """Weights that add up to 1, [agent, place]."""
        places, allies = features.enemy[..., self._place_axes], features.ally[..., self._ally_axes]
        agents = functional.pad(allies, (0, 0, 1, 0))  # this agent first, at the origin
        is_place = features.enemy.abs().sum(-1).sign()
        is_agent = functional.pad(features.ally.abs().sum(-1).sign(), (1, 0), value=1)
        unseen = _UNSEEN * (1 - is_agent[:, :, None] * is_place[:, None])[..., None]
        offsets = agents[:, :, None] - places[:, None]
        facts = offsets.square().sum(-1, keepdim=True).sqrt()
        if self._strengths:
            facts = torch.cat([facts, self._needs(features, offsets)], dim=-1)
        pairs = self.first(facts)  # [agent, teammate, place, width]
        if self._others:
            parts = zip(self.columns, features, self._others.values(), strict=True)
            me, place, ally = (layer(tokens[..., columns]) for layer, tokens, columns in parts)
            pairs = pairs + torch.cat([me, ally], dim=1)[:, :, None] + place[:, None]
        for layers in self.rounds:
            own, by_agent, by_place, output = layers.children()
            seen = pairs + unseen
            best = (seen.amax(axis, keepdim=True).clamp(min=_UNSEEN / 1e3) for axis in (2, 1))
            pairs = pairs + output(
                (own(pairs) + by_agent(next(best)) + by_place(next(best))).relu()
            )
        scores: Tensor = self.score(pairs[:, 0]) + unseen[:, 0]
        return scores[..., 0].softmax(1)

    def _needs(self, features: Entities, offsets: Tensor) -> Tensor:
        """From [agent, teammate, place, axis] to [agent, teammate, place, 5]."""
        own, needs, allies = (
            each[..., column] for each, column in zip(features, self._strengths, strict=True)
        )
        strengths = torch.cat([own, allies], dim=1)[:, :, None]
        walks = offsets.abs().sum(-1)  # along the axes
        is_nearer = walks[:, None] < walks[:, :, None]  # [agent, teammate, rival, place]
        unmet = needs[:, None] - (is_nearer * strengths[:, None]).sum(2)
        unmet = unmet.clamp(min=0)  # and so does not grow with the team
        facts = walks, strengths, needs[:, None], unmet, unmet.sign()
        return torch.stack([each.expand_as(walks) for each in facts], dim=-1)
