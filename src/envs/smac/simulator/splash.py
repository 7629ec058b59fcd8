"""Attacks that hit several opponents on the ground: a colossus's beams, and a baneling's burst."""

import math

import numpy as np

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.damage import hit
from sd_cql.envs.smac.simulator.unit import (
    IN_THE_AIR,
    NOBODY,
    Unit,
    Units,
    is_within,
    length,
    side_bit,
    square_distance,
)
from sd_cql.envs.smac.simulator.world import World

BEAM_POINTS, BEAM_SPACING, BEAM_RADIUS = 11, 0.25, 0.15
SWEEP_TICKS, POINTS_PER_TICK = 4, 3  # what a beam marks is hit SWEEP_TICKS later
BURST_RADIUS = 2.2


@rule
def fire_at_will(units: Units, index: int) -> None:
    """An allied colossus without an order picks a target in range, near its last one."""
    unit = units[index]
    if unit.target != NOBODY and is_within(unit, units[unit.target], unit.weapon_range):
        return
    if unit.wind_up_left > 0:
        return
    centre, least = unit if unit.last_target == NOBODY else units[unit.last_target], math.inf
    unit.target = NOBODY
    for other_index in range(len(units)):
        other = units[other_index]
        is_fit = _is_exposed(unit, other) and is_within(unit, other, unit.weapon_range)
        if is_fit and square_distance(centre, other) < least:
            unit.target, least = other_index, square_distance(centre, other)


@rule
def aim_beams(unit: Unit, target: Unit) -> None:
    """The beams sweep from opposite ends of a line through the target, across the line of fire."""
    east, north = target.x - unit.x, target.y - unit.y
    distance = max(length(east, north), 1e-9)
    unit.shot_x, unit.shot_y = target.x, target.y
    unit.sweep_x, unit.sweep_y = -north / distance, east / distance
    unit.beams_left = 2 * SWEEP_TICKS


@rule
def advance_beams(world: World, units: Units, index: int) -> None:
    """Each beam marks a unit once, where it then stands. The beams outlive the colossus."""
    unit = units[index]
    tick = 2 * SWEEP_TICKS - unit.beams_left
    unit.beams_left -= 1
    for beam in range(2):
        if tick < SWEEP_TICKS:
            _mark(units, unit, beam, tick)
            continue
        for other in range(len(units)):
            is_marked = unit.marked[beam, tick - SWEEP_TICKS] & side_bit(other)
            if is_marked and units[other].is_ally != unit.is_ally:
                hit(world, units, index, other)


@rule
def burst_the_dead(world: World, units: Units) -> None:
    """Each dead baneling bursts once, which may set off others."""
    index = 0
    while index < len(units):
        unit = units[index]
        index += 1
        if unit.bursts and unit.health <= 0:
            unit.bursts = False
            for victim in range(len(units)):
                other = units[victim]
                if _is_exposed(unit, other) and is_within(unit, other, BURST_RADIUS - unit.radius):
                    hit(world, units, index - 1, victim)
            index = 0


@rule
def _mark(units: Units, unit: Unit, beam: int, tick: int) -> None:
    marked = earlier = np.uint64(0)
    for before in range(tick):
        earlier |= unit.marked[beam, before]
    for index in range(len(units)):
        other = units[index]
        x, y, reach = other.x - unit.shot_x, other.y - unit.shot_y, other.radius + BEAM_RADIUS
        off = x * unit.sweep_y - y * unit.sweep_x
        if abs(off) <= reach and _is_exposed(unit, other):
            along = (x * unit.sweep_x + y * unit.sweep_y) * (1 - 2 * beam)
            first = POINTS_PER_TICK * tick
            for point in range(first, min(first + POINTS_PER_TICK, BEAM_POINTS)):
                if (along - (point - BEAM_POINTS // 2) * BEAM_SPACING) ** 2 + off**2 <= reach**2:
                    marked |= side_bit(index)
    unit.marked[beam, tick] = marked & ~earlier


@rule
def _is_exposed(unit: Unit, other: Unit) -> bool:
    return bool(other.is_ally != unit.is_ally and other.health > 0 and other.layer != IN_THE_AIR)
