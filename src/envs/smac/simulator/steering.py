"""The step that a walker wants to take: towards its goal, and round the units in its way."""

import math

import numpy as np

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.neighbours import (
    TILE_RADIUS,
    ahead,
    coarse_square_distance,
    enqueue,
    lowest_bit,
    near,
)
from sd_cql.envs.smac.simulator.unit import (
    IN_THE_AIR,
    NOBODY,
    OVERLAP,
    RESOLUTION,
    Unit,
    Units,
    collide,
    contact_distance,
    direction,
    is_within,
    length,
    rounded_down,
)
from sd_cql.envs.smac.simulator.world import BLOCK, World, is_walkable, waypoint

INERTIA = 15 / 16  # the weight of the last step's direction, against 1 for the goal's
SHORTEST_STEP = 1 / 64  # a shorter last step has no direction
MOST_OBSTACLES = 3
BERTH = 0.25  # added to a detour
DETOUR_INERTIA, DETOUR_WEIGHT = 5.0, 4.0  # against 1 for the heading without the detour
SAME_GOAL = 1 / 50  # of the squared distances that two walkers have left


@rule
def head_for(world: World, unit: Unit, x: float, y: float) -> None:
    """Turn a walker about halfway from its last step towards (x, y); at once if it sets off."""
    unit.way_x, unit.way_y = waypoint(world, unit, x, y)
    east, north = unit.way_x - unit.x, unit.way_y - unit.y
    is_there = east * east + north * north <= unit.speed * unit.speed
    is_fresh = unit.sets_off | is_there | (unit.step_x**2 + unit.step_y**2 < SHORTEST_STEP**2)
    x, y = direction(east, north)
    last_x, last_y = direction(
        east if is_fresh else unit.step_x, north if is_fresh else unit.step_y
    )
    unit.last_x, unit.last_y = last_x, last_y
    unit.heading_x, unit.heading_y = direction(x + INERTIA * last_x, y + INERTIA * last_y)


@rule
def steer(world: World, units: Units, index: int) -> None:
    """Replace a walker's last step with the one that it wants next."""
    unit = units[index]
    if unit.target != NOBODY and is_within(unit, units[unit.target], unit.weapon_range):
        unit.step_x = unit.step_y = 0.0  # it was handed this target after its turn
        return
    east, north = unit.way_x - unit.x, unit.way_y - unit.y
    speed = _flying_speed(unit, length(east, north)) if unit.layer == IN_THE_AIR else unit.speed
    unit.sets_off = False
    if (east * east + north * north <= speed * speed) & (unit.target == NOBODY):
        unit.step_x, unit.step_y = east, north
        return
    x, y, last_x, last_y = unit.heading_x, unit.heading_y, unit.last_x, unit.last_y
    if unit.layer == IN_THE_AIR:
        _bank(unit, x * speed, y * speed, last_x, last_y)
        return
    left = 0.0 if unit.at_wall else _detour(world, units, index, x, y)
    if left == 0:
        unit.step_x = np.trunc(x * speed * RESOLUTION) / RESOLUTION
        unit.step_y = np.trunc(y * speed * RESOLUTION) / RESOLUTION
        return
    left = DETOUR_WEIGHT * (math.copysign(1.0, left) if unit.jostled else left * speed)
    x, y = direction(x + DETOUR_INERTIA * last_x - left * y, y + DETOUR_INERTIA * last_y + left * x)
    unit.step_x, unit.step_y = rounded_down(x * speed), rounded_down(y * speed)


@rule
def coast(unit: Unit) -> None:
    """Without a goal, a flyer brakes, and any other unit stops at once."""
    share = 0.0
    if unit.layer == IN_THE_AIR:
        share = 1 - unit.acceleration / max(length(unit.step_x, unit.step_y), unit.acceleration)
    unit.step_x, unit.step_y = share * unit.step_x, share * unit.step_y


@rule
def _flying_speed(unit: Unit, distance: float) -> float:
    """A flyer keeps its speed through a turn, and brakes for a point."""
    speed = length(unit.step_x, unit.step_y)
    if unit.target == NOBODY and speed * speed > 2 * unit.acceleration * distance:
        return float(max(speed - unit.acceleration, unit.acceleration))
    return float(min(speed + unit.acceleration, unit.speed))


@rule
def _bank(unit: Unit, x: float, y: float, last_x: float, last_y: float) -> None:
    """Take the step (x, y), as far as the flyer can change its sideways velocity."""
    change = (y - unit.step_y) * last_x - (x - unit.step_x) * last_y
    excess = change - min(max(change, -unit.turn_acceleration), unit.turn_acceleration)
    east, north = direction(x + excess * last_y, y - excess * last_x)
    unit.step_x, unit.step_y = east * length(x, y), north * length(x, y)


@rule
def _detour(world: World, units: Units, index: int, x: float, y: float) -> float:
    """How far to the left of the heading (x, y) the nearest free lane is; 0 if the way is free.

    Each obstacle covers the lanes on which the walker would touch it after its next step.
    """
    unit, covers = units[index], 0
    for place in range(min(_find_obstacles(world, units, index, x, y), MOST_OBSTACLES)):
        other = units[world.queue[place]]
        east, north = other.x + other.step_x - unit.x, other.y + other.step_y - unit.y
        if x * east + y * north <= 0 or not _is_in_the_way(unit, other, east, north):
            continue
        contact, aside = contact_distance(unit, other), x * north - y * east
        if covers == 0 and abs(aside) < contact and _would_cross(unit, other, aside):
            world.lows[0], world.highs[0], covers = 0.0, 4 * (contact + OVERLAP), 1  # keep right
        low, high = aside - contact, aside + contact
        if unit.target == NOBODY:  # no lane leads between the obstacle and a wall
            if high > 0 and not is_walkable(world, other.x - y * contact, other.y + x * contact):
                high = 4 * (contact + unit.inner_radius)
            if low < 0 and not is_walkable(world, other.x + y * contact, other.y - x * contact):
                low = -4 * (contact + unit.inner_radius)
        world.lows[covers], world.highs[covers] = low, high
        covers += 1
    left = right = 0.0
    for _ in range(covers):
        for cover in range(covers):
            if world.lows[cover] <= left and world.highs[cover] >= right:
                left, right = max(left, world.highs[cover]), min(right, world.lows[cover])
    if left == right:
        return 0.0
    return left + BERTH if left + right < 0 else right - BERTH


@rule
def _find_obstacles(world: World, units: Units, index: int, x: float, y: float) -> int:
    """Queue the units just ahead that will not make way, nearest first. Returns their number."""
    unit, count = units[index], 0
    centre_x, centre_y = unit.x + 2 * unit.radius * x, unit.y + 2 * unit.radius * y
    reach = 2 * unit.radius + unit.speed + TILE_RADIUS
    for first in range(0, len(units), BLOCK):
        mask = near(world, first, centre_x, centre_y, reach + TILE_RADIUS, index)
        mask &= ahead(world, first, x, y, unit.x * x + unit.y * y)
        while mask:
            other_index, mask = first + lowest_bit(mask), mask & (mask - 1)
            other = units[other_index]
            east, north = other.x - unit.x, other.y - unit.y
            key = coarse_square_distance(other, centre_x, centre_y)
            is_ahead = (east * x + north * y >= 0) & (key <= (reach + other.radius) ** 2)
            yields = (other.is_ally == unit.is_ally) & _makes_way(other, east, north)
            if not is_ahead & (other_index != unit.target) & collide(unit, other) & (not yields):
                continue
            if unit.target == NOBODY:
                way_x, way_y = unit.way_x - unit.x, unit.way_y - unit.y
                contact = contact_distance(unit, other) ** 2
                if (way_x - east) ** 2 + (way_y - north) ** 2 < contact:  # it covers the goal
                    after_x, after_y = east - x * unit.speed, north - y * unit.speed
                    unit.gives_up |= after_x**2 + after_y**2 < contact
                    continue
                if way_x**2 + way_y**2 < east**2 + north**2:
                    continue
            count = enqueue(world, count, other_index, key)
    return count


@rule
def _makes_way(friend: Unit, east: float, north: float) -> bool:
    """Whether a friend that lies at (east, north) can be pushed aside, or is walking away."""
    away = (friend.way_x - friend.x) * east + (friend.way_y - friend.y) * north >= 0
    return bool(friend.sets_off | away if friend.walking else friend.target == NOBODY)


@rule
def _is_in_the_way(unit: Unit, other: Unit, east: float, north: float) -> bool:
    """Not if the other unit, soon at (east, north), lies beyond the goal or shares it."""
    way_x, way_y = unit.way_x - unit.x, unit.way_y - unit.y
    left, contact = way_x**2 + way_y**2, contact_distance(unit, other) ** 2
    if other.walking and not other.sets_off:
        its_left = (other.way_x - other.x) ** 2 + (other.way_y - other.y) ** 2
        apart = (unit.way_x - other.way_x) ** 2 + (unit.way_y - other.way_y) ** 2
        if apart <= SAME_GOAL * (left + its_left):
            return False
    is_at_goal = (way_x - east) ** 2 + (way_y - north) ** 2 <= contact
    return bool(is_at_goal or east**2 + north**2 <= max(left, contact))


@rule
def _would_cross(unit: Unit, other: Unit, aside: float) -> bool:
    """Whether a moving obstacle drifts towards the side on which the walker would pass it."""
    if other.step_x == 0 and other.step_y == 0:
        return False
    drifts_right = other.step_x * (other.y - unit.y) >= other.step_y * (other.x - unit.x)
    return bool(drifts_right == (aside >= 0))
