"""Observations, states and available actions of imagined battles, in the logs' own columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.compiled import compiled, inlined
from sd_cql.envs.smac.world_model.features import RAMPS
from sd_cql.envs.smac.world_model.units import (
    DIRECTIONS,
    FIRST_ATTACK,
    FIRST_MOVE,
    NOBODY,
    STOP,
    Floats,
    Integers,
    Physics,
    Unit,
    Units,
    length,
    possible_targets,
    worth,
)

# Each table of `Columns` lists these features, and then one flag for each type.
OWN = (
    "health",
    "shield",
    "x",
    "y",
    *(f"can_move_{way}" for way in ("north", "south", "east", "west")),
)
SEEN = "health", "shield", "relative_x", "relative_y", "distance", "visible", "attackable"
STATE = "health", "shield", "x", "y", "cooldown"
HIDDEN = (
    *("has_hit", "has_hit_twice", "has_target", "target_distance", "target_worth"),
    *("damage_aimed_at_it", "share_of_it_at_stake"),
)
_N_OWN, _N_SEEN, _N_STATE = len(OWN), len(SEEN), len(STATE)
# The cooldown that the state shows in each phase of a weapon.
_COOLDOWNS = np.array([0.8, 0.7, 0.4, 0.2, 0.1, 0], np.float32)


class Columns(NamedTuple):
    """Where each feature goes, or -1 if the family has none such."""

    own: Integers  # [feature]
    seen: Integers  # [the other allies and then the enemies, feature]
    state: Integers  # [unit, feature]


@compiled
def observe_battles(
    physics: Physics,
    columns: Columns,
    battles: Units,
    running: Integers,
    obs: Floats,
    state: Floats,
    available: NDArray[np.bool_],
) -> None:
    """Write the running battles' rows of `obs`, `state` and `available`."""
    _, n_allies, n_actions = available.shape
    n_types, first_action = len(physics.heals) // 2, state.shape[1] - n_allies * n_actions
    for battle in running:
        units = battles[battle]
        obs[battle].fill(0)
        state[battle].fill(0)
        available[battle].fill(False)
        for index in range(len(units)):
            unit, places = units[index], columns.state[index]
            if unit.health > 0:
                _put_unit(state[battle], places, unit, _N_STATE + unit.kind % n_types)
                _put(state[battle], places[2], unit.x * physics.scale[0])
                _put(state[battle], places[3], unit.y * physics.scale[1])
                _put(state[battle], places[4], _COOLDOWNS[unit.phase])
            if index < n_allies and unit.time:
                state[battle, first_action + index * n_actions + unit.action] = 1
            if index < n_allies and unit.health > 0:
                _observe(
                    physics,
                    columns,
                    units,
                    n_allies,
                    index,
                    obs[battle, index],
                    available[battle, index],
                )
            elif index < n_allies:
                available[battle, index, 0] = True


@inlined
def _observe(
    physics: Physics,
    columns: Columns,
    units: Units,
    n_allies: int,
    index: int,
    row: Floats,
    available: Any,
) -> None:
    unit, n_types = units[index], len(physics.heals) // 2
    _put_unit(row, columns.own, unit, _N_OWN + unit.kind % n_types)
    _put(row, columns.own[2], unit.x * physics.own_position[0, 0] + physics.own_position[1, 0])
    _put(row, columns.own[3], unit.y * physics.own_position[0, 1] + physics.own_position[1, 1])
    available[STOP] = True
    for action in range(FIRST_MOVE, FIRST_ATTACK):
        axis = int(DIRECTIONS[action, 0] == 0)
        place, way = unit.y if axis else unit.x, DIRECTIONS[action, axis]
        available[action] = (physics.area[int(way > 0), axis] - place) * way > 0
        _put(row, columns.own[4 + action - FIRST_MOVE], available[action])

    first, stop = possible_targets(physics, units, n_allies, unit)
    sight = physics.sight[unit.kind]
    for each in range(len(units)):
        other = units[each]
        if other.health <= 0 or each == index:
            continue
        east, north = other.x - unit.x, other.y - unit.y
        distance = length(east, north)
        is_patient = not physics.heals[unit.kind] or not physics.heals[other.kind]
        if first <= each < stop and distance <= physics.reach[unit.kind] and is_patient:
            available[FIRST_ATTACK + each - first] = True
        if distance < sight:
            places = columns.seen[each - (each > index)]
            _put_unit(row, places, other, _N_SEEN + other.kind % n_types)
            _put(row, places[2], east / sight)
            _put(row, places[3], north / sight)
            _put(row, places[4], distance / sight)
            _put(row, places[5], 1)
            if each >= n_allies:
                _put(row, places[6], available[FIRST_ATTACK + each - n_allies])


@inlined
def _put_unit(row: Floats, places: Integers, unit: Unit, flag: int) -> None:
    _put(row, places[0], unit.health)
    _put(row, places[1], unit.shield)
    _put(row, places[flag], 1)


@inlined
def _put(row: Floats, column: int, value: float) -> None:
    if column >= 0:
        row[column] = value


@compiled
def reveal(physics: Physics, battles: Units, chosen: Integers, hidden: Floats) -> None:
    """Write the HIDDEN features of the chosen battles, [chosen, unit, feature]."""
    for number in range(len(chosen)):
        units, rows = battles[chosen[number]], hidden[number]
        rows.fill(0)
        for index in range(len(units)):
            unit = units[index]
            rows[index, 0], rows[index, 1] = unit.phase == 0, unit.phase == 1
            if unit.health > 0 and unit.target != NOBODY and units[unit.target].health > 0:
                target = units[unit.target]
                gap = length(target.x - unit.x, target.y - unit.y) - physics.knots[RAMPS // 2]
                rows[index, 2], rows[index, 3] = 1, min(max(gap, -1), 2)
                rows[index, 4] = worth(physics, target)
                if unit.is_enemy or unit.action >= FIRST_ATTACK:
                    damage = physics.health_damage[unit.kind, target.kind]
                    share = damage / worth(physics, target)
                    rows[unit.target, 5] += 3 * damage
                    rows[unit.target, 6] = min(rows[unit.target, 6] + share, 2)


@compiled
def take_stock(physics: Physics, battles: Units, losses: Floats, stock: Floats) -> None:
    """Fill in [battle, 3]: the reward for losing all that is left, and each side's fighters."""
    for battle in range(len(battles)):
        stock[battle] = 0
        for index in range(battles.shape[1]):
            unit = battles[battle, index]
            if unit.health > 0:
                pays = losses[unit.kind]
                stock[battle, 0] += pays[0] * unit.health + pays[1] * unit.shield + pays[2]
                stock[battle, 1 + unit.is_enemy] += not physics.heals[unit.kind]
