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
_VALUES_AT_ONCE = 2**20
_FARTHEST_MEAN = 2  # from zero, in standard deviations, of a column whose zeros mean "unseen"


def fit_scaling(sources: Sequence[Episodes]) -> Tensor:
    """From what living agents observed, and from the states. Entities that are absent count not.

    Columns of one name share their statistics, so that a difference between two entities keeps
    its meaning. So do the axes of an offset, which is never shifted, and those of a position.
    Columns that hold only 0 and 1 stay as they are.
    """
    family = sources[0].layout.family
    columns: dict[tuple[Vector, str], _Moments] = defaultdict(_Moments)
    for episodes in sources:
        for vector, kind, tokens in _tokens(episodes):
            for name, values in zip(family.names(vector, kind), tokens.T, strict=True):
                columns[vector, name].add(values)

    roles, pairs = family.roles, []
    for vector, kind in _PARTS:
        for name in family.names(vector, kind):
            column = columns[vector, name]
            axes = next((each for each in (roles.offset, roles.position) if name in each), (name,))
            spread = max(columns[vector, axis].deviation for axis in axes)
            if name == roles.present or all(columns[vector, axis].is_flag for axis in axes):
                pairs.append((0.0, 1.0))
            elif name in roles.offset or not spread:
                pairs.append((0.0, max(columns[vector, axis].size for axis in axes)))
            else:
                # Where zeros stand for an unseen entity, a usual one must not be moved onto them.
                kept = _FARTHEST_MEAN * spread * _zeros_mean_unseen(family, vector, name)
                pairs.append((column.mean - np.clip(column.mean, -kept, kept), spread))
    return torch.tensor(pairs, dtype=torch.float32).T.contiguous()


def scaled_tokens(family: Family, scaling: Tensor | None, seen: Entities) -> Entities:
    """Observed entities, [..., entity, feature], in the network's units."""
    if scaling is None:
        return seen
    pairs = zip(KINDS, seen, strict=True)
    return Entities(*(_scaled(family, scaling, "obs", kind, each) for kind, each in pairs))


def scaled_vectors(
    layout: Layout, scaling: Tensor | None, vector: Vector, values: Tensor
) -> Tensor:
    """Flat observations or states, [..., column], in the network's units."""
    if scaling is None:
        return values
    result = values.clone()
    for kind in (kind for each, kind in _PARTS if each == vector):
        if len(columns := _columns(layout, vector, kind, values.device)):
            tokens = _scaled(layout.family, scaling, vector, kind, values[..., columns])
            result[..., columns] = tokens
    return result


def _scaled(family: Family, scaling: Tensor, vector: Vector, kind: Kind, tokens: Tensor) -> Tensor:
    """An absent entity becomes zeros."""
    sizes = [len(family.names(*part)) for part in _PARTS]
    place = _PARTS.index((vector, kind))
    if not sizes[place]:
        return tokens
    shift, scale = scaling[:, sum(sizes[:place]) : sum(sizes[: place + 1])].unbind()
    return ((tokens - shift) / scale).where(shown(family, vector, kind, tokens)[..., None], 0)


def _zeros_mean_unseen(family: Family, vector: Vector, name: str) -> bool:
    sides: tuple[Kind, ...] = ("enemy", "ally")
    return any(
        name in family.names(vector, kind) and family.presence_column(vector, kind) is None
        for kind in sides
    )


def _tokens(episodes: Episodes) -> Iterator[tuple[Vector, Kind, NDArray[np.float32]]]:
    """The entities that are there, [entity, feature], a few rows at a time."""
    layout, steps, living = episodes.layout, episodes.step_rows, episodes.living
    count = len(steps) * layout.n_agents * layout.obs_size // _VALUES_AT_ONCE + 1
    for rows in np.array_split(steps, count):
        flat = {"obs": episodes.obs[rows][living[rows]], "state": episodes.state[rows]}
        for vector, kind in _PARTS:
            if len(columns := _columns(layout, vector, kind, torch.device("cpu"))):
                tokens = torch.from_numpy(flat[vector])[:, columns]
                yield vector, kind, tokens[shown(layout.family, vector, kind, tokens)].numpy()


@cache
def _columns(layout: Layout, vector: Vector, kind: Kind, device: torch.device) -> Tensor:
    """[entity, feature]; no entities if the kind has no features."""
    columns = np.array(layout.columns(vector, kind), np.int64)
    return upload(columns.reshape(-1, len(layout.family.names(vector, kind)) or 1), device)


class _Moments:
    """Of one column. Sums are taken about its first value, so a large mean costs no precision."""

    def __init__(self) -> None:
        self.is_flag = True
        self._count, self._origin, self._sum, self._squares = 0, 0.0, 0.0, 0.0

    def add(self, values: NDArray[np.float32]) -> None:
        if len(values) and not self._count:
            self._origin = float(values[0])
        self.is_flag &= bool(((values == 0) | (values == 1)).all())
        offsets = values.astype(np.float64) - self._origin
        self._count += len(values)
        self._sum += float(offsets.sum())
        self._squares += float(offsets @ offsets)

    @property
    def mean(self) -> float:
        return self._origin + self._sum / max(self._count, 1)

    @property
    def deviation(self) -> float:
        """The standard deviation; 0 if it is mere rounding error."""
        variance = self._squares / max(self._count, 1) - (self.mean - self._origin) ** 2
        deviation = float(np.sqrt(max(variance, 0)))
        return deviation if deviation > abs(self.mean) * np.finfo(np.float32).eps else 0.0

    @property
    def size(self) -> float:
        """The root mean square."""
        return float(np.hypot(self.mean, self.deviation))
