"""Numbering a table's actions, and finding each one's mask and target."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.foreign.names import listed, normal
from sd_cql.datasets.formats.tables.cells import MISSING, Labels, as_number
from sd_cql.datasets.formats.tables.columns import MASK, Columns
from sd_cql.datasets.formats.tables.order import Indices, Rows
from sd_cql.datasets.formats.tables.play import Play
from sd_cql.utils.errors import InputError

MOST_ACTIONS = 1000
_NO_TARGET = (*MISSING, "-1", "-")
_ENOUGH = 10  # rows, for a pattern in them to be no accident
# Such a column is a mask only if the rest of its name is an action.
_MAYBE_MASK = re.compile(
    r"(?:can|mask|allowed|valid)_(.+)|(.+)_(?:ok|allowed|available|legal|mask)"
)


@dataclass(frozen=True, eq=False)
class Actions:
    names: list[str]  # of those without a target, in the order of their numbers
    targeted: str | None  # the one that is aimed at an entity; a number for each follows the others
    numbers: Indices  # [row]
    masks: dict[str, str]  # from an action to its column


def read_actions(rows: Rows, columns: Columns, play: Play, targets: Indices | None) -> Actions:
    """Actions that are small whole numbers keep them, and others are sorted.

    `targets` is the slot of each row's target, or -1.
    """
    path, column, logged = columns.file.path, columns.single["actions"], play.actions
    played = [logged.names[code] for code in np.unique(logged.codes) if code >= 0]
    values = [as_number(each.replace(",", ".")) for each in played]
    if len(played) > MOST_ACTIONS or (None not in values and any(e % 1 for e in values if e)):
        raise InputError(
            f"{path}: '{column}' is continuous, or has over {MOST_ACTIONS:,} values; only "
            "discrete actions can be learnt from, so divide it into a few"
        )
    masks = _masks(columns, played)
    targeted = _targeted(rows, columns, logged, targets)
    words = Labels(logged.codes[:0], []).renamed([*played, *masks]).names
    names = [each for each in words if each != targeted]
    if all(re.fullmatch(r"0|[1-9]\d{0,2}", each) for each in names) and not targeted:
        names = [str(number) for number in range(int(names[-1]) + 1)]
    if len(names) < (1 if targeted else 2):
        raise InputError(f"{path}: '{column}' is always {played[0]!r}; there is no choice to learn")
    places = {name: place for place, name in enumerate(names)}
    numbers = np.array([*(places.get(each, 0) for each in logged.names), 0], np.int32)[logged.codes]
    if targeted and targets is not None:
        numbers = np.where(targets >= 0, len(names) + targets, numbers)
    for action, name in masks.items():
        mask = rows.cells.flags(name)
        rows.cells.refuse_any(play.acting & np.isnan(mask), f"'{name}' is empty", "write 0 or 1")
        if action in played:
            rows.cells.refuse_any(
                (logged.codes == logged.names.index(action)) & (mask == 0),
                f"the action {action!r} is played, but '{name}' marks it as unavailable",
                f"correct it, or if that column is no mask, add --map obs={name}",
            )
    return Actions(names, targeted, numbers, masks)


def _masks(columns: Columns, played: list[str]) -> dict[str, str]:
    """A mask's name ends in its action. One that is never played is a number, or was named."""
    actions = {normal(each) if as_number(each) is None else each: each for each in played}
    are_numbers, masks = all(each.isdecimal() for each in played), {}
    for name in columns.masks:
        usual = MASK.match(normal(name))
        endings = [each for each in actions if f"_{normal(name)}".endswith(f"_{each}")]
        word = usual[3] if usual else max(endings, key=len, default=normal(name).split("_")[-1])
        may_be_unplayed = are_numbers if word.isdecimal() else name in columns.confirmed
        if word not in actions and not may_be_unplayed:
            raise InputError(
                f"{columns.file.path}: '{name}' looks like a mask, but ends in none of the actions "
                f"{listed(played)}; rename it, or say what it is with --map avail_actions={name}, "
                f"obs={name} or ignore={name}"
            )
        masks[actions.get(word, word)] = name
    for name in (each for each in columns.features if each not in columns.confirmed):
        if found := _MAYBE_MASK.fullmatch(normal(name)):
            word = found[1] or found[2]
            if word in actions or (are_numbers and word.isdecimal()):
                masks.setdefault(actions.get(word, word), name)
    return masks


def _targeted(rows: Rows, columns: Columns, logged: Labels, targets: Indices | None) -> str | None:
    if targets is None or not (targets >= 0).any():
        return None
    name, codes = columns.single["target"], np.unique(logged.codes[targets >= 0])
    if len(codes) > 1:
        raise InputError(
            f"{columns.file.path}: the actions {listed([logged.names[e] for e in codes])} each "
            f"have a '{name}', but only one action can; merge them, or add --map ignore={name}"
        )
    word: str = logged.names[codes[0]]
    cause = f"{word!r} has no '{name}' here, though it has elsewhere"
    rows.cells.refuse_any((logged.codes == codes[0]) & (targets < 0), cause, "fill it in")
    return word


def check_no_hidden_target(rows: Rows, columns: Columns, play: Play) -> None:
    """Refuse a feature that is filled in for some actions only, since it gives the action away."""
    cells, played = rows.cells, play.actions.codes[play.acting]
    for name in (each for each in columns.features if each not in columns.confirmed):
        if name in cells.labels:
            values, labels = cells.labels[name]
            blanks = [code for code, each in enumerate(labels) if each.lower() in _NO_TARGET]
            is_filled = (values >= 0) & ~np.isin(values, blanks)
        else:
            values = cells.numbers[name]
            is_filled = ~np.isnan(values) & (values != -1)
        is_filled = is_filled[play.acting]
        if is_filled.all() or is_filled.sum() < _ENOUGH:
            continue
        aimed, filling = np.unique(played[is_filled]), values[play.acting][is_filled]
        if np.ptp(filling) and not np.isin(played[~is_filled], aimed).any():
            actions = listed([play.actions.names[code] for code in aimed])
            raise InputError(
                f"{columns.file.path}: '{name}' is filled in only when the action is {actions}, so "
                f"it would give the action away; add --map target={name} if it names one of the "
                f"--entities, and otherwise --map ignore={name} or obs={name}"
            )


def target_slots(
    rows: Rows, name: str, acting: NDArray[np.bool_], entities: Rows, slots: Indices
) -> Indices:
    """The slot of the entity that each row's action is aimed at, or -1."""
    aimed, known = rows.cells.labels.pop(name), entities.member.names
    places = {each: -1 for each in aimed.names if each.lower() in _NO_TARGET}
    places |= {each: place for place, each in enumerate(known)}
    members = np.array([*(places.get(each, len(known)) for each in aimed.names), -1])[aimed.codes]
    chosen = np.flatnonzero(acting & (members >= 0))
    width, firsts = np.int64(len(known) + 1), np.flatnonzero(entities.opens)
    spans = entities.episode[firsts] * width + entities.member.codes[firsts]
    wanted = rows.episode[chosen] * width + members[chosen]
    found = np.searchsorted(spans, wanted).clip(max=len(spans) - 1)
    is_absent = (spans[found] != wanted) | (slots[firsts[found]] < 0)
    if is_absent.any():
        cause = f"'{name}' is no entity of this episode"
        fix = f"correct it, or add --map obs={name} or --map ignore={name}"
        rows.cells.refuse(int(chosen[is_absent.argmax()]), cause, fix)
    result = np.full(len(acting), -1, np.int32)
    result[chosen] = slots[firsts[found]]
    return result
