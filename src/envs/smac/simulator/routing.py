"""Where a walker heads: straight for its target or goal, or round the units standing in the way."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.neighbours import lowest_bit, near, walkers
from sd_cql.envs.smac.simulator.unit import (
    IN_THE_AIR,
    NOBODY,
    OVERLAP,
    Unit,
    Units,
    collide,
    contact_distance,
    length,
    rotated,
    uniform,
)
from sd_cql.envs.smac.simulator.world import BLOCK, World, waypoint

SQUEEZE = 0.2  # a route may cut this far into an obstacle
LOOK_AHEAD = 1.5
SHORT_OF_GOAL = 1.2  # obstacles this close to the goal are ignored
SIDE_MEMORY = 0.7  # radians in favour of the side that the walker last took
SIDE_NOISE = 0.1  # radians
WIDEST_DETOUR = 1.8  # radians; rather than turn further, a walker presses straight on


@rule
def is_idle(unit: Unit) -> bool:
    """Whether a unit has neither a target nor a point to reach."""
    return bool(unit.target == NOBODY and not unit.has_goal)


@rule
def route(world: World, units: Units, index: int) -> None:
    """Set a walker's heading."""
    unit = units[index]
    if unit.target == NOBODY:
        x, y = waypoint(world, unit, unit.goal_x, unit.goal_y)
    else:
        x, y = waypoint(world, unit, units[unit.target].x, units[unit.target].y)
    east, north = x - unit.x, y - unit.y
    distance = max(length(east, north), 1e-9)
    unit.heading_x, unit.heading_y = east / distance, north / distance

    reach = min(LOOK_AHEAD, distance - SHORT_OF_GOAL) if unit.target == NOBODY else LOOK_AHEAD
    if unit.layer == IN_THE_AIR or not _is_blocked(world, units, index, reach):
        return
    left, right = _edges(world, units, index, reach)
    lean = uniform(unit, -SIDE_NOISE, SIDE_NOISE) - SIDE_MEMORY * unit.side
    detour = left if left + right + lean < 0 else right
    unit.side = math.copysign(1.0, detour)
    if abs(detour) <= WIDEST_DETOUR:
        unit.heading_x, unit.heading_y = rotated(unit.heading_x, unit.heading_y, detour)


@rule
def _standing_near(world: World, units: Units, index: int, first: int) -> int:
    return near(world, units, index, first, LOOK_AHEAD - SQUEEZE - OVERLAP) & ~walkers(world, first)


@rule
def _is_obstacle(units: Units, index: int, other_index: int) -> bool:
    """Whether a standing unit will not be pushed. A target is never in the way."""
    unit, other = units[index], units[other_index]
    if other_index == unit.target or not collide(unit, other):
        return False
    return bool(other.is_ally != unit.is_ally or not is_idle(other))


@rule
def _sight(unit: Unit, other: Unit) -> tuple[float, float, float]:
    """How far ahead and to the left an obstacle lies, and the berth that it needs."""
    east, north = other.x - unit.x, other.y - unit.y
    ahead = unit.heading_x * east + unit.heading_y * north
    aside = unit.heading_x * north - unit.heading_y * east
    return ahead, aside, contact_distance(unit, other) - SQUEEZE


@rule
def _is_blocked(world: World, units: Units, index: int, reach: float) -> bool:
    """Whether an obstacle within reach lies across the heading."""
    for first in range(0, len(units), BLOCK):
        mask = _standing_near(world, units, index, first)
        while mask:
            other, mask = first + lowest_bit(mask), mask & (mask - 1)
            if _is_obstacle(units, index, other):
                ahead, aside, berth = _sight(units[index], units[other])
                if ahead > 0 and abs(aside) < berth and length(ahead, aside) - berth <= reach:
                    return True
    return False


@rule
def _edges(world: World, units: Units, index: int, reach: float) -> tuple[float, float]:
    """The nearest free headings to the left (positive) and right (negative) of straight ahead."""
    count = 0
    for first in range(0, len(units), BLOCK):
        mask = _standing_near(world, units, index, first)
        while mask:
            other, mask = first + lowest_bit(mask), mask & (mask - 1)
            if not _is_obstacle(units, index, other):
                continue
            ahead, aside, berth = _sight(units[index], units[other])
            distance = length(ahead, aside)
            if distance - berth <= reach:
                bearing, spread = math.atan2(aside, ahead), math.asin(min(berth / distance, 1.0))
                world.lows[count], world.highs[count] = bearing - spread, bearing + spread
                count += 1
    left = right = 0.0
    widened = True
    while widened:
        widened = False
        for cover in range(count):
            low, high = world.lows[cover], world.highs[cover]
            if low <= left and high >= right and (high > left or low < right):
                left, right, widened = max(left, high), min(right, low), True
    return left, right
