"""Where a walker heads: straight for its target or goal, or round the units standing in the way."""

import math

from sd_cql.envs.battle.compiled import rule
from sd_cql.envs.battle.unit import (
    NOBODY,
    Unit,
    Units,
    contact_distance,
    length,
    rotated,
    uniform,
)

SQUEEZE = 0.15  # a route may cut this far into an obstacle
LOOK_AHEAD = 1.5
LOOK_AHEAD_ON_MOVE = 0.65
LOOK_BEYOND = 0.4
PAST_RANGE = 1.0
SHORT_OF_GOAL = 1.2
RIGHT_BIAS = 0.05
SIDE_MEMORY = 0.7
SIDE_DECAY = 0.6
SIDE_NOISE = 0.1
WIDEST_DETOUR = 1.8


@rule
def is_idle(unit: Unit) -> bool:
    return bool(unit.target == NOBODY and not unit.has_goal)


@rule
def route(units: Units, index: int) -> None:
    """Set a walker's heading."""
    unit = units[index]
    if unit.target == NOBODY:
        east, north = unit.goal_x - unit.x, unit.goal_y - unit.y
        distance = length(east, north)
        way_left = distance - SHORT_OF_GOAL
    else:
        target = units[unit.target]
        east, north = target.x - unit.x, target.y - unit.y
        distance = length(east, north)
        way_left = distance - unit.radius - target.radius - unit.weapon_range + PAST_RANGE
    unit.heading_x, unit.heading_y = east / distance, north / distance

    look_ahead = LOOK_AHEAD_ON_MOVE if unit.is_ally and unit.has_goal else LOOK_AHEAD
    if not _is_blocked(units, index, min(look_ahead, way_left)):
        unit.side *= SIDE_DECAY
        return
    left, right = _edges(units, index, min(look_ahead + LOOK_BEYOND, way_left))
    lean = RIGHT_BIAS - SIDE_MEMORY * unit.side + uniform(unit, -SIDE_NOISE, SIDE_NOISE)
    detour = left if left + right + lean < 0 else right
    unit.side = math.copysign(1.0, detour)
    if abs(detour) <= WIDEST_DETOUR:
        unit.heading_x, unit.heading_y = rotated(unit.heading_x, unit.heading_y, detour)


@rule
def _is_obstacle(units: Units, index: int, other_index: int) -> bool:
    unit, other = units[index], units[other_index]
    if other.walking or other.health <= 0 or other_index == unit.target:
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
def _is_blocked(units: Units, index: int, reach: float) -> bool:
    for other in range(len(units)):
        if _is_obstacle(units, index, other):
            ahead, aside, berth = _sight(units[index], units[other])
            if ahead > 0 and abs(aside) < berth and length(ahead, aside) - berth <= reach:
                return True
    return False


@rule
def _edges(units: Units, index: int, reach: float) -> tuple[float, float]:
    """The nearest free headings to the left (positive) and right (negative) of straight ahead."""
    left = right = 0.0
    widened = True
    while widened:
        widened = False
        for other in range(len(units)):
            if not _is_obstacle(units, index, other):
                continue
            ahead, aside, berth = _sight(units[index], units[other])
            distance = length(ahead, aside)
            if distance - berth > reach:
                continue
            bearing, spread = math.atan2(aside, ahead), math.asin(min(berth / distance, 1.0))
            low, high = bearing - spread, bearing + spread
            if low <= left and high >= right and (high > left or low < right):
                left, right, widened = max(left, high), min(right, low), True
    return left, right
