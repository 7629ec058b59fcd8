"""The actor's inputs: an agent's tokens, with features that relate the entities to each other."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.entities import KINDS, Entities, Extras, token_sizes
from sd_cql.components.episodes import ranges
from sd_cql.components.layout import Family, Kind

if TYPE_CHECKING:
    from sd_cql.modules.kernels.actor_inputs import Columns

_GAIN = 2.5  # on every observed column, which are mostly within -1 and 1
_FAR = 1e6  # added to the distance of an entity that is not in sight


class ActorInputs(NamedTuple):
    """Agents are the last axis, so that sums over entities and features run along memory.

    The token of an entity that is not in sight is all zeros.
    """

    own: Tensor  # [feature, agent]
    enemy: Tensor  # [feature, entity, agent]; the first feature is 1 if it is in sight
    ally: Tensor
    unavailable: Tensor  # [action, agent]: 1 or 0


class PackedInputs(NamedTuple):
    """`ActorInputs` without the tokens of zeros, for the CPU's kernel. Each is flattened."""

    own: Tensor  # [agent, feature]
    enemy: Tensor  # [token, feature], one agent's after another's
    ally: Tensor
    slots: Tensor  # [enemy token]
    counts: Tensor  # [agent, 2]: of its enemy and ally tokens
    available: Tensor  # [agent, action]

    def parts(self, groups: Sequence[NDArray[np.int64]]) -> Iterator["PackedInputs"]:
        """The inputs of each group of agents."""
        counts = self.counts.numpy().reshape(-1, 2).T
        starts, (n_enemies, n_allies) = counts.cumsum(1) - counts, counts.sum(1)
        n_rows = counts.shape[1], n_enemies, n_allies, n_enemies, counts.shape[1], counts.shape[1]
        tables = [e.view(n, len(e) // max(n, 1)) for e, n in zip(self, n_rows, strict=True)]
        for agents in groups:
            enemies, allies = map(ranges, starts[:, agents], counts[:, agents])
            rows = map(torch.from_numpy, (agents, enemies, allies, enemies, agents, agents))
            yield PackedInputs(
                *(e.index_select(0, index).flatten() for e, index in zip(tables, rows, strict=True))
            )


class InputMaker(nn.Module):
    """It derives what the family's column roles allow, and has no weights.

    `forward` defines the features. `packed` computes the same ones faster, so change both.
    """

    def __init__(self, family: Family) -> None:
        super().__init__()
        self._family, roles = family, family.roles
        names = {kind: family.observed_names(kind) for kind in KINDS}
        self._health = {
            k: each.index(roles.health) for k, each in names.items() if roles.health in each
        }
        self._offset = {
            kind: [each.index(name) for name in roles.offset]
            for kind, each in names.items()
            if roles.offset and {*roles.offset} <= {*each}
        }
        sizes = token_sizes(family, Extras())
        blank = Entities(*(torch.zeros(1, 1, size) for size in sizes))
        available = torch.ones(1, len(family.fixed_actions) + family.attacks, dtype=torch.bool)
        self.sizes = [len(each) for each in self(blank, available)[:3]]

    def forward(self, features: Entities, available: Tensor) -> ActorInputs:
        """From [agent, entity, feature] and [agent, action]."""
        own, enemies, allies = (each.permute(2, 1, 0).contiguous() for each in features)
        own, can = own[:, 0], available.T.to(own.dtype).contiguous()
        in_reach = can[len(self._family.fixed_actions) :]
        # A minimum over no entities is undefined, and an exported policy must allow for none.
        if _is_exporting() or not (enemies.shape[1] and allies.shape[1]):
            enemies, allies, in_reach = (
                nn.functional.pad(each, (0, 0, 0, 1)) for each in (enemies, allies, in_reach)
            )
        sees_enemy, sees_ally = self._in_sight("enemy", enemies), self._in_sight("ally", allies)
        n_enemies, n_allies = sees_enemy.sum(0), sees_ally.sum(0)
        balance = (n_enemies - n_allies - 1) / (n_enemies + n_allies + 1)
        of_own = [n_enemies.clamp(max=1), balance, n_allies.sqrt() / 2 - 1]
        of_enemy, of_ally = [sees_enemy], [sees_ally]
        of_enemy += [own[column].expand_as(sees_enemy) for column in self._family.type_columns]

        if self._family.attacks:
            n_in_reach = in_reach.sum(0)
            of_own += [n_in_reach.clamp(max=1), n_in_reach.sqrt() / 2]
            # All agents see the same slots, so that they can break ties alike.
            slots = torch.ones_like(sees_enemy[:, :1]).cumsum(0)
            of_enemy.append((slots.log() - 1.5).expand_as(sees_enemy))
            if "enemy" in self._health:
                health = enemies[self._health["enemy"]] + _FAR * (1 - in_reach)
                of_enemy.append(in_reach * (1 + 100 * (health.amin(0) - health)).clamp(min=0))
        if {"own", "ally"} <= self._health.keys():
            of_ally.append(_GAIN * (allies[self._health["ally"]] - own[self._health["own"]]))
        if {"enemy", "ally"} <= self._offset.keys():
            enemy_places = [enemies[axis] for axis in self._offset["enemy"]]
            ally_places = [allies[axis] for axis in self._offset["ally"]]
            for_own, for_enemy = _geometry(enemy_places, ally_places, sees_enemy, sees_ally)
            of_own, of_enemy = of_own + for_own, of_enemy + for_enemy

        return ActorInputs(
            torch.cat([torch.stack(of_own), self._centred("own", own)]),
            torch.cat([torch.stack(of_enemy), self._centred("enemy", enemies)]).mul_(sees_enemy),
            torch.cat([torch.stack(of_ally), self._centred("ally", allies)]).mul_(sees_ally),
            1 - can,
        )

    def packed(self, features: Entities, available: Tensor) -> PackedInputs:
        from sd_cql.modules.kernels.actor_inputs import derive

        n_agents, tokens = len(available), tuple(each.contiguous().numpy() for each in features)
        own, enemy, ally = (
            np.empty((n_agents * each.shape[1], size), np.float32)
            for each, size in zip(tokens, self.sizes, strict=True)
        )
        slots, counts = np.empty(len(enemy), np.int64), np.empty((n_agents, 2), np.int64)
        can = available.contiguous().numpy()
        derive(self._columns, tokens, can, own, enemy, ally, slots, counts)
        n_enemies, n_allies = counts.sum(0)
        parts = own, enemy[:n_enemies], ally[:n_allies], slots[:n_enemies], counts, can
        return PackedInputs(*(torch.from_numpy(each.flatten()) for each in parts))

    @cached_property
    def _columns(self) -> "Columns":
        from sd_cql.modules.kernels.actor_inputs import Columns

        family, widest = self._family, max(token_sizes(self._family, Extras()))
        present = [family.presence_column("obs", kind) for kind in KINDS]
        return Columns(
            observed=np.array([family.observed_features(kind) for kind in KINDS]),
            present=np.array([-1 if each is None else each for each in present]),
            health=np.array([self._health.get(kind, -1) for kind in KINDS]),
            offset=np.array([self._offset.get(kind, [-1, -1]) for kind in KINDS]),
            types=np.array(family.type_columns, np.int64),
            shifts=np.array([self._shifts(kind, widest) for kind in KINDS], np.float32),
            gain=_GAIN,
            far=_FAR,
            n_fixed=len(family.fixed_actions),
            attacks=bool(family.attacks),
        )

    def _in_sight(self, kind: Kind, tokens: Tensor) -> Tensor:
        """`shown` as 1 or 0, [entity, agent]."""
        if (column := self._family.presence_column("obs", kind)) is not None:
            return tokens[column].sign().clamp(min=0)
        return tokens[: self._family.observed_features(kind)].abs().sum(0).sign()

    def _centred(self, kind: Kind, tokens: Tensor) -> Tensor:
        shift = tokens.new_tensor(self._shifts(kind, len(tokens)))
        return torch.add(shift.view(-1, *[1] * (tokens.ndim - 1)), tokens, alpha=_GAIN)

    def _shifts(self, kind: Kind, width: int) -> list[float]:
        """Lengths and healths are positive, so they are shifted to both sides of zero."""
        roles, names = self._family.roles, self._family.observed_names(kind)
        shifts = [-1.5 * (name in (roles.health, roles.distance)) for name in names]
        return shifts + [0] * (width - len(names))


def _is_exporting() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def _geometry(
    enemies: list[Tensor], allies: list[Tensor], sees_enemy: Tensor, sees_ally: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """Features of the agent and of each enemy, from x and y offsets, [entity, agent]."""
    (x, y), (ally_x, ally_y), unseen = enemies, allies, _FAR * (1 - sees_enemy)
    distance = (x * x + y * y).sqrt() + unseen
    least, sees_any = distance.amin(0), sees_enemy.amax(0)
    is_nearest = sees_enemy * (1 - (distance - least).sign())
    is_nearest = is_nearest / is_nearest.sum(0).clamp(min=1)

    team = sees_ally.sum(0) + 1
    from_centre = (
        (x - ally_x.sum(0) / team).square() + (y - ally_y.sum(0) / team).square()
    ).sqrt() + unseen
    across = x[:, None] - (ally_x + _FAR * (1 - sees_ally))
    from_allies = across.square_().add_((y[:, None] - ally_y).square_()).amin(1).sqrt()
    cover = (8 * (distance - from_allies)).clamp(-1, 2)  # how much nearer an ally is to it

    nearest = [
        6 * (least - 0.6) * sees_any,
        *(_GAIN * (is_nearest * each).sum(0) for each in enemies),
    ]
    exposure = 2 * cover.amin(0) * sees_any
    return [*nearest, exposure], [
        6 * (distance - least),
        6 * (from_centre - from_centre.amin(0)),
        cover,
    ]
