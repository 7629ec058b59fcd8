"""The medivac. Its target is a friend."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.enemy import LOOK_INTERVAL, nearest_ally
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, gap, length

HEAL_PER_TICK, ENERGY_PER_POINT = 9 / 16, 0.33
ENERGY_PER_TICK, MOST_ENERGY = 0.5625 / 16, 200.0
ENERGY_TO_START = 5.0  # of healing by itself
STAND_OFF = 5.0  # an enemy's medivac advances until an ally is this near


@rule
def needs_healing(unit: Unit) -> bool:
    return bool(unit.biological and 0 < unit.health < unit.max_health)


@rule
def tend(units: Units, index: int, hunt: bool) -> None:
    """A medivac's turn in a tick: it heals, stands or asks to fly."""
    unit = units[index]
    unit.energy = min(unit.energy + ENERGY_PER_TICK, MOST_ENERGY)
    if unit.target != NOBODY and not needs_healing(units[unit.target]):
        unit.target = NOBODY
    unit.look_left = unit.look_left - 1 or LOOK_INTERVAL
    looks = unit.look_left == LOOK_INTERVAL and not unit.is_ally
    if looks and unit.target == NOBODY and unit.energy >= ENERGY_TO_START:
        unit.target = _choose_patient(units, index)
    if unit.target != NOBODY:
        unit.walking = gap(unit, units[unit.target]) > unit.weapon_range
        if not unit.walking:
            _heal(unit, units[unit.target])
        return
    prey = nearest_ally(units, index)
    if hunt and not unit.is_ally and prey != NOBODY:
        unit.has_goal, unit.goal_x, unit.goal_y = True, units[prey].x, units[prey].y
    if unit.has_goal:
        unit.has_goal = length(unit.goal_x - unit.x, unit.goal_y - unit.y) > unit.top_speed
    waits = not unit.is_ally and prey != NOBODY and gap(unit, units[prey]) < STAND_OFF
    unit.walking = unit.has_goal and not waits


@rule
def _heal(unit: Unit, patient: Unit) -> None:
    """It gives up on a patient that it has no energy for, or that another has."""
    points = min(HEAL_PER_TICK, patient.max_health - patient.health)
    if patient.being_healed or unit.energy < points * ENERGY_PER_POINT:
        unit.target = NOBODY
        return
    patient.health += points
    patient.being_healed = True
    unit.energy -= points * ENERGY_PER_POINT


@rule
def _choose_patient(units: Units, index: int) -> int:
    """The lowest share of health, then the nearest."""
    unit, chosen, best = units[index], NOBODY, (math.inf, math.inf)
    for other in range(len(units)):
        friend = units[other]
        if friend.is_ally == unit.is_ally and needs_healing(friend) and not friend.being_healed:
            rank = friend.health / friend.max_health, gap(unit, friend)
            if rank[1] <= unit.scan_range and rank < best:
                chosen, best = other, rank
    return chosen
