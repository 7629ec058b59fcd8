"""SMAC's observations, state and available actions, for one battle.

`roster` holds the index of each ally in the order of SMAC's ids, then that of each enemy.
`n_types` is the width of the type one-hot: 0 on marine maps, which show no shields either.
"""

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import ATTACK_RANGE, MAP_SCALE, SIGHT_RANGE
from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.orders import (
    DIRECTIONS,
    FIRST_ATTACK,
    FIRST_MOVE,
    NO_OP,
    STOP,
    can_move,
)
from sd_cql.envs.smac.simulator.unit import Unit, Units, length

MAP_CENTRE = 16.0


@rule
def write_observations(
    units: Units,
    roster: NDArray[np.int64],
    n_types: int,
    obs: NDArray[np.float32],
    available: NDArray[np.bool_],
) -> None:
    """Fill in `obs`, [agent, feature], and `available`, [agent, action]. Both start as zeros."""
    n_allies = len(obs)
    n_enemies = len(units) - n_allies
    width = 5 + _extras(n_types)
    for agent in range(n_allies):
        unit, row = units[roster[agent]], obs[agent]
        if unit.health <= 0:
            available[agent, NO_OP] = True
            continue
        available[agent, STOP] = True
        for direction in range(len(DIRECTIONS)):
            row[direction] = available[agent, FIRST_MOVE + direction] = can_move(unit, direction)
        column = len(DIRECTIONS)
        for enemy in range(n_enemies):
            if _write_seen(unit, units[roster[n_allies + enemy]], n_types, row, column):
                available[agent, FIRST_ATTACK + enemy] = True
            column += width
        for ally in range(n_allies):
            if ally != agent:
                _write_seen(unit, units[roster[ally]], n_types, row, column)
                column += width
        row[column] = unit.health / unit.max_health
        _write_extras(unit, n_types, row, column + 1)


@rule
def write_state(
    units: Units, roster: NDArray[np.int64], n_types: int, state: NDArray[np.float32]
) -> None:
    """Fill in the units' part of `state`, which starts as zeros."""
    column = 0
    for slot in range(len(roster)):
        unit = units[roster[slot]]
        position = column + 1 + unit.is_ally
        if unit.health > 0:
            state[column] = unit.health / unit.max_health
            if unit.is_ally:
                state[column + 1] = max(unit.cooldown, 0.0) / unit.cooldown_scale
            state[position] = (unit.x - MAP_CENTRE) / MAP_SCALE
            state[position + 1] = (unit.y - MAP_CENTRE) / MAP_SCALE
            _write_extras(unit, n_types, state, position + 2)
        column = position + 2 + _extras(n_types)


@rule
def _write_seen(
    unit: Unit, other: Unit, n_types: int, row: NDArray[np.float32], column: int
) -> bool:
    """Describe another unit if it is in sight. Returns the first feature: attackable or visible."""
    east, north = other.x - unit.x, other.y - unit.y
    if other.health <= 0 or east * east + north * north >= SIGHT_RANGE**2:
        return False
    distance = length(east, north)
    flag = bool(other.is_ally or distance <= ATTACK_RANGE)
    row[column] = flag
    row[column + 1] = distance * (1 / SIGHT_RANGE)
    row[column + 2] = east * (1 / SIGHT_RANGE)
    row[column + 3] = north * (1 / SIGHT_RANGE)
    row[column + 4] = other.health / other.max_health
    _write_extras(other, n_types, row, column + 5)
    return flag


@rule
def _extras(n_types: int) -> int:
    return 1 + n_types if n_types else 0


@rule
def _write_extras(unit: Unit, n_types: int, row: NDArray[np.float32], column: int) -> None:
    """The shield and the type one-hot, which runs backwards for enemies."""
    if n_types:
        row[column] = unit.shield / unit.max_shield
        row[column + 1 + (unit.type if unit.is_ally else n_types - 1 - unit.type)] = 1.0
