"""Sorting a table's rows by episode, member and step, and refusing doubled or missing ones.

A *frame* is one step of one episode. A *span* is the rows of one member, an agent or another
entity, in one episode.
"""

import heapq
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.hdf5 import MOST_SLOTS
from sd_cql.datasets.formats.tables.cells import MISSING, Cells, Labels, as_number
from sd_cql.datasets.formats.tables.columns import Columns

Indices = NDArray[np.int32]
_TOLERANCE = 0.25  # of the interval between steps, for times that were rounded


@dataclass(frozen=True, eq=False)
class Clock:
    """The episodes of a log, and how their steps are numbered."""

    names: list[str]  # [episode]
    first: NDArray[np.float64]  # [episode]: the number of its first step
    counts: NDArray[np.int64]  # [episode], in frames
    interval: float

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Each episode's first frame."""
        return np.cumsum(self.counts) - self.counts

    def step_name(self, episode: int, time: int) -> str:
        step = self.first[episode] + time * self.interval
        return f"step {step:.12g} of episode {self.names[episode]}"


@dataclass(frozen=True, eq=False)
class Rows:
    """Where each of a sorted table's rows belongs. Every array is [row]."""

    cells: Cells
    episode: Indices
    member: Labels
    time: Indices  # steps since its episode's first

    @cached_property
    def opens(self) -> NDArray[np.bool_]:
        """Whether it is the first of its span."""
        return _changes(self.episode) | _changes(self.member.codes)

    def who(self, row: int) -> str:
        return self.member.names[int(self.member.codes[row])]

    def slots(self, counted: NDArray[np.bool_], reuse: bool) -> Indices:
        """Each row's place in its episode's team, or -1 if none of its span is `counted`.

        With `reuse`, a member that comes late takes the place of one that has gone.
        """
        firsts = np.flatnonzero(self.opens)
        sizes = np.diff(firsts, append=len(self.time))
        kept = np.flatnonzero(np.logical_or.reduceat(counted, firsts))
        episodes, places = self.episode[firsts[kept]], np.full(len(firsts), -1, np.int32)
        places[kept] = np.arange(len(kept)) - np.searchsorted(episodes, episodes)
        begins, ends = self.time[firsts[kept]], self.time[(firsts + sizes - 1)[kept]]
        if reuse and begins.any():
            order = np.lexsort((begins, episodes))
            places[kept[order]] = _packed(*(e[order].tolist() for e in (episodes, begins, ends)))
        return np.repeat(places, sizes)


def order_agents(cells: Cells, columns: Columns) -> tuple[Rows, Clock]:
    """Sorts `cells`."""
    episode, member = _episodes(cells, columns), _key(cells, columns.single["agent"])
    steps = _steps(cells, columns.single["step"])
    first = np.full(len(episode.names), np.inf)
    np.minimum.at(first, episode.codes, steps)
    steps -= first[episode.codes]
    interval = _interval(steps)
    clock = Clock(episode.names, first, np.zeros(len(first), np.int64), interval)
    time = _times(cells, steps, interval, columns.single["step"])
    del steps
    np.maximum.at(clock.counts, episode.codes, time + 1)
    rows = _sorted(cells, episode.codes, member, time, clock)
    _check_no_step_is_missing(rows, clock)
    return rows, clock


def order_entities(cells: Cells, columns: Columns, clock: Clock) -> Rows:
    """Sorts `cells`. Without a column of steps, each row's time is 0."""
    own, member = _episodes(cells, columns), _key(cells, columns.single["entity"])
    places = {name: place for place, name in enumerate(clock.names)}
    episode = np.array([places.get(name, -1) for name in own.names], np.int32)[own.codes]
    if (episode < 0).any():
        row = int(episode.argmin())
        cause = f"no agent has a row in episode {own.names[own.codes[row]]}"
        cells.refuse(row, cause, "name the episodes alike in both tables")
    time = np.zeros(len(episode), np.int32)
    if name := columns.single.get("step"):
        time = _times(cells, _steps(cells, name) - clock.first[episode], clock.interval, name)
        # One step more is allowed, as the entities may be logged after the last action too.
        outside = (time < 0) | (time > clock.counts[episode])
        cells.refuse_any(outside, "no agent has a row in this step", "number the steps alike")
        if time.min() > 0:
            cause = "this step follows the agents' last, and no entity has a row in their first"
            cells.refuse_any(time == clock.counts[episode], cause, "number the steps alike")
    return _sorted(cells, episode, member, time, clock)


def _key(cells: Cells, name: str) -> Labels:
    """A column of ids. One that stands for a lost value would split an episode or an agent."""
    codes, names = labels = cells.labels.pop(name)
    cells.refuse_any(codes < 0, f"'{name}' is empty", "fill it in, or remove that row")
    words = [code for code, each in enumerate(names) if as_number(each) is None]
    is_stray = len(words) == 1 < len(names) and (codes == words[0]).sum() == 1
    for code in words:
        if is_stray or names[code].lower() in MISSING:
            like = "a lone word among numbers" if is_stray else "which reads as a missing value"
            cause = f"'{name}' holds {names[code]!r}, {like}"
            cells.refuse_any(codes == code, cause, "correct it, or give that one another name")
    return labels


def _episodes(cells: Cells, columns: Columns) -> Labels:
    joined, *others = (_key(cells, name) for name in columns.episode)
    for other in others:
        width = len(other.names)
        pairs, codes = np.unique(joined.codes * np.int64(width) + other.codes, return_inverse=True)
        names = [f"{joined.names[e // width]}/{other.names[e % width]}" for e in pairs.tolist()]
        joined = Labels(codes.astype(np.int32), names)
    return joined


def _steps(cells: Cells, name: str) -> NDArray[np.float64]:
    steps = cells.numbers.pop(name)
    cells.refuse_any(np.isnan(steps), f"'{name}' is empty", "fill it in, or remove that row")
    return steps


def _interval(offsets: NDArray[np.float64]) -> float:
    """The usual distance between steps, which need not be 1."""
    gaps = np.diff(np.unique(offsets.round(6)))
    if not len(gaps) or (gaps == 1).any():
        return 1.0
    usual = gaps[gaps < (1 + _TOLERANCE) * gaps.min()]
    return float(usual.mean())


def _times(cells: Cells, offsets: NDArray[np.float64], interval: float, name: str) -> Indices:
    offsets /= interval
    fix = "number each episode's steps 0, 1, 2, ..."
    too_far = f"'{name}' is over {MOST_SLOTS - 1:,} steps from its episode's first"
    cells.refuse_any(np.abs(offsets) >= MOST_SLOTS - 1, too_far, fix)
    time = offsets.round().astype(np.int32)
    offsets -= time
    cells.refuse_any(np.abs(offsets) > _TOLERANCE, f"'{name}' does not rise evenly", fix)
    return time


def _sorted(cells: Cells, episode: Indices, member: Labels, time: Indices, clock: Clock) -> Rows:
    keys = episode * np.int64(len(member.names)) + member.codes
    keys *= int(time.max()) + 1
    keys += time
    order = keys.argsort(kind="stable")
    del keys
    cells.keep(order)
    rows = Rows(cells, episode[order], member.take(order), time[order])
    if (is_doubled := ~rows.opens & ~_changes(rows.time)).any():
        row = int(is_doubled.argmax())
        step = clock.step_name(int(rows.episode[row]), int(rows.time[row]))
        first = cells.file.place(int(cells.rows[row - 1]))
        cells.refuse(
            row,
            f"{rows.who(row)!r} has a second row in {step}, after {first}",
            "remove one, or if they are of two episodes, name every column that tells them apart, "
            "as in --map episode=run,episode",
        )
    return rows


def _check_no_step_is_missing(rows: Rows, clock: Clock) -> None:
    def refuse(episode: int, time: int) -> None:
        row = int(((rows.episode == episode) & (rows.time > time)).argmax())
        cause = f"{clock.step_name(episode, time)} is missing before this row"
        rows.cells.refuse(row, cause, "add its rows, or remove or split that episode")

    values, counts = np.unique(clock.first, return_counts=True)
    usual = values[counts.argmax()]
    if 2 * counts.max() > len(clock.first) and (clock.first > usual).any():
        late = int((clock.first > usual).argmax())
        refuse(late, round((usual - clock.first[late]) / clock.interval))
    if (sparse := np.bincount(rows.episode) < clock.counts).any():  # too many frames to mark
        times = np.unique(rows.time[rows.episode == sparse.argmax()])
        refuse(int(sparse.argmax()), int((times != np.arange(len(times))).argmax()))
    seen = np.zeros(clock.counts.sum(), bool)
    seen[clock.starts[rows.episode] + rows.time] = True
    if not seen.all():
        episode = int(np.searchsorted(clock.starts, seen.argmin(), "right")) - 1
        refuse(episode, int(seen.argmin() - clock.starts[episode]))


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _packed(episodes: list[int], begins: list[int], ends: list[int]) -> list[int]:
    """The fewest places that keep spans apart. They come by episode, and then by beginning."""
    places: list[int] = []
    taken: list[tuple[int, int]] = []  # a heap of each place's last step, with the place
    for index, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        if index and episodes[index] != episodes[index - 1]:
            taken = []
        places.append(heapq.heappop(taken)[1] if taken and taken[0][0] < begin else len(taken))
        heapq.heappush(taken, (end, places[-1]))
    return places
