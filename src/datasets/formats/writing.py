"""Writing episodes in ODIS's format, with metadata."""

import hashlib
import io
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.metadata import METADATA_FILE, Metadata, fingerprint
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.signals import stop_if_signalled

PART_EPISODES = 2000
_CHUNK_EPISODES = 16
_CHUNK_SLOTS = 16
_MOST_PADDING = 1000  # slots; ODIS needs them up to the step limit, which is never above this

Compression = Literal["gzip", "lzf"]


def write_dataset(
    run: Path,
    task: TaskSpec,
    episodes: Episodes | Iterable[Episodes],
    *,
    engine: str,
    simulator_version: int | None,
    policy: str,
    seed: int | None,
    win_rate: float | None,
    compression: Compression = "gzip",
) -> Metadata:
    """Create the run folder `run`, whole or not at all. An existing dataset is never replaced.

    Episodes may come in pieces, of which one is held at a time; the fingerprint is then that of
    the pieces'. Every HDF5 library reads gzip; lzf is several times faster, but needs h5py.
    """
    numbers, returns, marks = itertools.count(), [], []
    try:
        if run.exists() and (not run.is_dir() or any(run.iterdir())):
            raise InputError(f"{run} already exists; choose another name, or remove it")
        with atomic(run) as draft:
            draft.mkdir()
            for piece in filter(len, [episodes] if isinstance(episodes, Episodes) else episodes):
                limit = task.episode_limit if task.episode_limit <= _MOST_PADDING else 0
                slots = max(limit, int(piece.lengths.max())) + 1
                for first in range(0, len(piece), PART_EPISODES):
                    chosen = np.arange(first, min(first + PART_EPISODES, len(piece)))
                    path = draft / f"part_{next(numbers)}.h5"
                    _write_part(path, piece, chosen, slots, compression)
                returns.append(piece.returns)
                marks.append(fingerprint(piece))
            if not returns:
                raise InputError(f"there are no episodes to write to {run}; collect at least one")
            joined = hashlib.sha256("".join(marks).encode()).hexdigest()[:16]
            metadata = Metadata(
                map=task.name,
                engine=engine,
                simulator_version=simulator_version,
                policy=policy,
                seed=seed,
                episodes=sum(map(len, returns)),
                return_mean=float(np.concatenate(returns).mean()),
                win_rate=None if win_rate is None else float(win_rate),
                fingerprint=marks[0] if len(marks) == 1 else joined,
            )
            metadata.write(draft / METADATA_FILE)
            stop_if_signalled()
    except OSError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot write {run} ({cause}); choose another folder") from error
    return metadata


def _write_part(
    path: Path, episodes: Episodes, chosen: NDArray[np.int64], slots: int, compression: Compression
) -> None:
    """Chunks that hold only padding are never written: HDF5 reads them as zeros."""
    chunk = (min(_CHUNK_EPISODES, len(chosen)), min(_CHUNK_SLOTS, slots))
    content = io.BytesIO()  # HDF5 can crash the process when a write to disk fails
    has_tails = bool(episodes.reward[episodes.starts + episodes.lengths].any())
    with h5py.File(content, "w") as file:
        stored: dict[str, h5py.Dataset] = {}
        for first in range(0, len(chosen), _CHUNK_EPISODES):
            block = episodes.select(chosen[first : first + _CHUNK_EPISODES])
            filled = np.arange(block.lengths.max() + 1) <= block.lengths[:, None]
            arrays = _odis_rows(block)
            if has_tails:
                arrays["truncated"] = np.array(block.reward != 0, np.uint8)[:, None]
                arrays["truncated"][block.step_rows] = 0
            for name, rows in arrays.items():
                if name not in stored:
                    stored[name] = file.create_dataset(
                        name,
                        (len(chosen), slots, *rows.shape[1:]),
                        rows.dtype,
                        chunks=(*chunk, *rows.shape[1:]),
                        compression=compression,
                    )
                padded = np.zeros((*filled.shape, *rows.shape[1:]), rows.dtype)
                padded[filled] = rows
                stored[name][first : first + len(block), : filled.shape[1]] = padded
    path.write_bytes(content.getbuffer())


def _odis_rows(episodes: Episodes) -> dict[str, NDArray[Any]]:
    stated = {} if episodes.alive is None else {"alive": episodes.alive.astype(np.uint8)}
    return {
        **stated,
        "obs": episodes.obs,
        "state": episodes.state,
        "actions": episodes.actions[..., None],
        "actions_onehot": np.eye(episodes.layout.n_actions, dtype=np.float32)[episodes.actions],
        "avail_actions": episodes.avail_actions.astype(np.int32),
        "reward": episodes.reward[:, None],
        "terminated": episodes.terminated[:, None].astype(np.uint8),
        "filled": np.array(episodes.avail_actions.any(axis=(1, 2)), np.int64)[:, None],
    }
