"""What a sorted table says of the play: who acts, what the team earns, and how episodes end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.tables.cells import MISSING, Labels, as_number
from sd_cql.datasets.formats.tables.columns import FLAGS, Columns
from sd_cql.datasets.formats.tables.order import Clock, Indices, Rows
from sd_cql.utils.errors import InputError

Flags = NDArray[np.bool_]
_ENOUGH = 10  # episodes, for a pattern in them to be no accident


@dataclass(frozen=True, eq=False)
class Play:
    actions: Labels  # [row]; missing where no action was played
    acting: Flags  # [row]
    shown: Flags  # [row]: acting, or part of a final observation
    slots: Indices  # [row]: the agent's place in its team; -1 if it never acts
    sizes: Indices  # [episode], in agents
    lengths: NDArray[np.int64]  # [episode], in steps that were played
    is_terminal: Flags  # [episode]
    reward: NDArray[np.float32]  # [frame]


def read_play(
    rows: Rows, clock: Clock, columns: Columns, team_reward: str | None, allow_gaps: bool
) -> Play:
    cells, single = rows.cells, columns.single
    frames = (clock.starts[rows.episode] + rows.time).astype(np.int32)
    actions = _action_words(cells.labels.pop(single["actions"]))
    flags = {role: cells.flags(single[role]) for role in FLAGS if role in single}
    has_action = actions.codes >= 0
    if "alive" in single:
        alive = cells.flags(single["alive"])
        cells.refuse_any(np.isnan(alive), f"'{single['alive']}' is empty", "write 0 or 1")
        is_there = in_play = alive == 1
    else:
        is_there = np.ones(len(frames), bool)
        in_play = ~_has_left(rows, columns, flags, has_action)
    acting = in_play & has_action

    is_played = np.zeros(clock.counts.sum(), bool)
    is_played[frames[acting]] = True
    lengths = clock.counts - ~is_played[clock.starts + clock.counts - 1]
    is_final = rows.time >= lengths[rows.episode]
    cells.refuse_any(
        ~is_played[frames] & (~is_final | (rows.time == 0)),
        "no agent acts in this step, though the episode goes on or has only begun",
        "fill in the actions, or set an end flag only in an agent's last step",
    )
    cause = f"'{single['actions']}' is empty, though other agents act"
    fix = "fill it in, or mark an absent agent with 0 in a column 'alive'"
    cells.refuse_any(in_play & ~has_action & ~is_final, cause, fix)
    if not allow_gaps:
        _check_no_gaps(rows, clock)
        _check_no_lone_absence(rows, clock, flags)

    slots = rows.slots(acting, reuse=False)
    sizes = np.zeros(len(lengths), np.int32)
    np.maximum.at(sizes, rows.episode, slots + 1)
    acted_last = acting & (rows.time == lengths[rows.episode] - 1)
    sees_end = is_final & is_there & (slots >= 0) & (in_play | np.roll(acted_last, 1))
    if numbers := [cells.numbers[name] for name in columns.features if name in cells.numbers]:
        ends = np.flatnonzero(sees_end)  # a last row may hold only flags
        sees_end[ends] = ~np.isnan([each[ends] for each in numbers]).all(0)
    reward = _team_reward(rows, single["reward"], frames, acting, is_final, team_reward, clock)
    if team_reward == "mean":
        reward /= np.repeat(sizes, clock.counts)
    is_terminal = _is_terminal(rows, flags, acted_last, is_final, len(lengths))
    played = Labels(np.where(acting, actions.codes, -1), actions.names)
    return Play(played, acting, acting | sees_end, slots, sizes, lengths, is_terminal, reward)


def _action_words(actions: Labels) -> Labels:
    """A word such as NA is no action. Among other words, "none" is one."""
    words = actions.names
    stated = [each for each in words if each not in MISSING]
    are_numbers = stated and all(as_number(each) is not None for each in stated)
    missing = set(MISSING) - (set() if are_numbers else {"none"})
    return actions.renamed([None if each in missing else each for each in words])


def _has_left(
    rows: Rows, columns: Columns, flags: dict[str, NDArray[Any]], has_action: Flags
) -> Flags:
    """Whether an end flag is up in an earlier row of the same agent and episode."""
    flagged = np.zeros(len(rows.time), bool)
    for values in flags.values():
        flagged |= values == 1
    earlier = np.cumsum(flagged, dtype=np.int32) - flagged
    has_left: Flags = earlier > np.maximum.accumulate(earlier * rows.opens)
    if (resumes := has_left & has_action & ~flagged).any():
        names = " or ".join(f"'{columns.single[role]}'" for role in flags)
        rows.cells.refuse(
            row := int(resumes.argmax()),
            f"{rows.who(row)!r} acts again after {names} has ended its play",
            "give each episode a name of its own, or say who is in play in a column 'alive'",
        )
    return has_left


def _check_no_gaps(rows: Rows, clock: Clock) -> None:
    if (returns := ~rows.opens[1:] & (np.diff(rows.time) > 1)).any():
        row = int(returns.argmax())
        step = clock.step_name(int(rows.episode[row]), int(rows.time[row]) + 1)
        rows.cells.refuse(
            row,
            f"after this row, {rows.who(row)!r} is missing from {step}, and then comes back",
            "add the missing row, or add --allow-gaps if agents do leave and return",
        )


def _check_no_lone_absence(rows: Rows, clock: Clock, flags: dict[str, NDArray[Any]]) -> None:
    """Where teams never change otherwise, one agent's missing first or last row was lost."""
    firsts = np.flatnonzero(rows.opens)
    lacking = clock.counts[rows.episode[firsts]] - np.diff(firsts, append=len(rows.time))
    if len(clock.names) < _ENOUGH or lacking.sum() != 1:
        return
    row = int(firsts[lacking.argmax()])
    episode = int(rows.episode[row])
    time = 0 if rows.time[row] else int(clock.counts[episode]) - 1
    row += max(time - 1, 0)
    if not (time and any(values[row] == 1 for values in flags.values())):
        rows.cells.refuse(
            row,
            f"{rows.who(row)!r} is missing from {clock.step_name(episode, time)}, though no other "
            "agent joins late or leaves early",
            "add the missing row, or add --allow-gaps if it was absent",
        )


def _team_reward(
    rows: Rows,
    name: str,
    frames: Indices,
    acting: Flags,
    is_final: Flags,
    combine: str | None,
    clock: Clock,
) -> NDArray[np.float32]:
    """The sum of a frame's rewards if they are to be combined, and otherwise their one value."""
    cells, values = rows.cells, rows.cells.numbers.pop(name)
    is_given = ~np.isnan(values)
    cells.refuse_any(
        is_final & is_given & (values != 0),
        f"'{name}' is not 0 in a last row, in which no agent acts",
        "put each reward in the row of the action that earned it",
    )
    team = np.full(clock.counts.sum(), 0 if combine else np.nan, np.float32)
    if combine:
        cells.refuse_any(acting & ~is_given, f"'{name}' is empty", "write 0 for no reward")
        np.add.at(team, frames[is_given], values[is_given])
        return team
    counted = is_given & (acting | (values != 0))
    team[frames[counted]] = values[counted]
    shared = team[frames]
    cells.refuse_any(acting & np.isnan(shared), f"'{name}' is empty", "write 0 for no reward")
    differs = counted & (np.abs(values - shared) > 1e-5 * np.abs(shared))
    cells.refuse_any(differs, f"'{name}' differs between agents", "add --team-reward sum, or mean")
    return np.nan_to_num(team)


def _is_terminal(
    rows: Rows, flags: dict[str, NDArray[Any]], acted_last: Flags, is_final: Flags, count: int
) -> Flags:
    """An episode that no flag could end is terminal where its log stops."""

    def by_all(role: str) -> Flags:
        """Whether a flag is up for all who state it, in the last step or in the row after it."""
        result = np.zeros(count, bool)
        for chosen in (acted_last, is_final) if role in flags else ():
            episodes, values = rows.episode[chosen], flags[role][chosen]
            up, down = (np.bincount(episodes[values == e], minlength=count) for e in (1, 0))
            result |= (up > 0) & (down == 0)
        return result

    if "terminated" in flags:
        return by_all("terminated")
    timed_out = np.zeros(count, bool)
    if "truncated" in flags:
        timed_out[rows.episode[(acted_last | is_final) & (flags["truncated"] == 1)]] = True
    return by_all("done") & ~timed_out if "done" in flags else ~timed_out


def check_no_hidden_flag(rows: Rows, columns: Columns, play: Play) -> None:
    """Refuse a feature that marks agents' last steps, and is the same in all others."""
    is_early = play.acting & np.roll(play.acting & ~rows.opens, -1)
    is_last, cells = play.acting & ~is_early, rows.cells
    is_long = (play.lengths > 1).sum() >= _ENOUGH
    for name in columns.features if is_early.any() else ():
        if name in columns.confirmed:
            continue
        values = cells.numbers[name] if name in cells.numbers else cells.labels[name].codes
        usual = np.nan_to_num(values[is_early.argmax()])
        if (np.nan_to_num(values[is_early], copy=False) != usual).any():
            continue
        lasts = np.nan_to_num(values[is_last])
        is_flag = name in cells.numbers and usual == 0 and np.isin(lasts, (0, 1)).all()
        if (is_flag or is_long) and (lasts != usual).any():
            fix = (
                f"say what it is with --map terminated={name}, truncated={name}, done={name}, "
                if is_flag
                else "give any endings that it tells as columns 'terminated' and 'truncated' of 0 "
                "and 1, and add --map "
            )
            raise InputError(
                f"{columns.file.path}: '{name}' {'is 1' if is_flag else 'changes'} only in last "
                f"steps, like an end flag; {fix}obs={name} or ignore={name}"
            )
