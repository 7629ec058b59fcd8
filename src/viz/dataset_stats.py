"""Checking a dataset from end to end, a little at a time, and saying what it holds."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Layout
from sd_cql.datasets.audit import copies, implausible, no_final
from sd_cql.datasets.buffers.split import episode_ids
from sd_cql.datasets.footprint import row_bytes
from sd_cql.datasets.formats.parts import count_episodes
from sd_cql.datasets.formats.reading import count_run, read_in_pieces
from sd_cql.datasets.metadata import METADATA_FILE, Metadata, read_metadata
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import engine_label, scenes_of
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import counted, plain


@dataclass(frozen=True, eq=False)
class DatasetStats:
    """What a run folder, or one of its parts, holds."""

    path: Path
    task: Task
    metadata: Metadata | None
    parts: list[Path]
    returns: NDArray[np.float64]  # [episode]
    lengths: NDArray[np.int64]  # [episode], in steps
    cut_short: int
    wins: int | None  # inferred; None if the episodes do not show them
    hashes: list[str]  # [episode]
    warnings: list[str]

    @property
    def origin(self) -> str:
        if self.metadata is None:
            return f"no {METADATA_FILE} names its engine"
        if self.metadata.engine == "unknown":
            return f"{METADATA_FILE} does not say where it was played"
        return plain(
            f"played in {engine_label(self.metadata.engine, self.metadata.simulator_version)}"
        )

    @property
    def fits_metadata(self) -> bool:
        """Whether the metadata's figures are those of exactly these episodes."""
        return (
            self.metadata is not None
            and self.metadata.episodes == len(self.returns)
            and math.isclose(
                self.metadata.return_mean, self.returns.mean(), rel_tol=1e-3, abs_tol=1e-3
            )
        )


def dataset_stats(path: Path, task: Task) -> DatasetStats:
    """Put every episode through the checks that training makes."""
    if path.is_dir():
        metadata, counts = count_run(path, task)
    else:
        metadata, counts = read_metadata(path.parent), {path: count_episodes(path, task)}
    returns, lengths, wins, cut_short, without_final = [], [], [], 0, 0
    hashes: list[str] = []
    for file, count in counts.items():
        for episodes in read_in_pieces(file, count, task):
            returns.append(episodes.returns)
            lengths.append(episodes.lengths)
            hashes += episode_ids(episodes)
            cut_short += len(episodes) - int(episodes.terminated.sum())
            without_final += int((~episodes.has_final).sum())
            wins.append(None if without_final else _wins(task, episodes))
    total = None if None in wins else sum(filter(None, wins))
    joined = np.concatenate(returns), np.concatenate(lengths)
    warnings = list(implausible(task, joined[1], joined[0]))
    if without_final and not metadata:  # `convert` has said how its episodes end
        warnings.append(no_final(without_final))
    return DatasetStats(
        path, task, metadata, list(counts), *joined, cut_short, total, hashes, warnings
    )


def describe(found: DatasetStats) -> str:
    """The statistics, for a terminal."""
    returns, lengths = found.returns, found.lengths
    on_disk = sum(part.stat().st_size for part in found.parts)
    in_memory = int((lengths + 1).sum()) * row_bytes(found.task.layout)
    maker = (
        f"; policy {found.metadata.policy}, seed {found.metadata.seed}".removesuffix(", seed None")
        if found.metadata
        else ""
    )
    rows = {
        "origin": found.origin + maker,
        "size": f"{counted(len(lengths), 'episode')}, {counted(lengths.sum(), 'step')}, "
        f"{counted(len(found.parts), 'part')}; {on_disk / 2**20:,.1f} MiB on disk, "
        f"{in_memory / 2**20:,.1f} MiB in memory",
        "return": f"mean {returns.mean():.2f}, standard deviation {returns.std():.2f}, "
        f"median {np.median(returns):.2f}, from {returns.min():.2f} to {returns.max():.2f}",
        "win rate": _win_rate(found),
        "length": f"mean {lengths.mean():.1f}, median {np.median(lengths):g}, "
        f"from {lengths.min()} to {lengths.max()}; {found.cut_short:,} cut short",
    }
    if repeated := copies(found.hashes):
        rows["copies"] = repeated
    if found.metadata and found.path.is_dir() and not found.fits_metadata:
        rows["warning"] = (
            f"{METADATA_FILE} describes other data: {counted(found.metadata.episodes, 'episode')} "
            f"with a mean return of {found.metadata.return_mean:.2f}"
        )
    lines = [f"  {name:<8}  {text}" for name, text in rows.items()]
    lines += [f"  warning   {text}" for text in found.warnings]
    return "\n".join(map(plain, [f"{found.task.name}: {found.path}", *lines]))


def shared_episodes(datasets: Sequence[DatasetStats]) -> Iterator[str]:
    """A line for each dataset that repeats episodes of an earlier one."""
    first: dict[str, Path] = {}
    for found in datasets:
        sources = Counter(first.setdefault(each, found.path) for each in found.hashes)
        del sources[found.path]
        for source, count in sources.items():
            share = f"{count:,} of its {len(found.hashes):,}"
            yield plain(f"Warning: {found.path} holds the same episodes as {source}: {share}")


def describe_columns(name: str, layout: Layout) -> str:
    """The name of every observation column, an entity to a line."""
    lines = [f"{name}: {counted(layout.n_agents, 'agent')}, observation columns"]
    start = 0
    for entity, features in layout.observed_entities():
        last = start + len(features) - 1
        columns = f"{start}-{last}" if last > start else str(start)
        lines.append(f"  {columns:<9} {entity:<9} {', '.join(features)}")
        start = last + 1
    return "\n".join(map(plain, lines))


def _wins(task: Task, episodes: Episodes) -> int | None:
    try:
        return sum(scene.won for scene in scenes_of(task, episodes))
    except InputError:  # nothing says what winning is in this family
        return None


def _win_rate(found: DatasetStats) -> str:
    if found.metadata and found.fits_metadata and found.metadata.win_rate is not None:
        return f"{found.metadata.win_rate:.1%}, from {METADATA_FILE}"
    if found.wins is None:
        return "unknown: the arrays do not record wins"
    return f"{found.wins / len(found.returns):.1%}, inferred from how each episode ends"
