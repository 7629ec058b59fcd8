"""One part: its shapes, and its episodes as checked rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import living_agents
from sd_cql.components.layout import Layout, TaskSpec
from sd_cql.datasets.formats.endings import faulty_episode, read_endings
from sd_cql.datasets.formats.hdf5 import REPLACE, blocks, check_array, opened, read
from sd_cql.utils.errors import InputError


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
    has_final: NDArray[np.bool_]  # the final observation was logged
    has_alive: bool = False  # the file says which agents are in play

    def select(self, chosen: NDArray[Any]) -> "Part":
        return Part(
            self.path,
            self.episodes[chosen],
            self.lengths[chosen],
            self.has_final[chosen],
            self.has_alive,
        )

    def read_into(self, rows: dict[str, NDArray[Any]]) -> None:
        """Fill arrays of `row_formats`, and any `alive`, with exactly these episodes' rows."""
        with opened(self.path) as file:
            for name, target in rows.items():
                start = 0
                for block in blocks(file[name], self.episodes) if name in file else ():
                    values = self._read_rows(file[name], block)
                    if target.ndim == 1 and values.shape[1] > 1:
                        values = self._for_the_team(name, values)
                    stored = target[start : start + len(values)]
                    self._store(name, values.reshape(stored.shape), stored, start)
                    start += len(values)
        if self.has_alive:
            absent, available = ~rows["alive"], rows["avail_actions"]
            rows["actions"][absent], available[absent] = 0, np.arange(available.shape[-1]) == 0
        elif "alive" in rows:
            rows["alive"][:] = living_agents(None, rows["avail_actions"])
        self._check_endings(rows)
        self._check_actions(rows)
        rows["avail_actions"][self._last_rows()[~self.has_final]] = False

    def _read_rows(self, array: h5py.Dataset, block: slice) -> NDArray[Any]:
        """[row, number]. A final row that was not logged repeats the one before it."""
        counts = self.lengths[block] + 1
        logged = self.lengths[block] + self.has_final[block]
        episodes, slots = np.nonzero(np.arange(counts.max()) < counts[:, None])
        padded = read(array, self.episodes[block], logged.max())
        values: NDArray[Any] = padded[episodes, np.minimum(slots, logged[episodes] - 1)]
        return values

    def _for_the_team(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        """From [row, agent] to [row]. An episode ends when it has for every agent."""
        if name == "reward" and not np.allclose(values, values[:, :1], atol=0, equal_nan=True):
            raise InputError(
                f"{self.path} has rewards that differ between agents; store the team's, as in "
                "reward = reward.sum(axis=2)"
            )
        team: NDArray[Any] = values[:, 0] if name == "reward" else values.min(1)
        return team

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
        rows["terminated"][last[~self.has_final] - 1] = True  # there is nothing to bootstrap from
        rows["reward"][last[rows["terminated"][last - 1]]] = 0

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
        raise faulty_episode(self.path, self.episodes[index], f"{fault} at step {step}")


def count_episodes(path: Path, task: TaskSpec) -> int:
    """Check that a file has every array, in the task's shapes. Reads no data."""
    shapes = {name: shape for name, (shape, _) in row_formats(task.layout).items()}
    with opened(path) as file:
        shapes |= {name: () for name in ("filled", "truncated") if name in file}
        shapes |= {"alive": shapes["actions"]} if "alive" in file else {}
        missing = [name for name in shapes if not isinstance(file.get(name), h5py.Dataset)]
        if missing:
            raise InputError(
                f"{path} lacks the arrays {', '.join(missing)}; add them, or {REPLACE}"
            )
        for name in shapes:
            check_array(path, name, file[name])
        frame = "filled" if "filled" in shapes else "terminated"
        episodes, slots = file[frame].shape[:2]
        if not episodes or not slots:
            raise InputError(f"{path} holds no episodes; {REPLACE}")
        for name in shapes:
            if file[name].shape[:2] != (episodes, slots):
                raise InputError(
                    f"{path}: '{name}' has shape {file[name].shape}, but '{frame}' has "
                    f"{episodes} episodes of {slots} slots; {REPLACE}"
                )
        for name, shape in shapes.items():
            forms = (shape, shape or (task.layout.n_agents,))  # a team's number, for each agent
            if file[name].shape[2:] not in (*forms, *((*each, 1) for each in forms)):
                raise InputError(
                    f"{path} is not data of {task.name}: a step of '{name}' has shape "
                    f"{file[name].shape[2:]}, not {shape}; move it to its own task's folder, or "
                    "correct the layout if the family is your own"
                )
    return int(episodes)


def measure(path: Path, episodes: NDArray[np.int64]) -> Iterator[Part]:
    """These episodes of a file, block by block."""
    with opened(path) as file:
        for block in blocks(file["reward"], episodes):
            endings = read_endings(path, file, episodes[block])
            yield Part(path, episodes[block], *endings, has_alive="alive" in file)
