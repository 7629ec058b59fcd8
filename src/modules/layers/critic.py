"""The central critic of `mappo`: the team's value, from the state's entities."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sd_cql.components.entities import attacked_enemies, shown, state_tokens
from sd_cql.components.layout import Family, Kind, Layout

_SIDES: tuple[Kind, Kind] = ("ally", "enemy")
_RADII = 0.5, 1.0, 1.5  # within which opponents are counted, in usual distances
_FAR = 1e3
_WIDTH = 32


class CriticInputs(NamedTuple):
    """Rows are the last axis. The token of a dead or absent entity is all zeros."""

    ally: Tensor  # [feature, entity, row]
    enemy: Tensor
    totals: Tensor  # [feature, row]


class CentralCritic(nn.Module):
    """Sums each side's embeddings, adds totals for the teams, and reads them with an MLP."""

    usual_distance: Tensor  # to the nearest opponent, measured on the first states
    scale: Tensor  # of the values

    def __init__(self, family: Family, n_hidden_features: int = 0) -> None:
        """It reads so many features of each entity from the environment's `hidden_state`."""
        super().__init__()
        width, hidden, self._n_hidden = _WIDTH, 2 * _WIDTH, n_hidden_features
        roles, names = family.roles, [family.state_names(side) for side in _SIDES]
        self._health = [
            each.index(roles.health) if roles.health in each else None for each in names
        ]
        has_places = roles.position and all({*roles.position} <= {*each} for each in names)
        self._axes = [[each.index(axis) for axis in roles.position] for each in names if has_places]
        self.register_buffer("usual_distance", torch.zeros(()))
        self.register_buffer("scale", torch.tensor(1e-3))
        layout = Layout(family, 1, 1)
        states = torch.zeros(1, layout.state_size), torch.zeros(1, 2, n_hidden_features)
        zero = torch.zeros(1, dtype=torch.int64)
        sizes = [len(each) for each in self.inputs(layout, *states, zero[None], zero.float(), zero)]
        self.ally, self.enemy = (nn.Linear(size, width, bias=False) for size in sizes[:2])
        self.head = nn.Sequential(
            nn.Linear(2 * width + sizes[2], hidden), nn.ReLU(), nn.Linear(hidden, width), nn.ReLU()
        )
        self.output = nn.Linear(width, 1)
        with torch.no_grad():
            self.output.weight *= 0.1

    def forward(self, inputs: CriticInputs) -> Tensor:
        """The values, [row], in units of `scale`."""
        sums = [
            (layer.weight @ tokens.flatten(1))
            .relu_()
            .view(len(layer.weight), *tokens.shape[1:])
            .sum(1)
            for layer, tokens in ((self.ally, inputs.ally), (self.enemy, inputs.enemy))
        ]
        weight, totals = inputs.totals[0], inputs.totals
        values: Tensor = self.output(
            self.head(torch.cat([weight * sums[0], weight * sums[1], totals]).T)
        )
        return values.squeeze(1)

    @torch.no_grad()
    def widen(self, size: Tensor) -> None:
        """Make `scale` at least `size`, and keep the values as they are, as PopArt does."""
        wider = torch.maximum(self.scale, size)
        for weight in self.output.parameters():
            weight.mul_(self.scale / wider)
        self.scale.copy_(wider)

    def inputs(
        self,
        layout: Layout,
        state: Tensor,
        hidden_state: Tensor,
        previous_actions: Tensor,
        elapsed: Tensor,
        first_rows: Tensor,
    ) -> CriticInputs:
        """From [row, ...]. `elapsed` is a share of the step limit, and `first_rows` names the row
        at which each row's episode began."""
        tokens = state_tokens(layout, state, previous_actions)
        family, sizes = layout.family, map(layout.family.state_features, _SIDES)
        there = [
            shown(family, "state", side, each[..., :size]).T.to(state.dtype).contiguous()
            for side, each, size in zip(_SIDES, tokens, sizes, strict=True)
        ]
        sides = [each.permute(2, 1, 0) for each in tokens]
        hidden = (
            hidden_state[..., : self._n_hidden].permute(2, 1, 0).tensor_split([layout.n_agents], 1)
        )
        sides = [torch.cat(pair) for pair in zip(sides, hidden, strict=True)]
        if not layout.n_enemies:  # a minimum over no entities is undefined
            sides[1], there[1] = (nn.functional.pad(e, (0, 0, 0, 1)) for e in (sides[1], there[1]))
        health = [
            mask if column is None else side[column].clamp(min=0) * mask
            for side, mask, column in zip(sides, there, self._health, strict=True)
        ]
        derived = [[mask, strength.sqrt()] for mask, strength in zip(there, health, strict=True)]

        counts, strengths, roots = (
            [each.sum(0) for each in pair] for pair in (there, health, [d[1] for d in derived])
        )
        at_first = [each[first_rows] + 1e-3 for each in strengths]
        n_units = (counts[0] + counts[1])[first_rows].clamp(min=1)
        totals = [n_units.rsqrt(), n_units / 16 - 1, elapsed, 6 * (elapsed - 0.7).relu()]
        totals += [each / 5 - 1 for each in counts]
        totals += [2 * now / first - 1 for now, first in zip(strengths, at_first, strict=True)]
        for ours, theirs in (counts, strengths, roots):
            totals += [
                (4 * ((ours + 0.1) / (theirs + 0.1)).log()).clamp(-4, 4),
                (ours - theirs) / 2,
            ]

        aims = None
        if family.attacks:
            aims = attacked_enemies(layout, previous_actions)[..., : layout.n_enemies]
            aims = aims.permute(1, 2, 0).to(state.dtype).contiguous() * there[0][:, None]
            attackers = aims.sum(0)
            pressure = (attackers / (8 * health[1] + 0.1)).clamp(max=2)
            derived[0] += [(aims * each).sum(1) for each in (health[1], pressure)]
            derived[1] += [attackers / 2, pressure]
        if self._axes:
            for features, more in zip(
                derived, self._geometry(sides, there, health, aims), strict=True
            ):
                features += more
        ally, enemy = (
            torch.cat([torch.stack(features), 2 * side]).mul_(mask)
            for features, side, mask in zip(derived, sides, there, strict=True)
        )
        return CriticInputs(ally, enemy, torch.stack(totals))

    def _geometry(
        self, sides: list[Tensor], there: list[Tensor], health: list[Tensor], aims: Tensor | None
    ) -> list[list[Tensor]]:
        """For each side, features of [entity, row] on how near its opponents are."""
        east, north = (
            sides[0][ours][:, None] - sides[1][theirs]
            for ours, theirs in zip(*self._axes, strict=True)
        )
        distance = east.square_().add_(north.square_()).sqrt_()  # [ally, enemy, row]
        distance += _FAR * (1 - there[0][:, None]) + _FAR * (1 - there[1])
        if not self.usual_distance and len(near := (least := distance.amin(1))[least < _FAR]):
            self.usual_distance.copy_(near.median())
        distance /= self.usual_distance.clamp(min=1e-6)
        nearest = [distance.amin(1), distance.amin(0)]
        found = []
        for least in nearest:
            behind = (4 * (least - least.amin(0))).clamp(max=3)  # the side's most exposed entity
            found.append([least.clamp(max=3) - 1, (4 * least - 4).clamp(-1, 1), behind])
        for radius in _RADII:
            within = (4 * radius + 0.5 - 4 * distance).clamp_(0, 1)
            found[0].append(within.sum(1).sqrt())
            found[1].append(within.sum(0).sqrt())
        # Whom each side's entities would hit if they took their nearest opponent.
        hunted = (1 + 8 * (nearest[1] - distance)).clamp_(min=0) * there[1]
        found[0].append((hunted / hunted.sum(0).clamp(min=1)).sum(1) / (4 * health[0] + 0.5))
        if aims is not None:
            found[0].append((4 * (aims * (distance - 1)).sum(1)).clamp(-2, 2))
        return found
