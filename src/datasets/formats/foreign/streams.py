"""Cutting a log's arrays into chunks of whole episodes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.formats.foreign.containers import Log
from sd_cql.datasets.formats.foreign.roles import BOUNDS, FLAGS, ROLES
from sd_cql.datasets.formats.hdf5 import MOST_SLOTS
from sd_cql.utils.errors import InputError
from sd_cql.utils.memory import require_memory

Rows = dict[str, NDArray[Any]]  # by role, each [row, ...]
Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]
SEEN = ("obs", "state", "avail_actions")
_CHUNK_BYTES = 32 << 20
_RESETS = "an episode's last next observation is the following episode's first, so it is not used"


class Chunk(NamedTuple):
    """Whole episodes, as they were logged."""

    steps: Rows  # each flag is [step, agent]
    lengths: Numbers  # [episode]
    finals: Rows  # what was seen after each episode's last step
    has_final: Flags  # [episode]: its row in `finals` was logged
    places: Numbers  # [step, axis]: each step's row, or its episode and slot


@dataclass(frozen=True)
class Reading:
    """A log that is being read: the array in each role, and what was filled in or left out."""

    path: Path
    task: TaskSpec
    names: Mapping[str, str]
    notes: dict[str, None] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def refuse(self, cause: str, fix: str) -> NoReturn:
        """`{role}` in either text stands for that role's array."""
        message = f"{cause}; {fix}"
        for role in ROLES:
            message = message.replace(f"{{{role}}}", self.names.get(role, role))
        raise InputError(f"{self.path}: {message}")

    def refuse_any(self, faulty: Flags, places: Numbers | None, cause: str, fix: str) -> None:
        """`faulty` is [row, ...]. Without `places`, its rows are the log's."""
        if faulty.any():
            row = int(np.unravel_index(faulty.argmax(), faulty.shape)[0])
            *episode, step = [row] if places is None else places[row]
            place = f"episode {episode[0]:,}, step {step:,}" if episode else f"row {step:,}"
            self.refuse(f"{cause} in {place}", fix)

    def flags(self, role: str, values: NDArray[Any], places: Numbers | None) -> Flags:
        """From the team's flags or each agent's to [row, agent]."""
        n_agents, shape = self.task.layout.n_agents, values.shape[1:]
        if shape not in ((), (1,), (1, 1), (n_agents,), (n_agents, 1)):
            cause = f"a step of '{{{role}}}' has shape {shape}"
            self.refuse(cause, "give one flag, or one for each agent")
        cause = f"'{{{role}}}' holds a value other than 0 or 1"
        self.refuse_any((values != 0) & (values != 1), places, cause, "save it as true and false")
        return np.broadcast_to(values.reshape(len(values), -1) != 0, (len(values), n_agents))


def chunks(reading: Reading, log: Log) -> Iterator[Chunk]:
    """Arrays are [time, ...], or padded as [episode, slot, ...]."""
    arrays = {role: log[name] for role, name in reading.names.items()}
    lengths = arrays.pop("lengths", None)
    count = arrays["obs"].shape[0]
    is_padded = "filled" in arrays or (
        lengths is not None and lengths.shape[0] == count and len(arrays["obs"].shape) > 3
    )
    frame = arrays["obs"].shape[: 1 + is_padded]
    if odd := [role for role, each in arrays.items() if each.shape[: len(frame)] != frame]:
        shapes = ", ".join(f"'{{{role}}}' {arrays[role].shape}" for role in ("obs", *odd))
        reading.refuse(f"it has arrays of unequal lengths ({shapes})", "give each a row a step")
    if len(arrays["obs"].shape) > 3 and not is_padded:
        reading.refuse(
            f"'{{obs}}' has shape {arrays['obs'].shape}, not [time, agent, feature]",
            "for [episode, slot, ...], name the array that gives the lengths with --map "
            "lengths=NAME or filled=NAME",
        )
    if not count:
        return
    width = sum(math.prod(each.shape[1:]) for each in arrays.values())
    require_memory(8 * width, f"a row of {reading.path}", "row")
    size = max(_CHUNK_BYTES // max(4 * width, 1), 1)
    counts = lengths and _counts(reading, lengths.read(slice(None)))
    yield from (_padded if is_padded else _flat)(reading, arrays, counts, size)


def _counts(reading: Reading, lengths: NDArray[Any]) -> Numbers:
    if lengths.size != len(lengths) or not ((lengths >= 1) & (lengths % 1 == 0)).all():
        reading.refuse("'{lengths}' is no list of lengths", "give each episode's number of steps")
    return lengths.ravel().astype(np.int64)


def _flat(reading: Reading, arrays: Log, counts: Numbers | None, size: int) -> Iterator[Chunk]:
    total, whole = arrays["obs"].shape[0], slice(None)
    require_memory(16 * total * reading.task.layout.n_agents, f"{reading.path}", "file")
    flags = {
        role: reading.flags(role, arrays.pop(role).read(whole), None)
        for role in FLAGS
        if role in arrays
    }
    flagged = np.zeros((total, 1), bool) | np.any(list(flags.values()), axis=0)
    stops = _given_stops(reading, arrays, counts, total)
    if "alive" in arrays:  # then a flagged agent may come back
        flags["alive"] = reading.flags("alive", arrays.pop("alive").read(whole), None)
        if stops is None:
            reading.refuse_any(
                flagged.all(1) & ~flags["alive"].any(1),
                None,
                "an end flag is up, but '{alive}' has no agent in play,",
                "let '{alive}' tell who was in play before each step",
            )
        flagged = ((flagged | ~flags["alive"]).all(1) & (flagged & flags["alive"]).any(1))[:, None]
    if stops is None:
        stops = _flagged_stops(flagged)
        _check_lengths(reading, stops, total)
    else:
        early = flagged.all(1)
        early[stops - 1] = False
        flag, bound = (next((r for r in e if r in reading.names), "") for e in (FLAGS, BOUNDS))
        cause = f"'{{{flag}}}' or another flag ends an episode that '{{{bound}}}' continues,"
        reading.refuse_any(early, None, cause, "leave the wrong one out with --map ignore=NAME")
    start = first = 0
    while first < len(stops):
        last = max(int(np.searchsorted(stops, start + size, "right")), first + 1)
        span, lengths = slice(start, int(stops[last - 1])), np.diff([start, *stops[first:last]])
        if lengths.max() >= MOST_SLOTS:
            reading.refuse(f"no episode ends within {MOST_SLOTS:,} rows", "set the end flags")
        steps = {role: each.read(span) for role, each in arrays.items()}
        steps |= {role: each[span] for role, each in flags.items()}
        places = np.arange(span.start, span.stop)[:, None]
        yield _with_next(reading, Chunk(steps, lengths, {}, np.zeros(len(lengths), bool), places))
        start, first = span.stop, last


def _given_stops(
    reading: Reading, arrays: Log, counts: Numbers | None, total: int
) -> Numbers | None:
    """The row after each episode's last, where arrays other than the end flags tell."""
    stops = {}
    if counts is not None:
        if counts.sum() != total:
            cause = f"'{{lengths}}' adds up to {counts.sum():,} steps, but '{{obs}}' has {total:,}"
            reading.refuse(cause, "correct it")
        stops["lengths"] = counts.cumsum()
    if "episode" in arrays:
        ids = arrays.pop("episode").read(slice(None)).reshape(total, -1)
        stops["episode"] = np.append(np.flatnonzero((ids[1:] != ids[:-1]).any(1)) + 1, total)
        if len(np.unique(ids, axis=0)) < len(stops["episode"]):
            cause = "'{episode}' comes back to an episode that it has left"
            reading.refuse(cause, "sort the rows by episode, and then by step")
    if "first" in arrays:
        firsts = reading.flags("first", arrays.pop("first").read(slice(None)), None)
        stops["first"] = np.append(np.flatnonzero(firsts[1:].all(1)) + 1, total)
    if len({each.tobytes() for each in stops.values()}) > 1:
        cause = " and ".join(f"'{{{role}}}'" for role in stops) + " give different episodes"
        reading.refuse(cause, "leave the wrong one out with --map ignore=NAME")
    return next(iter(stops.values()), None)


def _flagged_stops(flagged: Flags) -> Numbers:
    """An episode stops once each agent has been flagged, whether or not its flag stays up."""
    total = len(flagged)
    rows = np.where(flagged, np.arange(total, dtype=np.int32)[:, None], total)
    ends = np.minimum.accumulate(rows[::-1])[::-1].max(1)
    stops = [0]
    while stops[-1] < total and ends[stops[-1]] < total:
        stops.append(int(ends[stops[-1]]) + 1)
    return np.array(stops[1:], np.int64)


def _check_lengths(reading: Reading, stops: Numbers, total: int) -> None:
    """Of episodes that only the end flags divide."""
    lengths, limit = np.diff(stops, prepend=0), reading.task.episode_limit
    rest = total - lengths.sum()
    if "truncated" not in reading.names and ((lengths > limit).any() or rest >= limit):
        flag = "done" if "done" in reading.names else "terminated"
        reading.refuse(
            f"'{{{flag}}}' lets an episode go on for {lengths.max(initial=rest + 1):,} steps, past "
            f"the task's limit of {limit:,}",
            "add the time-outs, as an array 'truncated'"
            + ", or if it marks first rows, add --map first={done}" * (flag == "done"),
        )
    if rest:
        reading.note("the rows after the last ending are of no whole episode, and were left out")


def _padded(reading: Reading, arrays: Log, counts: Numbers | None, size: int) -> Iterator[Chunk]:
    """`filled` covers the final observation's slot, as in PyMARL. Lengths count the steps."""
    total, n_slots = arrays["obs"].shape[:2]
    for role in arrays.keys() & set(BOUNDS):
        reading.refuse(
            f"'{{{role}}}' is of no use in padded arrays", f"add --map ignore={{{role}}}"
        )
    if counts is not None and (len(counts) != total or counts.max() > n_slots):
        reading.refuse("'{lengths}' does not fit the episodes of '{obs}'", "correct it")
    for first in range(0, total, size):
        span = slice(first, min(first + size, total))
        block = {role: each.read(span) for role, each in arrays.items()}
        if "filled" in block:
            filled = block.pop("filled").reshape(span.stop - first, n_slots, -1).max(-1)
            used = np.count_nonzero(filled, axis=1)
            if (filled != (np.arange(n_slots) < used[:, None])).any() or not used.all():
                reading.refuse("'{filled}' is not ones followed by zeros", "correct it")
        elif counts is not None:
            used = counts[span]
        episode, slot = np.nonzero(np.arange(n_slots) < used[:, None])
        places = np.column_stack([first + episode, slot])
        rows = {role: each[episode, slot] for role, each in block.items()}
        rows |= {role: reading.flags(role, rows[role], places) for role in FLAGS if role in rows}
        lasts = np.cumsum(used) - 1
        lengths = _played(reading, rows, used, places) if counts is None else counts[span]
        if not np.isin(used - lengths, (0, 1)).all():
            reading.refuse("'{lengths}' and '{filled}' give different episodes", "correct one")
        if counts is not None and (flags := [rows[role] for role in FLAGS if role in rows]):
            early = np.any(flags, axis=0).all(1) & (slot < lengths[episode] - 1)
            cause, fix = "'{lengths}' goes on after the end flag", "count only the steps played"
            reading.refuse_any(early, places, cause, fix)
        is_step = slot < lengths[episode]
        finals = {role: rows[role][lasts] for role in (*SEEN, "alive") if role in rows}
        steps = {role: each[is_step] for role, each in rows.items()}
        yield _with_next(reading, Chunk(steps, lengths, finals, used > lengths, places[is_step]))


def _played(reading: Reading, rows: Rows, used: Numbers, places: Numbers) -> Numbers:
    """Each episode's steps: its filled slots, less one that holds only a final observation."""
    lasts = np.cumsum(used) - 1
    flagged = np.any([rows[role] for role in FLAGS if role in rows], axis=0)
    ended = np.asarray(flagged_so_far(flagged, used).all(1))
    reward = rows["reward"].reshape(len(places), -1)
    follows_end = ended[lasts - 1] & (used > 1)
    is_rewarded = (reward[lasts] != 0).any(1)
    is_repeated = flagged[lasts].all(1) & (reward[lasts] == reward[lasts - 1]).all(1)
    lost = follows_end & is_rewarded & ~is_repeated
    reading.refuse_any(lost, places[lasts], "'{reward}' follows the end flag", "set it to 0")
    is_played = ended[lasts] | is_rewarded | (used == 1) | ("next_obs" in rows)
    lengths: Numbers = used - (follows_end | ~is_played)
    early = ended & (places[:, 1] < np.repeat(lengths, used) - 1)
    reading.refuse_any(early, places, "'{filled}' goes on after the end flag", "correct either")
    return lengths


def flagged_so_far(flags: Flags, lengths: Numbers) -> Flags:
    """Whether each agent's flag, [row, agent], is up, or has been earlier in its episode."""
    counts = np.cumsum(flags, axis=0, dtype=np.int32)
    starts = np.cumsum(lengths) - lengths
    return np.asarray(counts > np.repeat(counts[starts] - flags[starts], lengths, axis=0))


def _with_next(reading: Reading, chunk: Chunk) -> Chunk:
    """Take the final observations from any arrays of next observations, which are checked."""
    steps, lasts = chunk.steps, np.cumsum(chunk.lengths) - 1
    following = {role: steps.pop(f"next_{role}") for role in SEEN if f"next_{role}" in steps}
    if not following:
        return chunk
    flagged = np.any([steps[role] for role in FLAGS if role in steps], axis=0)
    for role, values in following.items():
        name = f"{{next_{role}}}"
        if role not in steps or values.shape != steps[role].shape or "obs" not in following:
            cause = f"'{name}' needs next observations, and '{{{role}}}' in its own shape"
            reading.refuse(cause, f"name them with --map, or add --map ignore={name}")
        differs = ~np.isclose(values[:-1], steps[role][1:], 1e-3, 1e-6, equal_nan=True)
        if role != "state" and flagged.shape == values.shape[:2]:  # one that left sees nothing
            differs[flagged_so_far(flagged, chunk.lengths)[:-1]] = False
        differs[lasts[:-1]] = False
        reading.refuse_any(
            differs,
            chunk.places,
            f"no episode ends, yet '{name}' differs from the following '{{{role}}}',",
            f"put the rows in order and flag every ending, or add --map ignore={name}",
        )
    if chunk.has_final.all():
        return chunk
    # An environment that resets itself returns the next episode's first observation instead.
    after = following["obs"][lasts[:-1]]
    if _RESETS in reading.notes or (len(after) and (after == steps["obs"][lasts[:-1] + 1]).all()):
        reading.note(_RESETS)
        return chunk
    finals = {role: each[lasts] for role, each in following.items()}
    return chunk._replace(finals=finals, has_final=np.ones(len(lasts), bool))
