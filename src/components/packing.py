"""Which tokens of a batch need computing, and where each one lies.

Blank tokens (dead or unseen entities) of one kind in one agent step are identical, so one
stands for all: attention sees it with the logarithm of their number added to its score. If the
family declares them absent, attention does not see it.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.entities import (
    ABSENT,
    KINDS,
    Entities,
    Extras,
    entity_counts,
    observation_tokens,
)
from sd_cql.components.layout import Layout
from sd_cql.components.tensors import upload


@dataclass(frozen=True, eq=False)
class Packing:
    """Packed tokens stand kind by kind, and within a kind by agent step."""

    widths: NDArray[np.int64]  # [time]: see Batch.widths
    sizes: list[int]  # [kind]: number of tokens
    members: Tensor  # [agent step, entity]: the token that stands for each entity
    log_counts: Tensor  # [agent step, entity]: log(entities it stands for); -inf for a repeat
    places: Tensor  # [token]: its place in the flattened [agent step, entity] table
    kept: tuple[Tensor, ...]  # per kind, [token]: its place among that kind's entities
    steps: tuple[Tensor, ...]  # per kind, [token]: its agent step
    lookups: tuple[Tensor, ...]  # per kind, `members` counted from that kind's first token

    def pack(self, entities: Entities) -> Entities:
        """From [agent step, entity, feature] to [token, feature], for each kind."""
        pairs = zip(entities, self.kept, strict=True)
        return Entities(*(dense.flatten(0, 1).index_select(0, kept) for dense, kept in pairs))

    def unpack(self, kind: int, packed: Tensor) -> Tensor:
        """One kind's tokens from [token, feature] back to [agent step, entity, feature]."""
        lookup = self.lookups[kind]
        return packed.index_select(0, lookup.flatten()).view(*lookup.shape, packed.shape[1])

    def doubled(self) -> "Packing":
        """For attention over two tokens for each entity; the second ones follow all the first."""
        count = self.members.shape[1]
        return replace(
            self,
            members=torch.cat([self.members, self.members + sum(self.sizes)], dim=1),
            log_counts=self.log_counts.repeat(1, 2),
            places=self.places + self.places // count * count,
        )

    def split(self, tokens: Tensor, kinds: int = len(KINDS)) -> Entities:
        """The tokens of the first few kinds, [token, width], by kind; the others are empty."""
        return Entities(*torch.split(tokens, self.sizes[:kinds] + [0] * (len(KINDS) - kinds)))


def blank_tokens(
    layout: Layout, obs: NDArray[np.float32], previous_actions: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Which of `observation_tokens` are all zero, [row, agent, entity]."""
    if layout.family.healer:
        rows, previous = (
            torch.from_numpy(obs).flatten(0, 1),
            torch.from_numpy(previous_actions).flatten(),
        )
        agents = torch.arange(len(rows)) % layout.n_agents
        tokens = observation_tokens(layout, Extras(), rows, previous, agents, agents)
        is_blank = torch.cat([~each.any(-1) for each in tokens], dim=1)
        return np.asarray(is_blank.unflatten(0, obs.shape[:2]))
    parts = []
    for kind, count in zip(KINDS, entity_counts(layout), strict=True):
        shape = *obs.shape[:2], count, layout.family.observed_features(kind)
        tokens_of_kind = obs[..., layout.obs_columns(kind)].reshape(shape)
        if (column := layout.family.presence_column("obs", kind)) is not None:
            parts.append(tokens_of_kind[..., column] <= 0)
            continue
        blank = ~(tokens_of_kind != 0).any(-1)
        if kind == "enemy" and layout.family.attacks:
            attacks = np.arange(len(layout.family.fixed_actions), layout.n_actions)
            blank &= previous_actions[..., None] != attacks
        parts.append(blank)
    return np.concatenate(parts, axis=-1)


def plan_packing(
    layout: Layout, blank: NDArray[np.bool_], widths: NDArray[np.int64], device: torch.device
) -> Packing:
    """Work out a packing on the host from `blank`, [agent step, entity]."""
    n_steps, n_entities = blank.shape
    members = np.empty(blank.shape, np.int64)
    log_counts = np.zeros(blank.shape, np.float32)
    sizes: list[int] = []
    places, kept, steps, lookups = [], [], [], []
    start = 0
    for kind, count in zip(KINDS, entity_counts(layout), strict=True):
        columns = slice(start, start + count)
        kind_blank = blank[:, columns]
        blanks_so_far = kind_blank.cumsum(1)
        repeat = kind_blank & (blanks_so_far > 1)
        stand_in = kind_blank & ~repeat
        lookup = (~repeat).cumsum().reshape(n_steps, count) - 1
        lookup = np.where(repeat, (lookup * stand_in).sum(1, keepdims=True), lookup)
        members[:, columns] = lookup + sum(sizes)
        log_counts[:, columns][stand_in] = np.log(blanks_so_far[:, -1:][stand_in.any(1)]).ravel()
        if layout.family.presence_column("obs", kind) is not None:
            log_counts[:, columns][stand_in] = ABSENT
        log_counts[:, columns][repeat] = -np.inf
        step, entity = np.nonzero(~repeat)
        sizes.append(len(step))
        places.append(step * n_entities + start + entity)
        kept.append(upload(step * count + entity, device))
        steps.append(upload(np.ascontiguousarray(step), device))
        lookups.append(upload(lookup, device))
        start += count
    tables = (upload(each, device) for each in (members, log_counts, np.concatenate(places)))
    members_table, log_count_table, place_table = tables
    return Packing(
        widths,
        sizes,
        members_table,
        log_count_table,
        place_table,
        tuple(kept),
        tuple(steps),
        tuple(lookups),
    )
