"""Opening a part, and reading its arrays of shape [episode, slot, ...] a block at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.folders import is_pickle
from sd_cql.datasets.formats.pickles import as_hdf5
from sd_cql.utils.errors import InputError

BLOCK_BYTES = 16 << 20
REPLACE = "download or collect it again"
MOST_SLOTS, MOST_EPISODES, _LARGEST_CHUNK = 100_001, 10**8, 1 << 30


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty; {REPLACE}")
        with _open(path) as file:
            yield file
    except InputError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        fix = "allow reading it" if isinstance(error, PermissionError) else REPLACE
        raise InputError(f"{path} cannot be opened; {fix}") from error
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # all are h5py's
        raise InputError(f"{path} is truncated, damaged or not HDF5; {REPLACE}") from error


def check_array(path: Path, name: str, array: h5py.Dataset) -> None:
    """Refuse an array that cannot be read here, from its header alone."""
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        raise InputError(
            f"{path}: '{name}' is not a numeric array of [episode, slot, ...]; {REPLACE}"
        )
    if array.shape[0] > MOST_EPISODES or array.shape[1] > MOST_SLOTS:
        raise InputError(
            f"{path}: '{name}' has shape {array.shape}, past the limit of {MOST_EPISODES:,} "
            f"episodes of {MOST_SLOTS:,} slots; save it as [episode, slot, ...], in smaller parts"
        )
    if math.prod(array.chunks or ()) * array.dtype.itemsize > _LARGEST_CHUNK:
        raise InputError(f"{path}: '{name}' has chunks of over 1 GiB; save it in smaller ones")
    pipeline = array.id.get_create_plist()
    for number, _, _, label in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{path}: '{name}' is compressed with HDF5 filter {number} ({label!r}), which is "
                "not installed; point HDF5_PLUGIN_PATH at it, or save the file with gzip"
            )


def blocks(array: h5py.Dataset, episodes: NDArray[np.int64]) -> Iterator[slice]:
    """Split `episodes` into runs that lie within about `BLOCK_BYTES` of the padded array."""
    size = max(1, BLOCK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
    if array.chunks:  # follow the file's chunks, or each is decompressed several times
        chunk = array.chunks[0]
        size = size // chunk * chunk or min(chunk, 16 * size)
    edges = [0, *(np.flatnonzero(np.diff(episodes // size)) + 1), len(episodes)]
    yield from map(slice, edges, edges[1:])


def read(
    array: h5py.Dataset, episodes: NDArray[np.int64], slots: int | None = None
) -> NDArray[Any]:
    """The first `slots` of these episodes, [episode, slot, number]."""
    span: NDArray[Any] = array[episodes[0] : episodes[-1] + 1, :slots]
    span = span.reshape(*span.shape[:2], -1)
    return span if len(span) == len(episodes) else span[episodes - episodes[0]]


def _open(path: Path) -> h5py.File:
    if is_pickle(path):
        return h5py.File(as_hdf5(path), "r")
    try:
        return h5py.File(path, "r", locking=False)  # network file systems often refuse a lock
    except OSError:
        return h5py.File(path, "r")  # HDF5 insists on one if the user's code has the file open
