"""The tokeniser: flat observations and states, cut into one feature vector per entity."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.layout import Family, Kind, Layout, Vector
from sd_cql.components.tensors import upload

KINDS: tuple[Kind, ...] = ("own", "enemy", "ally")
ABSENT = -1e4  # added to an absent entity's attention score; finite, in case all are absent


class Entities(NamedTuple):
    """One tensor per kind, each [..., entity, feature]. Tokens always stand in this order."""

    own: Tensor
    enemy: Tensor
    ally: Tensor


class Extras(NamedTuple):
    """What an agent's own token holds besides its observation and previous action."""

    id_bits: int = 0  # binary digits of the agent's number
    return_to_go: bool = False
    one_hot_id: bool = False  # as wide as the team, so `token_sizes` leaves it out
    patients: bool = True  # a healer's enemy tokens show the agents that its actions target


def entity_counts(layout: Layout) -> tuple[int, int, int]:
    """How many tokens of each kind an agent has."""
    return 1, layout.n_targets, layout.n_agents - 1


def shown(family: Family, vector: Vector, kind: Kind, tokens: Tensor) -> Tensor:
    """Which of these tokens, [..., entity, feature], describe an entity: [..., entity].

    The family's `present` column says. Without one, a token of zeros is unseen or dead.
    """
    if (column := family.presence_column(vector, kind)) is not None:
        return tokens[..., column] > 0
    sizes = tokens.abs().sum(-1)
    return torch.ones_like(sizes, dtype=torch.bool) if kind == "own" else sizes > 0


def occupied(family: Family, vector: Vector, kind: Kind, tokens: Tensor) -> Tensor:
    """1 for each slot that is not declared empty, and 0 for the others: [..., entity]."""
    if family.presence_column(vector, kind) is None:
        return tokens.new_ones(tokens.shape[:-1])
    return shown(family, vector, kind, tokens).to(tokens.dtype)


def attention_offsets(family: Family, features: Entities) -> Tensor | None:
    """What hides absent entities from attention, [agent, entity]; None if none is declared.

    Tokens of zeros that no `present` column rules out are attended to, as in UPDeT and ODIS.
    """
    return _offsets(family, "obs", KINDS, features)


def state_offsets(family: Family, allies: Tensor, enemies: Tensor) -> Tensor | None:
    """`attention_offsets` for `state_tokens`, [row, entity], allies first."""
    return _offsets(family, "state", ("ally", "enemy"), (allies, enemies))


def _offsets(
    family: Family, vector: Vector, kinds: Sequence[Kind], parts: Sequence[Tensor]
) -> Tensor | None:
    if all(family.presence_column(vector, kind) is None for kind in kinds):
        return None
    slots = [occupied(family, vector, *pair) for pair in zip(kinds, parts, strict=True)]
    return ABSENT * (1 - torch.cat(slots, dim=-1))


def without_absent(family: Family, vector: Vector, kind: Kind, tokens: Tensor) -> Tensor:
    """With zeros for each entity that is declared absent, whatever its slot held."""
    if family.presence_column(vector, kind) is None:
        return tokens
    return tokens.where(shown(family, vector, kind, tokens)[..., None], 0)


def split_observation(layout: Layout, obs: Tensor, agents: Tensor | None) -> Entities:
    """Cut observations, [agent step, feature], into entities.

    `agents` numbers the observers. Without it, a healer's entities stay as they were observed.
    """
    parts = []
    for kind, count in zip(KINDS, (1, layout.n_enemies, layout.n_agents - 1), strict=True):
        columns = obs.index_select(-1, _columns(layout, "obs", kind, obs.device))
        parts.append(columns.unflatten(-1, (count, layout.family.observed_features(kind))))
    return by_target(layout, Entities(*parts), agents)


def by_target(layout: Layout, seen: Entities, agents: Tensor | None) -> Entities:
    """With one enemy token for each action that has a target, and zeros for the absent."""
    pairs = zip(KINDS, seen, strict=True)
    seen = Entities(*(without_absent(layout.family, "obs", kind, each) for kind, each in pairs))
    if not layout.family.healer:
        return seen
    blanks = layout.n_targets - layout.n_enemies
    seen = seen._replace(enemy=torch.nn.functional.pad(seen.enemy, (0, 0, 0, blanks)))
    return seen if agents is None else _with_patients(layout, seen, agents)


def _with_patients(layout: Layout, seen: Entities, agents: Tensor) -> Entities:
    """For a healer, token j of the enemies becomes agent j, and the allies the nearest enemies.

    So a network that scores one action for each enemy token scores a heal from its patient.
    """
    own, enemies, allies = seen
    family, count = layout.family, layout.n_targets
    is_healer = own[..., family.observed_names("own").index(str(family.healer)), None] > 0
    slots = torch.arange(count, device=own.device)
    places = torch.where(slots == agents[:, None], count, slots - (slots > agents[:, None]).long())
    padded = torch.nn.functional.pad(allies, (0, 0, 0, count + 2 - layout.n_agents))
    patients = padded.gather(1, places[..., None].expand_as(enemies))

    distances = enemies[..., family.observed_names("enemy").index(str(family.roles.distance))]
    is_seen = (enemies != 0).any(-1)
    order = torch.where(is_seen, distances, torch.inf).argsort(dim=1)
    marked = torch.cat([is_seen[..., None].to(own.dtype), enemies[..., 1:]], dim=-1)
    nearest = marked.gather(1, order[:, : layout.n_agents - 1, None].expand_as(allies))
    return Entities(own, patients.where(is_healer, enemies), nearest.where(is_healer, allies))


def token_sizes(family: Family, extras: Extras) -> tuple[int, int, int]:
    """The number of features in each kind of token that `observation_tokens` makes."""
    own, enemy, ally = map(family.observed_features, KINDS)
    own += family.compact_actions + extras.id_bits + extras.return_to_go
    return own, enemy + family.attacks, ally


def observation_tokens(
    layout: Layout,
    extras: Extras,
    obs: Tensor,
    previous_actions: Tensor,
    agents: Tensor,
    returns: Tensor,
) -> Entities:
    """What an agent's network reads: its observation, its previous action and any `extras`.

    `obs` is [agent step, feature]. The others are [agent step]: `agents` holds each agent's
    number, and `returns` the team's return-to-go.
    """
    seen = split_observation(layout, obs, agents if extras.patients else None)
    return with_extras(layout, extras, seen, previous_actions, agents, returns)


def with_extras(
    layout: Layout,
    extras: Extras,
    seen: Entities,
    previous_actions: Tensor,
    agents: Tensor,
    returns: Tensor,
) -> Entities:
    own, enemy, ally = seen
    added = [compact_action(layout.family, previous_actions)]
    if extras.id_bits:
        places = torch.arange(extras.id_bits - 1, -1, -1, device=own.device)
        added.append((agents[:, None] + 1) // 2**places % 2)
    if extras.one_hot_id:
        added.append(agents[:, None] == torch.arange(layout.n_agents, device=own.device))
    if extras.return_to_go:
        added.append(returns[:, None])
    own = torch.cat([own, *(each[:, None].to(own.dtype) for each in added)], dim=-1)
    if layout.family.attacks:
        attacked = attacked_enemies(layout, previous_actions)
        enemy = torch.cat([enemy, attacked[..., None].to(own.dtype)], dim=-1)
        enemy = without_absent(layout.family, "obs", "enemy", enemy)
    return Entities(own, enemy, ally)


def split_state(layout: Layout, state: Tensor) -> tuple[Tensor, Tensor]:
    """Cut states, [row, feature], into allies and enemies: [row, entity, feature]."""

    def side(kind: Kind, count: int) -> Tensor:
        columns = state.index_select(-1, _columns(layout, "state", kind, state.device))
        tokens = columns.unflatten(-1, (count, layout.family.state_features(kind)))
        return without_absent(layout.family, "state", kind, tokens)

    return side("ally", layout.n_agents), side("enemy", layout.n_enemies)


def state_token_sizes(family: Family) -> tuple[int, int]:
    """The number of features in each kind of token that `state_tokens` makes."""
    return family.state_features("ally") + family.compact_actions, family.state_features("enemy")


def state_tokens(layout: Layout, state: Tensor, previous_actions: Tensor) -> tuple[Tensor, Tensor]:
    """The allies, each with its previous action, and the enemies: [row, entity, feature]."""
    allies, enemies = split_state(layout, state)
    actions = compact_action(layout.family, previous_actions).to(state.dtype)
    allies = torch.cat([allies, actions], dim=-1)
    return without_absent(layout.family, "state", "ally", allies), enemies


def compact_action(family: Family, actions: Tensor) -> Tensor:
    """One-hot actions with all attacks in one entry; all false for NO_ACTION."""
    entries = torch.arange(family.compact_actions, device=actions.device)
    return actions.clamp(max=family.compact_actions - 1)[..., None] == entries


def attacked_enemies(layout: Layout, actions: Tensor) -> Tensor:
    """Which target each action has, [..., target]; none in a family without attacks."""
    enemies = torch.arange(layout.n_targets, device=actions.device)
    return actions[..., None] == len(layout.family.fixed_actions) + enemies


@cache
def _columns(layout: Layout, vector: Vector, kind: Kind, device: torch.device) -> Tensor:
    return upload(np.array(layout.columns(vector, kind), dtype=np.int64), device)
