"""Attacks that hit several opponents on the ground: a colossus's beams, and a baneling's burst."""

import numpy as np

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.damage import hit
from sd_cql.envs.smac.simulator.unit import IN_THE_AIR, NOBODY, Unit, Units, gap, length

HALF_SWEEP, BEAM_RADIUS = 1.25, 0.15
BEAM_TICKS = 7, 5  # from the shot until the second and the first beam's damage
BURST_RADIUS = 2.2


@rule
def nearest_in_range(units: Units, index: int) -> int:
    """What an idle colossus fires at. Of all allies, only it makes kills without an order."""
    unit, nearest, within = units[index], NOBODY, float(units[index].weapon_range)
    for other in range(len(units)):
        if _is_exposed(unit, units[other]) and gap(unit, units[other]) < within:
            nearest, within = other, gap(unit, units[other])
    return nearest


@rule
def sweep_beams(units: Units, index: int) -> None:
    """Mark the units on a line through the target, across the line of fire."""
    unit = units[index]
    target = units[unit.target]
    east, north = target.x - unit.x, target.y - unit.y
    distance = max(length(east, north), 1e-9)
    unit.marked, unit.beams_left = np.uint64(0), BEAM_TICKS[0]
    for other_index in range(len(units)):
        other = units[other_index]
        x, y = other.x - target.x, other.y - target.y
        along = max(abs(x * north - y * east) / distance - HALF_SWEEP, 0.0)
        across = (x * east + y * north) / distance
        if _is_exposed(unit, other) and length(along, across) <= other.radius + BEAM_RADIUS:
            unit.marked |= _bit(other_index)


@rule
def land_beams(units: Units, index: int) -> None:
    """They outlive the colossus."""
    unit = units[index]
    unit.beams_left -= 1
    if unit.beams_left in (0, BEAM_TICKS[0] - BEAM_TICKS[1]):
        for other in range(len(units)):
            if units[other].is_ally != unit.is_ally and unit.marked & _bit(other):
                hit(units, index, other)


@rule
def burst_the_dead(units: Units) -> None:
    """Each dead baneling bursts once, which may set off others."""
    index = 0
    while index < len(units):
        unit = units[index]
        index += 1
        if unit.bursts and unit.health <= 0:
            unit.bursts = False
            for victim in range(len(units)):
                other = units[victim]
                distance = length(other.x - unit.x, other.y - unit.y) - other.radius
                if _is_exposed(unit, other) and distance <= BURST_RADIUS:
                    hit(units, index - 1, victim)
            index = 0


@rule
def _is_exposed(unit: Unit, other: Unit) -> bool:
    return bool(other.is_ally != unit.is_ally and other.health > 0 and other.layer != IN_THE_AIR)


@rule
def _bit(index: int) -> np.uint64:
    """A side's units are consecutive and at most 64, so each gets a bit of its own."""
    return np.uint64(1) << np.uint64(index % 64)
