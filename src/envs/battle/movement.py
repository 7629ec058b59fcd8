"""One tick of walking in a crowd: route, veer, move, and resolve contacts."""

import math

from sd_cql.envs.battle.compiled import rule
from sd_cql.envs.battle.routing import is_idle, route
from sd_cql.envs.battle.unit import (
    CLEARANCE,
    EAST,
    NOBODY,
    NORTH,
    OVERLAP,
    SOUTH,
    WEST,
    Unit,
    Units,
    contact_distance,
    length,
    rotated,
    uniform,
)


@rule
def move(units: Units) -> None:
    """Move every unit that asked to walk in this tick."""
    for index in range(len(units)):
        unit = units[index]
        if unit.walking and unit.target == NOBODY:
            if length(unit.goal_x - unit.x, unit.goal_y - unit.y) <= unit.speed:
                unit.has_goal = unit.walking = False
        if unit.walking:
            route(units, index)
    for index in range(len(units)):
        if units[index].walking:
            units[index].turn = _veer(units, index)
    for index in range(len(units)):
        unit = units[index]
        if unit.walking and unit.turn < 9:
            east, north = unit.heading_x, unit.heading_y
            if unit.turn != 0:
                east, north = rotated(east, north, unit.turn)
            unit.facing_x, unit.facing_y = east, north
            _place(unit, unit.x + east * unit.speed, unit.y + north * unit.speed)
    for index in range(len(units)):
        unit = units[index]
        if unit.health > 0 and (unit.walking or is_idle(unit)):
            if _step_clear(units, index, True):
                _step_clear(units, index, False)


@rule
def _veer(units: Units, index: int) -> float:
    unit = units[index]
    deepest, turn, stall = 0.002, 0.0, False
    for other_index in range(len(units)):
        other = units[other_index]
        if not other.walking or other_index == index or other_index == unit.target:
            continue
        east, north = other.x - unit.x, other.y - unit.y
        contact = contact_distance(unit, other)
        if east * east + north * north > (contact + 0.75) ** 2:
            continue
        if east * unit.heading_x + north * unit.heading_y < 0:
            continue
        oncoming = unit.heading_x * other.heading_x + unit.heading_y * other.heading_y < -0.35
        vx = unit.heading_x * unit.speed - other.heading_x * other.speed
        vy = unit.heading_y * unit.speed - other.heading_y * other.speed
        time = (east * vx + north * vy) / max(vx * vx + vy * vy, 1e-12)
        time = min(max(time, 0.0), 1.9 if oncoming else 0.4)
        depth = min(contact, length(east, north)) - length(east - vx * time, north - vy * time)
        if depth > deepest:
            deepest = depth
            turn = min(0.95 + 4 * depth, 1.1) if oncoming else min(0.03 + 3 * depth, 0.85)
            turn = math.copysign(turn, vy * east - vx * north - 1e-9)
            if index > other_index:
                turn *= 0.45
            stall = oncoming and index < other_index
    return 10.0 if stall and uniform(unit, 0.0, 1.0) < 0.1 else turn


@rule
def _step_clear(units: Units, index: int, first_pass: bool) -> bool:
    unit = units[index]
    touched = False
    start = int(uniform(unit, 0.0, len(units)))
    for count in range(len(units)):
        other_index = start + count - len(units) * (start + count >= len(units))
        other = units[other_index]
        east, north = unit.x - other.x, unit.y - other.y
        contact = contact_distance(unit, other)
        if east * east + north * north >= contact * contact:
            continue
        if other_index == index or other.health <= 0:
            continue
        friend = other.is_ally == unit.is_ally
        if not unit.walking and not friend:
            continue
        idle_friend = friend and is_idle(other)
        if not first_pass and (idle_friend or (other.walking and other_index > index)):
            continue
        distance = length(east, north)
        if distance < 1e-9:
            east, north, distance = 1e-9, 0.0, 1e-9
        push = (contact + CLEARANCE - distance) / distance
        if unit.walking and idle_friend:
            _place(other, other.x - 0.75 * push * east, other.y - 0.75 * push * north)
            push *= 0.25
        _place(unit, unit.x + push * east, unit.y + push * north)
        touched = True
    return touched


@rule
def _place(unit: Unit, x: float, y: float) -> None:
    margin = unit.radius - OVERLAP
    unit.x = min(max(x, WEST + margin), EAST - margin)
    unit.y = min(max(y, SOUTH + margin), NORTH - margin)
