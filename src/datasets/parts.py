"""One part: padded arrays of shape [episode, slot, ...], read a block at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import ROW_FIELDS
from sd_cql.components.layout import Layout, TaskSpec
from sd_cql.datasets.folders import is_pickle
from sd_cql.datasets.pickles import as_hdf5
from sd_cql.utils.errors import InputError

BLOCK_BYTES = 16 << 20
_REPLACE = "download or collect it again"


def row_formats(layout: Layout) -> dict[str, tuple[tuple[int, ...], type[np.generic]]]:
    """The shape and type of one row of each array of `Episodes`."""
    return {
        "obs": ((layout.n_agents, layout.obs_size), np.float32),
        "state": ((layout.state_size,), np.float32),
        "avail_actions": ((layout.n_agents, layout.n_actions), np.bool_),
        "actions": ((layout.n_agents,), np.int64),
        "reward": ((), np.float32),
        "terminated": ((), np.bool_),
    }


@dataclass(frozen=True, eq=False)
class Part:
    """Some episodes of a file whose shapes fit the task."""

    path: Path
    episodes: NDArray[np.int64]  # their places in the file, ascending
    lengths: NDArray[np.int64]  # in steps

    def read_into(self, rows: dict[str, NDArray[Any]]) -> None:
        """Fill arrays of `row_formats` that have exactly as many rows as these episodes."""
        with _opened(self.path) as file:
            for name, target in rows.items():
                start = 0
                for block in _blocks(file[name], self.episodes):
                    counts = self.lengths[block] + 1
                    padded = _read(file[name], self.episodes[block], counts.max())
                    values = padded[np.arange(counts.max()) < counts[:, None]]
                    stored = target[start : start + len(values)]
                    self._store(name, values.reshape(stored.shape), stored, start)
                    start += len(values)
        self._check_endings(rows)
        self._check_actions(rows)

    def _store(self, name: str, values: NDArray[Any], stored: NDArray[Any], start: int) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            stored[:] = values
        if stored.dtype.kind == "f":
            self._refuse(~np.isfinite(stored), f"'{name}' holds NaN or infinity", start)
        elif values.dtype != stored.dtype:
            allowed = "0 or 1" if stored.dtype.kind == "b" else "a whole number"
            self._refuse(stored != values, f"'{name}' holds a value that is not {allowed}", start)

    def _check_endings(self, rows: dict[str, NDArray[Any]]) -> None:
        last = self._last_rows()
        misplaced = rows["terminated"].copy()
        misplaced[last] &= ~misplaced[last - 1]  # a flag may stay up in the final row
        misplaced[last - 1] = False
        self._refuse(misplaced, "'terminated' is set outside the last filled slot but one")
        rows["terminated"][last] = False
        rows["reward"][last] = 0

    def _check_actions(self, rows: dict[str, NDArray[Any]]) -> None:
        actions, available, last = rows["actions"], rows["avail_actions"], self._last_rows()
        highest = available.shape[-1] - 1
        within = actions.clip(0, highest)
        outside = actions != within
        unavailable = ~np.take_along_axis(available, within[..., None], axis=-1)[..., 0]
        # The final row's action was never played, so any will do; make it safe to look up.
        available[last, :, 0] |= ~available[last].any(axis=-1)
        unusable = outside[last] | unavailable[last]
        actions[last] = np.where(unusable, available[last].argmax(axis=-1), actions[last])
        outside[last] = unavailable[last] = False
        self._refuse(outside, f"an action is outside the range 0 to {highest}")
        self._refuse(unavailable, "an action is marked unavailable in 'avail_actions'")

    def _last_rows(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths + 1) - 1

    def _refuse(self, faulty: NDArray[np.bool_], fault: str, start: int = 0) -> None:
        """Name the first fault, if any. `faulty` is [row, ...] and begins at row `start`."""
        if not faulty.any():
            return
        row = start + int(np.unravel_index(faulty.argmax(), faulty.shape)[0])
        last = self._last_rows()
        index = np.searchsorted(last, row)
        step = row - last[index] + self.lengths[index]
        raise _faulty_episode(self.path, self.episodes[index], f"{fault} at step {step}")


def count_episodes(path: Path, task: TaskSpec) -> int:
    """Check that a file has every array, in the task's shapes. Reads no data."""
    shapes = {name: shape for name, (shape, _) in row_formats(task.layout).items()} | {"filled": ()}
    with _opened(path) as file:
        missing = [name for name in shapes if not isinstance(file.get(name), h5py.Dataset)]
        if missing:
            raise InputError(f"{path} lacks the arrays {', '.join(missing)}; {_REPLACE}")
        for name in shapes:
            if file[name].dtype.kind not in "biuf" or file[name].ndim < 2:
                raise InputError(
                    f"{path}: '{name}' is not a numeric array of [episode, slot, ...]; {_REPLACE}"
                )
        episodes, slots = file["filled"].shape[:2]
        if not episodes or not slots:
            raise InputError(f"{path} holds no episodes; {_REPLACE}")
        for name in ROW_FIELDS:
            if file[name].shape[:2] != (episodes, slots):
                raise InputError(
                    f"{path}: '{name}' has shape {file[name].shape}, but 'filled' has "
                    f"{episodes} episodes of {slots} slots; {_REPLACE}"
                )
        for name, shape in shapes.items():
            if file[name].shape[2:] not in (shape, (*shape, 1)):
                raise InputError(
                    f"{path} is not data of {task.name}: a step of '{name}' has shape "
                    f"{file[name].shape[2:]}, not {shape}; move it to its own task's folder, or "
                    "correct the layout if the family is your own"
                )
    return int(episodes)


def read_lengths(path: Path, episodes: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """The steps in each of these episodes, block by block."""
    with _opened(path) as file:
        slots = file["filled"].shape[1]
        for block in _blocks(file["filled"], episodes):
            filled = _read(file["filled"], episodes[block], slots).reshape(-1, slots)
            counts = np.count_nonzero(filled, axis=1).astype(np.int64)
            holed = (filled != (np.arange(slots) < counts[:, None])).any(axis=1)
            for faulty, fault in (
                (holed, "'filled' is not ones followed by zeros"),
                (counts < 2, "fewer than two slots are filled"),
            ):
                if faulty.any():
                    raise _faulty_episode(path, episodes[block][faulty.argmax()], fault)
            yield counts - 1


def _faulty_episode(path: Path, episode: int, fault: str) -> InputError:
    return InputError(
        f"{path}: {fault} in episode {episode}; correct or remove that episode, or {_REPLACE}"
    )


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty; {_REPLACE}")
        with _open(path) as file:
            yield file
    except InputError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        fix = "allow reading it" if isinstance(error, PermissionError) else _REPLACE
        raise InputError(f"{path} cannot be opened; {fix}") from error
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # all are h5py's
        raise InputError(f"{path} is truncated, damaged or not HDF5; {_REPLACE}") from error


def _open(path: Path) -> h5py.File:
    if is_pickle(path):
        return h5py.File(as_hdf5(path), "r")
    try:
        return h5py.File(path, "r", locking=False)  # network file systems often refuse a lock
    except OSError:
        return h5py.File(path, "r")  # HDF5 insists on one if the user's code has the file open


def _blocks(array: h5py.Dataset, episodes: NDArray[np.int64]) -> Iterator[slice]:
    """Split `episodes` into runs that lie within about `BLOCK_BYTES` of the padded array."""
    size = max(1, BLOCK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
    if array.chunks:  # follow the file's chunks, or each is decompressed several times
        chunk = array.chunks[0]
        size = size // chunk * chunk or min(chunk, 16 * size)
    edges = [0, *(np.flatnonzero(np.diff(episodes // size)) + 1), len(episodes)]
    yield from map(slice, edges, edges[1:])


def _read(array: h5py.Dataset, episodes: NDArray[np.int64], slots: int) -> NDArray[Any]:
    span: NDArray[Any] = array[episodes[0] : episodes[-1] + 1, :slots]
    return span if len(span) == len(episodes) else span[episodes - episodes[0]]
