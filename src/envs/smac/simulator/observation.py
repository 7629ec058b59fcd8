"""SMAC's observations, state and available actions, for one battle.

`roster` holds the index of each ally in the order of SMAC's ids, then that of each enemy.
"""

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import MAP_SCALE, MAP_SIZE
from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.neighbours import enqueue
from sd_cql.envs.smac.simulator.orders import (
    DIRECTIONS,
    FIRST_ATTACK,
    FIRST_MOVE,
    NO_OP,
    STOP,
    can_move,
)
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, length, scrambled
from sd_cql.envs.smac.simulator.world import World

MAP_CENTRE = 16.0


@rule
def write_observations(
    world: World,
    units: Units,
    roster: NDArray[np.int64],
    obs: NDArray[np.float32],
    available: NDArray[np.bool_],
) -> None:
    """Fill in `obs`, [agent, feature], and `available`, [agent, action]. Both start as zeros."""
    n_allies = len(obs)
    for agent in range(n_allies):
        unit, row = units[roster[agent]], obs[agent]
        if unit.health <= 0:
            available[agent, NO_OP] = True
            continue
        available[agent, STOP] = True
        for direction in range(len(DIRECTIONS)):
            can = can_move(world, unit, direction)
            row[direction] = available[agent, FIRST_MOVE + direction] = can
        for ally in range(n_allies if unit.heals else 0):
            other = units[roster[ally]]
            in_reach = length(other.x - unit.x, other.y - unit.y) <= unit.reach
            available[agent, FIRST_ATTACK + ally] = (
                in_reach and other.health > 0 and not other.heals
            )
        column = len(DIRECTIONS)
        for enemy in range(len(units) - n_allies):
            distance = _write_seen(world, unit, units[roster[n_allies + enemy]], row, column)
            if distance >= 0:
                if not unit.heals:
                    available[agent, FIRST_ATTACK + enemy] = distance <= unit.reach
                row[column] = available[agent, FIRST_ATTACK + enemy]
            column += 5 + world.enemy_shields + world.n_types
        for ally in range(n_allies):
            if ally != agent:
                row[column] = _write_seen(world, unit, units[roster[ally]], row, column) >= 0
                column += 5 + world.ally_shields + world.n_types
        row[column] = unit.health / unit.max_health
        _write_extras(world, unit, row, column + 1, 2 * world.is_v2)
        if world.is_v2:
            column += 1 + world.ally_shields
            row[column], row[column + 1] = unit.x / MAP_SIZE, unit.y / MAP_SIZE


@rule
def hide_unspotted(
    world: World, units: Units, roster: NDArray[np.int64], obs: NDArray[np.float32], is_first: bool
) -> None:
    """Blank the enemies that SMACv2's package hides, in `obs`, [agent, feature].

    It has the agents look in a random order. An enemy is spotted from the moment that one of them
    sees it until that agent dies; a dead enemy only for the step in which one sees where it last
    was. An agent is shown no enemy that is listed before an unspotted one.
    """
    n_allies, width = len(obs), 5 + world.enemy_shields + world.n_types
    for index in range(n_allies, len(units)):
        enemy = units[index]
        if enemy.health > 0:
            enemy.shown_x, enemy.shown_y = enemy.x, enemy.y
        if enemy.health <= 0 or enemy.spotter == NOBODY or units[enemy.spotter].health <= 0:
            enemy.spotter = NOBODY
    for only_spots in range(int(is_first), -1, -1):  # the package's reset looks once already
        for agent in range(n_allies):  # no draw here, so that looking never changes a battle
            unit = units[roster[agent]]
            key = scrambled(unit.random_state ^ np.uint64(2 * unit.clock + only_spots))
            enqueue(world, agent, agent, float(key))
        for place in range(n_allies):
            agent = world.queue[place]
            unit, hidden = units[roster[agent]], 0
            for slot in range(len(units) - n_allies if unit.health > 0 else 0):
                enemy = units[roster[n_allies + slot]]
                if enemy.spotter != NOBODY:
                    continue
                if length(enemy.shown_x - unit.x, enemy.shown_y - unit.y) < unit.sight:
                    enemy.spotter = roster[agent]
                else:
                    hidden = slot
            if not only_spots:
                obs[agent, len(DIRECTIONS) : len(DIRECTIONS) + hidden * width] = 0


@rule
def write_state(
    world: World, units: Units, roster: NDArray[np.int64], state: NDArray[np.float32]
) -> None:
    """Fill in the units' part of `state`, which starts as zeros."""
    column = 0
    for slot in range(len(roster)):
        unit = units[roster[slot]]
        position = column + 1 + int(unit.is_ally)
        if unit.health > 0:
            state[column] = unit.health / unit.max_health
            if unit.is_ally:
                shown = unit.energy if unit.heals else max(unit.cooldown, 0.0)
                state[column + 1] = shown / unit.cooldown_scale
            state[position] = (unit.x - MAP_CENTRE) / MAP_SCALE
            state[position + 1] = (unit.y - MAP_CENTRE) / MAP_SCALE
            _write_extras(world, unit, state, position + 2, 0)
        column = position + 2 + _shields(world, unit) + world.n_types


@rule
def _write_seen(
    world: World, unit: Unit, other: Unit, row: NDArray[np.float32], column: int
) -> float:
    """Describe another unit, but for its first feature. Returns its distance; -1 if unseen."""
    east, north = other.x - unit.x, other.y - unit.y
    if other.health <= 0 or east * east + north * north >= unit.sight * unit.sight:
        return -1.0
    distance, scale = length(east, north), 1 / unit.sight
    row[column + 1] = distance * scale
    row[column + 2] = east * scale
    row[column + 3] = north * scale
    row[column + 4] = other.health / other.max_health
    _write_extras(world, other, row, column + 5, 0)
    return distance


@rule
def _shields(world: World, unit: Unit) -> int:
    return int(world.ally_shields if unit.is_ally else world.enemy_shields)


@rule
def _write_extras(
    world: World, unit: Unit, row: NDArray[np.float32], column: int, skipped: int
) -> None:
    """The shield, then after `skipped` columns the type one-hot; either may be absent."""
    if _shields(world, unit):
        row[column] = unit.shield / unit.max_shield
    if world.n_types:
        row[column + _shields(world, unit) + skipped + int(unit.type)] = 1.0
