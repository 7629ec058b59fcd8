"""One tick of walking in a crowd: route, veer, move, and resolve contacts."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.neighbours import highest_bit, lowest_bit, near, walkers
from sd_cql.envs.smac.simulator.routing import is_idle, route
from sd_cql.envs.smac.simulator.unit import (
    CLEARANCE,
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
from sd_cql.envs.smac.simulator.world import BLOCK, World, put, track

ONCOMING = -0.15  # two walkers are, when the cosine between their headings is below this
ONCOMING_FORESIGHT = 3.25  # ticks
OTHER_FORESIGHT = 0.65
SHARP_VEER = 0.85  # radians: away from an oncoming walker, and the most for any other
VEER_PER_OVERLAP = 4.0  # radians for each map unit of foreseen overlap with any other
NEWER_SHARE = 0.78  # the newer of two walkers veers by only this share of the angle
STALL_CHANCE = 0.28  # that the older of two oncoming walkers loses the tick instead
LEAST_OVERLAP = 0.002  # less than this is no conflict
VEER_RANGE = 0.75  # beyond contact
PUSHER_SHARE = 0.25  # of an overlap with an idle friend, the walker gives up this much
FASTEST_PUSH = 1.25  # times a unit's speed
COINS = 53  # random bits in one draw


@rule
def move(world: World, units: Units) -> None:
    """Move every unit that asked to walk in this tick."""
    world.walkers[:] = 0
    for index in range(len(units)):
        units[index].start_x, units[index].start_y = units[index].x, units[index].y
        track(world, index, units[index])
        world.walkers[index // BLOCK] |= int(units[index].walking) << index % BLOCK
    for index in range(len(units)):
        if units[index].walking:
            route(world, units, index)
    for index in range(len(units)):
        unit = units[index]
        if unit.layer == IN_THE_AIR:
            _accelerate(unit)
        elif unit.walking:
            _veer(world, units, index)
    for index in range(len(units)):
        unit = units[index]
        if (unit.walking and not unit.stalled) or (unit.layer == IN_THE_AIR and unit.health > 0):
            east, north = unit.facing_x * unit.speed, unit.facing_y * unit.speed
            _place(world, units, index, unit.x + east, unit.y + north)
    for index in range(len(units)):
        unit = units[index]
        unit.stalled = unit.being_healed = False
        if unit.health > 0 and (unit.walking or is_idle(unit)):
            _step_clear(world, units, index)
    for index in range(len(units) if world.is_rough else 0):
        _hold_back(world, units[index])


@rule
def _hold_back(world: World, unit: Unit) -> None:
    """A jam in a narrow pass squeezes units together, and does not fling them out."""
    east, north = unit.x - unit.start_x, unit.y - unit.start_y
    if length(east, north) > FASTEST_PUSH * unit.top_speed:
        share = FASTEST_PUSH * unit.top_speed / length(east, north)
        put(world, unit, unit.start_x + share * east, unit.start_y + share * north)


@rule
def _accelerate(unit: Unit) -> None:
    """A flyer keeps its speed through a turn, and brakes for its goal."""
    if not unit.walking:
        unit.speed = max(unit.speed - unit.acceleration, 0.0)
        return
    unit.facing_x, unit.facing_y = unit.heading_x, unit.heading_y
    unit.speed = min(unit.speed + unit.acceleration, unit.top_speed)
    if unit.target == NOBODY:
        left = length(unit.goal_x - unit.x, unit.goal_y - unit.y)
        unit.speed = min(unit.speed, math.sqrt(2 * unit.acceleration * left))


@rule
def _veer(world: World, units: Units, index: int) -> None:
    """Face along the heading, turned away from the walker ahead that it would overlap most."""
    unit = units[index]
    deepest, turn, may_stall = LEAST_OVERLAP, 0.0, False
    first, mask = -BLOCK, 0
    while mask or first + BLOCK < len(units):
        if not mask:
            first += BLOCK
            mask = near(world, units, index, first, VEER_RANGE - OVERLAP) & walkers(world, first)
            continue
        other_index = first + lowest_bit(mask)
        mask &= mask - 1
        other = units[other_index]
        east, north = other.x - unit.x, other.y - unit.y
        contact = contact_distance(unit, other)
        if east * unit.heading_x + north * unit.heading_y <= 0 or other_index == unit.target:
            continue
        if east * east + north * north > (contact + VEER_RANGE) ** 2:
            continue
        closing_x = unit.heading_x * unit.speed - other.heading_x * other.speed
        closing_y = unit.heading_y * unit.speed - other.heading_y * other.speed
        approach = east * closing_x + north * closing_y
        if approach <= 0 or not collide(unit, other):
            continue
        oncoming = unit.heading_x * other.heading_x + unit.heading_y * other.heading_y < ONCOMING
        foresight = ONCOMING_FORESIGHT if oncoming else OTHER_FORESIGHT
        ticks = min(approach / (closing_x * closing_x + closing_y * closing_y), foresight)
        closest = length(east - closing_x * ticks, north - closing_y * ticks)
        overlap = min(contact, length(east, north)) - closest
        if overlap > deepest:
            deepest, may_stall = overlap, oncoming and index < other_index
            turn = SHARP_VEER if oncoming else min(VEER_PER_OVERLAP * overlap, SHARP_VEER)
            if index > other_index:
                turn *= NEWER_SHARE
            if closing_y * east - closing_x * north <= 1e-6:  # it lies to the left or dead ahead
                turn = -turn
    if may_stall and uniform(unit, 0.0, 1.0) < STALL_CHANCE:
        unit.stalled = True
    if not unit.stalled:
        unit.facing_x, unit.facing_y = unit.heading_x, unit.heading_y
        if turn != 0:
            unit.facing_x, unit.facing_y = rotated(unit.heading_x, unit.heading_y, turn)


@rule
def _step_clear(world: World, units: Units, index: int) -> None:
    """Move straight out of each overlap.

    The other units come in the order in which the game lists units: each, from newest to oldest,
    is put at the front or the back by the toss of a coin.
    """
    unit = units[index]
    coins = int(uniform(unit, 0.0, 2.0**COINS))
    touched = False
    for first in range(0, len(units), BLOCK):
        mask = near(world, units, index, first, -OVERLAP)
        while mask:
            bit = lowest_bit(mask)
            other, mask = first + bit, mask & (mask - 1)
            if _overlaps(unit, units[other]):
                touched = True
                if coins >> other % COINS & 1:
                    _push_apart(world, units, index, other)
                    mask = near(world, units, index, first, -OVERLAP) & (-2 << bit)
    for first in range((len(units) - 1) // BLOCK * BLOCK if touched else -1, -1, -BLOCK):
        mask = near(world, units, index, first, -OVERLAP)
        while mask:
            bit = highest_bit(mask)
            other, mask = first + bit, mask ^ (1 << bit)
            if not coins >> other % COINS & 1 and _overlaps(unit, units[other]):
                _push_apart(world, units, index, other)
                mask = near(world, units, index, first, -OVERLAP) & ((1 << bit) - 1)


@rule
def _overlaps(unit: Unit, other: Unit) -> bool:
    east, north = unit.x - other.x, unit.y - other.y
    is_close = east**2 + north**2 < contact_distance(unit, other) ** 2
    return bool(is_close and other.health > 0 and collide(unit, other))


@rule
def _push_apart(world: World, units: Units, index: int, other_index: int) -> None:
    """End an overlap. Idle units make way for their friends, and ignore opponents."""
    unit, other = units[index], units[other_index]
    friend = other.is_ally == unit.is_ally
    if not unit.walking and not friend:
        return
    east, north = unit.x - other.x, unit.y - other.y
    distance = length(east, north)
    if distance < 1e-9:
        east, north, distance = 1e-9, 0.0, 1e-9
    push = (contact_distance(unit, other) + CLEARANCE - distance) / distance
    if unit.layer == IN_THE_AIR:  # flyers only drift apart
        push = min(push, unit.acceleration / distance)
    if unit.walking and friend and is_idle(other):
        shove = (1 - PUSHER_SHARE) * push
        _place(world, units, other_index, other.x - shove * east, other.y - shove * north)
        push -= shove
    _place(world, units, index, unit.x + push * east, unit.y + push * north)


@rule
def _place(world: World, units: Units, index: int, x: float, y: float) -> None:
    put(world, units[index], x, y)
    track(world, index, units[index])
