"""Orders to allied units, and SMAC's actions as orders."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.healing import needs_healing
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, can_hit
from sd_cql.envs.smac.simulator.world import World, is_walkable

NO_OP, STOP, FIRST_MOVE, FIRST_ATTACK = 0, 1, 2, 6  # SMAC's actions
DIRECTIONS = ((0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0))  # north, south, east, west
MOVE_DISTANCE = 2.0


@rule
def order_stop(unit: Unit) -> None:
    """Stand and hold fire. Any attack under way is cancelled; the cooldown runs on."""
    unit.target = NOBODY
    unit.has_goal = unit.gives_up = unit.is_commanded = unit.has_closed_in = False
    unit.wind_up_left = 0
    unit.recovery_left = 0
    unit.second_hit_left = 0
    unit.sets_off = True


@rule
def order_move(unit: Unit, x: float, y: float) -> None:
    """Walk to a point without firing."""
    order_stop(unit)
    unit.has_goal = True
    unit.goal_x = x
    unit.goal_y = y


@rule
def order_target(units: Units, unit: Unit, target: int) -> None:
    """Close in on a unit, and attack or heal it. A repeated or impossible order changes nothing."""
    possible = needs_healing(units[target]) if unit.heals else can_hit(unit, units[target])
    if possible and unit.target != target:
        order_stop(unit)
        unit.target = target
    unit.is_commanded |= possible


@rule
def can_move(world: World, unit: Unit, direction: int) -> bool:
    """Whether SMAC offers this move: the ground halfway to its goal must be walkable."""
    east, north = DIRECTIONS[direction]
    x, y = unit.x + east * MOVE_DISTANCE / 2, unit.y + north * MOVE_DISTANCE / 2
    return is_walkable(world, x, y)


@rule
def order_action(
    units: Units, unit: Unit, action: int, roster: NDArray[np.int64], n_allies: int
) -> None:
    """Give the order behind one of SMAC's actions. `roster` maps its ids to unit indices."""
    if action >= FIRST_ATTACK:
        order_target(units, unit, roster[action - FIRST_ATTACK + (0 if unit.heals else n_allies)])
    elif action >= FIRST_MOVE:
        east, north = DIRECTIONS[action - FIRST_MOVE]
        order_move(unit, unit.x + east * MOVE_DISTANCE, unit.y + north * MOVE_DISTANCE)
    elif action == STOP:
        order_stop(unit)
