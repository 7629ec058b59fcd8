"""Standardising the columns of observations and states, by statistics of the training episodes.

A scaling is a tensor, [2, feature]: a shift and a scale for each feature of the observation's
own, enemy and ally tokens, and then of the state's. So it fits every team size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.entities import KINDS, Entities, shown
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family, Kind, Layout, Vector
from sd_cql.components.tensors import upload

_PARTS: tuple[tuple[Vector, Kind], ...] = (
    *(("obs", kind) for kind in KINDS),
    ("state", "enemy"),
    ("state", "ally"),
)
_MOST_VALUES = 2**23  # of one task's observations that are measured
_ALIKE = 4  # columns of one name are pooled if that widens none of them more than this
_FARTHEST_MEAN = 2  # from zero, in standard deviations, of a column whose zeros mean "unseen"
_FARTHEST = 100  # of a scaled value; a column that was all but constant has a tiny scale

Columns = dict[tuple[Vector, Kind, str], NDArray[np.float32]]


def fit_scaling(sources: Sequence[Episodes]) -> Tensor:
    """From the states and from what living agents observed, leaving out absent entities."""
    family, found = sources[0].layout.family, defaultdict(list)
    for episodes in sources:
        for vector, kind, tokens in _tokens(episodes):
            for name, values in zip(family.names(vector, kind), tokens.T, strict=True):
                found[vector, kind, name].append(values)
    columns: Columns = {key: np.concatenate(parts) for key, parts in found.items()}
    pairs = [
        _shift_and_scale(family, columns, vector, kind, name)
        for vector, kind in _PARTS
        for name in family.names(vector, kind)
    ]
    scaling = torch.tensor(pairs, dtype=torch.float32).T.contiguous()
    scaling[1].clamp_(min=torch.finfo(torch.float32).tiny)
    return scaling


def _shift_and_scale(
    family: Family, columns: Columns, vector: Vector, kind: Kind, name: str
) -> tuple[float, float]:
    """Columns of one name and a like spread are treated alike, so their differences keep a meaning.

    Distances keep theirs too: the axes of an offset or a position have one scale. An offset or a
    strength is never shifted. A column of zeros and ones stays as it is.
    """
    roles = family.roles
    kinds = [each for each in KINDS if len(columns.get((vector, each, name), ()))]

    def pooled(axis: str, chosen: Sequence[Kind] = kinds) -> NDArray[np.float64]:
        parts = [columns.get((vector, each, axis), np.zeros(0)) for each in chosen]
        return np.concatenate([[], *parts], dtype=np.float64)

    pair = roles.offset if vector == "obs" else roles.position
    if vector == "obs" and name in roles.centred:
        spreads = [pooled(axis).std() for axis in (pair if name in pair else [name])]
        return pooled(name).mean(), max(spreads) or 1
    is_fixed = name == roles.strength or (vector == "obs" and name in pair)
    if not (is_fixed or name in pair) and any(
        pooled(name).std() > _ALIKE * pooled(name, [each]).std() for each in kinds
    ):
        kinds = [kind]
    axes = [pooled(axis, kinds) for axis in (pair if name in pair else [name])]
    axes, values = [each for each in axes if len(each)], pooled(name, kinds)
    if name == roles.present or not len(values) or np.isin(np.concatenate(axes), (0, 1)).all():
        return 0, 1
    mean, spread = values.mean(), max(each.std() for each in axes)
    if is_fixed or spread <= abs(mean) * np.finfo(np.float32).eps:
        return 0, max(np.sqrt(np.square(each).mean()) for each in axes)
    if any(each != "own" and family.presence_column(vector, each) is None for each in kinds):
        # Zeros stand for an unseen entity, so a usual one must not be moved onto them.
        mean -= np.clip(mean, -_FARTHEST_MEAN * spread, _FARTHEST_MEAN * spread)
    return mean, spread


def scaled_tokens(family: Family, scaling: Tensor | None, seen: Entities) -> Entities:
    """Observed entities, [..., entity, feature], in the network's units."""
    if scaling is None:
        return seen
    pairs = zip(KINDS, seen, strict=True)
    parts = (_scaled(family, scaling, "obs", kind, each, seen.own) for kind, each in pairs)
    return Entities(*(each.clamp(-_FARTHEST, _FARTHEST) for each in parts))


def scaled_vectors(
    layout: Layout, scaling: Tensor | None, vector: Vector, values: Tensor, limit: float = _FARTHEST
) -> Tensor:
    """Flat observations or states, [..., column], in the network's units."""
    if scaling is None:
        return values
    result = values.clone()
    own = values[..., _columns(layout, "obs", "own", values.device)] if vector == "obs" else None
    for kind in (kind for each, kind in _PARTS if each == vector):
        if len(columns := _columns(layout, vector, kind, values.device)):
            tokens = _scaled(layout.family, scaling, vector, kind, values[..., columns], own)
            result[..., columns] = tokens.clamp(-limit, limit)
    return result


def _scaled(
    family: Family, scaling: Tensor, vector: Vector, kind: Kind, tokens: Tensor, own: Tensor | None
) -> Tensor:
    """An absent entity becomes zeros. `own` is the observer's token, unscaled."""
    sizes = [len(family.names(*part)) for part in _PARTS]
    place = _PARTS.index((vector, kind))
    if not sizes[place]:
        return tokens
    shift, scale = scaling[:, sum(sizes[:place]) : sum(sizes[: place + 1])].unbind()
    if own is not None and kind != "own" and (centred := family.roles.centred):
        own_names, names = family.names("obs", "own"), family.names("obs", kind)
        origin = own[..., [own_names.index(name) if name in centred else 0 for name in names]]
        shift = origin.where(own.new_tensor([name in centred for name in names]) > 0, shift)
    return ((tokens - shift) / scale).where(shown(family, vector, kind, tokens)[..., None], 0)


def _tokens(episodes: Episodes) -> Iterator[tuple[Vector, Kind, NDArray[np.float32]]]:
    """The entities that are there, [entity, feature], in a fixed sample of the steps."""
    layout, rows = episodes.layout, episodes.step_rows
    if len(rows) > (most := _MOST_VALUES // (layout.n_agents * layout.obs_size) + 1):
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    flat = {"obs": episodes.obs[rows][episodes.living[rows]], "state": episodes.state[rows]}
    for vector, kind in _PARTS:
        if len(columns := _columns(layout, vector, kind, torch.device("cpu"))):
            tokens = torch.from_numpy(flat[vector])[:, columns]
            yield vector, kind, tokens[shown(layout.family, vector, kind, tokens)].numpy()


@cache
def _columns(layout: Layout, vector: Vector, kind: Kind, device: torch.device) -> Tensor:
    """[entity, feature]; no entities if the kind has no features."""
    columns = np.array(layout.columns(vector, kind), np.int64)
    return upload(columns.reshape(-1, len(layout.family.names(vector, kind)) or 1), device)
