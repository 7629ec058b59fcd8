"""What a user should know of data that was read: its copies, and what looks wrong."""

import hashlib
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats.folders import find_parts
from sd_cql.datasets.formats.reading import Selection
from sd_cql.datasets.metadata import METADATA_FILE
from sd_cql.utils.text import counted

# Multiples of the best return. An enemy that recovers pays more than it, and so does a drawn
# army where rewards are scaled by another one.
_USUAL_MARGIN, _LARGEST_MARGIN = 1.5, 2.5


class Limits(Protocol):
    @property
    def episode_limit(self) -> int: ...
    @property
    def best_return(self) -> float | None: ...


def doubts(selection: Selection, episodes: Episodes, task: Limits) -> Iterator[str]:
    """`episodes` are those of `selection`."""
    runs, returns = selection.runs, episodes.returns
    by_run = np.split(returns, np.cumsum([run.count for run in runs])[:-1])
    for run, own in zip(runs, by_run, strict=True):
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
    yield from implausible(task, episodes.lengths, returns)
    is_ours = all(run.metadata for run in runs)  # then `convert` has said how episodes end
    if not is_ours and (missing := int((~episodes.has_final).sum())):
        yield no_final(missing)
    if not (is_ours or episodes.terminated.any()) and episodes.lengths.min() < task.episode_limit:
        yield "no episode has 'terminated' set, so each counts as cut short, and is bootstrapped"


def implausible(
    task: Limits, lengths: NDArray[np.int64], returns: NDArray[np.float64]
) -> Iterator[str]:
    limit, best_return = task.episode_limit, task.best_return
    if lengths.max() > limit:
        yield (
            f"an episode has {lengths.max():,} steps, past the task's limit of {limit:,}; "
            "check that the data is of this task"
        )
    if best_return and (
        returns.mean() > _USUAL_MARGIN * best_return
        or returns.max() > _LARGEST_MARGIN * best_return
    ):
        yield (
            f"an episode earns {returns.max():.2f}, but the task pays about {best_return:g} at "
            "most; check the rewards' scale"
        )
    if not returns.any():
        yield "every episode's return is 0; check the 'reward' array"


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


def copies(hashes: Sequence[Hashable]) -> str | None:
    """How many episodes repeat an earlier one, given each one's hash; None if none does."""
    if not (count := len(hashes) - len(set(hashes))):
        return None
    share = f"{count:,} of {len(hashes):,} episodes ({count / len(hashes):.0%})"
    return f"{share} {'is a copy' if count == 1 else 'are copies'} of another, identical one"
