"""V(s) from the entities of the global state, at any team size."""

import torch
from torch import Tensor, nn

from sd_cql.components.entities import split_state
from sd_cql.components.layout import Family, Kind, Layout
from sd_cql.modules.layers.linear import entity_linear

_WIDTH, _HIDDEN = 32, 64
_SIDES: tuple[Kind, ...] = ("ally", "enemy")
_RADII = (0.6, 1.2)  # of the counts of opponents, in units of the usual distance
_FAR = 100  # the distance to an opponent that is not there, in the same units


class StateValue(nn.Module):
    """An MLP on each side's mean entity, and on a learnt vector for the source of the episode.

    If both sides have a position, each entity also reads how near its opponents are.
    """

    def __init__(self, family: Family, n_sources: int) -> None:
        super().__init__()
        added = (1 + len(_RADII)) * _is_located(family)
        self.sides = nn.ModuleList(
            nn.Sequential(
                entity_linear(family.state_features(side) + added, _WIDTH),
                nn.ReLU(),
                nn.Linear(_WIDTH, _WIDTH),
                nn.ReLU(),
            )
            for side in _SIDES
        )
        self.pooled = nn.Linear(2 * _WIDTH, _HIDDEN)
        self.sources = nn.Embedding(n_sources, _HIDDEN)
        nn.init.zeros_(self.sources.weight)
        self.output = nn.Sequential(
            nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1)
        )

    def forward(self, entities: list[Tensor], sources: Tensor) -> Tensor:
        """[row], from rows of `state_entities` and the number of each one's source."""
        values: Tensor = self.output[-1](self.hidden(entities, sources))
        return values[:, 0]

    def hidden(self, entities: list[Tensor], sources: Tensor) -> Tensor:
        """The last hidden layer, [row, unit]."""
        means = [
            (side(each) * _present(each)[..., None]).sum(1) / max(each.shape[1], 1)
            for side, each in zip(self.sides, entities, strict=True)
        ]
        hidden: Tensor = self.pooled(torch.cat(means, dim=1)) + self.sources(sources)
        for layer in list(self.output)[:-1]:
            hidden = layer(hidden)
        return hidden


def state_entities(layout: Layout, state: Tensor, unit: float) -> list[Tensor]:
    """Allies and enemies, [row, entity, feature], with distances in multiples of `unit`."""
    sides = list(split_state(layout, state))
    if not _is_located(layout.family):
        return sides
    distances = (_distances(layout.family, sides) / unit).clamp(max=_FAR)
    within = [((radius - distances) * 7).clamp(min=-30).sigmoid() for radius in _RADII]
    located = []
    for side, opponents in zip(sides, (2, 1), strict=True):
        nearest = (-0.7 * distances.amin(opponents)).exp()
        added = torch.stack([nearest, *(each.sum(opponents).log1p() for each in within)], dim=-1)
        located.append(torch.cat([side, added * _present(side)[..., None]], dim=-1))
    return located


def usual_distance(layout: Layout, state: Tensor) -> float:
    """The median distance from an ally to the nearest enemy; 1 if there is none to measure."""
    if not _is_located(layout.family):
        return 1
    nearest = _distances(layout.family, list(split_state(layout, state))).amin(2)
    return float(nearest[nearest.isfinite()].median().nan_to_num()) or 1


def _is_located(family: Family) -> bool:
    axes = set(family.roles.position)
    return bool(axes) and all(axes <= set(family.state_names(side)) for side in _SIDES)


def _present(entities: Tensor) -> Tensor:
    """1 for an entity that is not blank, and 0 otherwise: [row, entity]."""
    return entities.abs().sum(-1).sign()


def _distances(family: Family, sides: list[Tensor]) -> Tensor:
    """[row, ally, enemy]; infinite if either is blank."""
    allies, enemies = (
        each[..., [family.state_names(side).index(axis) for axis in family.roles.position]]
        for side, each in zip(_SIDES, sides, strict=True)
    )
    distances = torch.hypot(*(allies[:, :, None] - enemies[:, None]).unbind(-1))
    both = _present(sides[0])[:, :, None] * _present(sides[1])[:, None]
    return distances.where(both > 0, torch.inf)
