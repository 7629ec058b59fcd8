"""A whole log, read from its tables and checked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sd_cql.datasets.formats.foreign.names import Chosen, listed
from sd_cql.datasets.formats.tables.actions import (
    Actions,
    check_no_hidden_target,
    read_actions,
    target_slots,
)
from sd_cql.datasets.formats.tables.cells import read_cells
from sd_cql.datasets.formats.tables.columns import Columns, find_columns
from sd_cql.datasets.formats.tables.features import Feature, read_features
from sd_cql.datasets.formats.tables.order import Clock, Indices, Rows, order_agents, order_entities
from sd_cql.datasets.formats.tables.play import Flags, Play, check_no_hidden_flag, read_play
from sd_cql.utils.errors import InputError

MOST_MEMBERS = 256  # agents, or other entities, in an episode


@dataclass(frozen=True)
class Options:
    entities: Path | None
    chosen: Chosen
    team_reward: str | None = None
    decimal: str = "."
    allow_gaps: bool = False


@dataclass(frozen=True, eq=False)
class EntityTable:
    columns: Columns
    rows: Rows
    present: Flags  # [row]
    slots: Indices  # [row]
    sizes: Indices  # [episode]
    features: list[Feature]


@dataclass(frozen=True, eq=False)
class TableLog:
    columns: Columns
    rows: Rows
    clock: Clock
    play: Play
    actions: Actions
    features: list[Feature]
    state: list[Feature]  # known only in training
    following: list[Feature]  # each feature's value after the row's step, if that was logged
    entities: EntityTable | None
    left_out: list[str]  # columns


def read_log(path: Path, options: Options) -> TableLog:
    columns, *others = find_columns(path, options.entities, options.chosen)
    cells = read_cells(columns.file, columns.kinds, options.decimal)
    rows, clock = order_agents(cells, columns)
    play = read_play(rows, clock, columns, options.team_reward, options.allow_gaps)
    _check_size(path, clock, play.sizes, "agents")
    left_out, entities, targets = [*columns.left_out], None, None
    if others:
        entities, idle = _read_entities(others[0], clock, options.decimal)
        _check_final_entities(entities, clock, play)
        left_out += [*others[0].left_out, *idle]
        if name := columns.single.get("target"):
            targets = target_slots(rows, name, play.acting, entities.rows, entities.slots)
    actions = read_actions(rows, columns, play, targets)
    check_no_hidden_flag(rows, columns, play)
    check_no_hidden_target(rows, columns, play)
    features, idle = read_features(cells, columns.features, play.shown, actions.masks.values())
    if not features:
        raise InputError(f"{path} has no column of features; add what each agent observed")
    state, idle_state = read_features(cells, columns.state, play.shown)
    following = _following(rows, columns, play, features + state, bool(entities))
    left_out += [*idle, *idle_state]
    return TableLog(
        columns, rows, clock, play, actions, features, state, following, entities, left_out
    )


def _read_entities(columns: Columns, clock: Clock, decimal: str) -> tuple[EntityTable, list[str]]:
    """The table, and its columns that hold nothing."""
    cells, path = read_cells(columns.file, columns.kinds, decimal), columns.file.path
    rows = order_entities(cells, columns, clock)
    present = rows.time < clock.counts[rows.episode]
    if name := columns.single.get("alive"):
        cells.refuse_any(np.isnan(cells.flags(name)), f"'{name}' is empty", "write 0 or 1")
        present &= cells.numbers[name] == 1
    features, idle = read_features(cells, columns.features, present)
    if not features or not present.any():
        raise InputError(f"{path} describes no entity; add their features, or leave --entities out")
    slots, sizes = rows.slots(present, reuse=True), np.zeros(len(clock.names), np.int32)
    np.maximum.at(sizes, rows.episode, slots + 1)
    _check_size(path, clock, sizes, "entities at once")
    return EntityTable(columns, rows, present, slots, sizes, features), idle


def _check_final_entities(entities: EntityTable, clock: Clock, play: Play) -> None:
    """A time-out is bootstrapped from its final observation, so that must show the entities."""
    rows = entities.rows
    beyond = rows.time - play.lengths[rows.episode]
    if "step" in entities.columns.single and beyond.max() < 0:
        is_needed = ~play.is_terminal & (play.lengths < clock.counts)
        rows.cells.refuse_any(
            entities.present & (beyond == -1) & is_needed[rows.episode],
            "the agents have a final observation after this step, but no entity ever has",
            "log the entities in that step too, or remove the agents' rows without an action",
        )


def _check_size(path: Path, clock: Clock, sizes: Indices, what: str) -> None:
    if sizes.max() > MOST_MEMBERS:
        raise InputError(
            f"{path}: episode {clock.names[sizes.argmax()]} has {sizes.max():,} {what}, past the "
            f"limit of {MOST_MEMBERS}; check the column that names them, or split the episode"
        )


def _following(
    rows: Rows, columns: Columns, play: Play, features: list[Feature], has_entities: bool
) -> list[Feature]:
    """Columns such as next_x give each episode's final observation, if they give all of it."""
    if not (names := list(columns.following.values())):
        return []
    ignore = f"--map ignore={','.join(names)}"
    if has_entities or any(
        e.code is not None or e.column not in columns.following for e in features
    ):
        raise InputError(
            f"{columns.file.path} has {listed(names)}, but not all of the next observation in "
            f"numbers; add {ignore}"
        )
    following = []
    goes_on = play.acting[:-1] & play.acting[1:] & ~rows.opens[1:] & (np.diff(rows.time) == 1)
    for each in features:
        name = columns.following[each.column]
        values = rows.cells.numbers[name]
        rows.cells.refuse_any(
            goes_on & ~np.isclose(values[:-1], each.values[1:], 1e-3, 1e-6),
            f"'{name}' differs from the agent's '{each.column}' in the next step",
            f"correct it, or add {ignore}",
        )
        following.append(each._replace(values=values))
    return following
