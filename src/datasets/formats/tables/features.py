"""A table's feature columns as a matrix, with one column for each category of a text column."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.tables.cells import Cells
from sd_cql.utils.errors import InputError

_MOST_FEATURES = 4096


class Feature(NamedTuple):
    name: str
    column: str
    values: NDArray[Any]  # [row]: numbers, or a category's codes
    code: int | None = None  # the category that this feature marks


def read_features(
    cells: Cells, names: Sequence[str], needed: NDArray[np.bool_], skipped: Collection[str] = ()
) -> tuple[list[Feature], list[str]]:
    """The features, and the columns that hold nothing to learn from. `needed` rows must be full."""
    features, idle = [], []
    for name in (each for each in names if each not in skipped):
        if (values := cells.numbers.get(name)) is None:
            labels = cells.labels[name]
            codes = np.unique(labels.codes[needed]).tolist()
            idle += [name] * (len(codes) < 2)
            for code in (each for each in codes if each >= 0 and len(codes) > 1):
                features.append(Feature(f"{name}={labels.names[code]}", name, labels.codes, code))
        elif np.isnan(values).all():
            idle.append(name)
        else:
            fix = f"fill it in, or leave the column out with --map ignore={name}"
            cells.refuse_any(needed & np.isnan(values), f"'{name}' has no value", fix)
            features.append(Feature(name, name, values))
    if len(features) > _MOST_FEATURES:
        raise InputError(
            f"{cells.file.path} gives {len(features):,} features, past the limit of "
            f"{_MOST_FEATURES:,}; leave some columns out with --map ignore=NAME"
        )
    return features, idle


def matrix(features: Sequence[Feature], rows: NDArray[Any]) -> NDArray[np.float32]:
    """[row, feature]"""
    result = np.empty((len(rows), len(features)), np.float32)
    for place, each in enumerate(features):
        result[:, place] = (
            each.values[rows] if each.code is None else each.values[rows] == each.code
        )
    return np.nan_to_num(result, copy=False)
