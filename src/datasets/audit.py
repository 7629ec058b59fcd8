"""What a user should know of data that was read: what was left out, and what looks wrong."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats.folders import find_parts
from sd_cql.datasets.formats.reading import Selection
from sd_cql.datasets.metadata import METADATA_FILE
from sd_cql.utils.text import counted

_MOST_NAMED = 5
_RETURN_MARGIN = 1.5  # an enemy that recovers can pay out more than the best return


def doubts(selection: Selection, episodes: Episodes, best_return: float | None) -> Iterator[str]:
    """`episodes` are those of `selection`."""
    runs, returns = selection.runs, episodes.returns
    by_run = np.split(returns, np.cumsum([run.count for run in runs])[:-1])
    for run, own in zip(runs, by_run, strict=True):
        if run.unread:
            yield left_out(run.unread)
        stated = run.metadata.return_mean if run.metadata and run.count == run.total else None
        if stated is not None and not math.isclose(stated, own.mean(), rel_tol=1e-3, abs_tol=1e-3):
            yield (
                f"{run.folder / METADATA_FILE} describes other data: its mean return is "
                f"{stated:.2f}, not {own.mean():.2f}"
            )
    if len(runs) == 2:
        if abs(runs[0].count - runs[1].count) > 1:
            fewer = min(run.count for run in runs)
            yield (
                f"the mixture is not half and half: it has {runs[0].count:,} medium and "
                f"{runs[1].count:,} expert episodes; offline_data_size={2 * fewer} evens it"
            )
        if by_run[0].mean() > by_run[1].mean():
            yield (
                f"the medium data earns more than the expert data ({by_run[0].mean():.2f} against "
                f"{by_run[1].mean():.2f}); check that the folders are not swapped"
            )
    yield from _copies(selection, episodes)
    yield from implausible(selection.task.episode_limit, best_return, episodes.lengths, returns)
    if missing := int((~episodes.has_final).sum()):
        yield no_final(missing)
    if not episodes.terminated.any() and episodes.lengths.min() < selection.task.episode_limit:
        yield "no episode has 'terminated' set, so each counts as cut short, and is bootstrapped"


def implausible(
    limit: int, best_return: float | None, lengths: NDArray[np.int64], returns: NDArray[np.float64]
) -> Iterator[str]:
    if lengths.max() > limit:
        yield (
            f"an episode has {lengths.max():,} steps, past the task's limit of {limit:,}; "
            "check that the data is of this task"
        )
    if best_return and returns.max() > _RETURN_MARGIN * best_return:
        yield (
            f"an episode earns {returns.max():.2f}, but the task pays about {best_return:g} at "
            "most; check the rewards' scale"
        )
    if not returns.any():
        yield "every episode's return is 0; check the 'reward' array"


def left_out(paths: Sequence[Path]) -> str:
    names = ", ".join(map(str, paths[:_MOST_NAMED]))
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return (
        f"not read: {names}{more}; choose a run folder with offline_data_name, and name its "
        "files part_0.h5, part_1.h5, ..."
    )


def no_final(count: int) -> str:
    return (
        f"no final observation is logged for {counted(count, 'episode')}; each is taken to end at "
        "its last step, which next-observation losses skip"
    )


def pool_fingerprint(selection: Selection) -> str:
    """A hash of all the files that a random subset is chosen from."""
    digest = hashlib.sha256()
    for path in (each for run in selection.runs for each in find_parts(run.folder)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _copies(selection: Selection, episodes: Episodes) -> Iterator[str]:
    seen: dict[bytes, Path] = {}
    start = 0
    for part in (each for run in selection.runs for each in run.parts):
        stop = start + int((part.lengths + 1).sum())
        digest = hashlib.sha256(episodes.state[start:stop].data)
        digest.update(episodes.actions[start:stop].data)
        if (first := seen.setdefault(digest.digest(), part.path)) != part.path:
            yield f"{part.path} holds the same episodes as {first}; remove it if it is a copy"
        start = stop
