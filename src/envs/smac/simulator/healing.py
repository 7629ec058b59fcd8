"""The medivac. Its target is a friend."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.enemy import LOOK_INTERVAL, nearest_ally
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, is_within, square_distance
from sd_cql.envs.smac.simulator.world import World

HEAL_PER_TICK, ENERGY_PER_POINT = 9 / 16, 0.33
ENERGY_PER_TICK, MOST_ENERGY = 0.5625 / 16, 200.0
ENERGY_TO_START = 5.0  # of healing by itself
STAND_OFF = 5.0  # an enemy's medivac advances until an ally is this near


@rule
def needs_healing(unit: Unit) -> bool:
    return bool(unit.biological and 0 < unit.health < unit.max_health)


@rule
def tend(world: World, units: Units, index: int) -> None:
    """A medivac's turn in a tick: it heals, stands or asks to fly."""
    unit = units[index]
    unit.energy = min(unit.energy + ENERGY_PER_TICK, MOST_ENERGY)
    if unit.target != NOBODY and not needs_healing(units[unit.target]):
        unit.target = NOBODY
    looks = unit.clock % LOOK_INTERVAL == 0 and not unit.is_ally
    if looks and unit.target == NOBODY and unit.energy >= ENERGY_TO_START:
        unit.target, unit.has_closed_in = _choose_patient(units, index), False
    if unit.target != NOBODY:
        reach = unit.weapon_range + unit.range_slack * unit.has_closed_in
        unit.has_closed_in = is_within(unit, units[unit.target], reach)
        unit.walking = not unit.has_closed_in
        if unit.has_closed_in:
            _heal(unit, units[unit.target])
        return
    prey = NOBODY if unit.is_ally else nearest_ally(world, units, index)
    if world.hunt and prey != NOBODY:
        unit.has_goal, unit.goal_x, unit.goal_y = True, units[prey].x, units[prey].y
    if unit.has_goal:
        unit.has_goal = (unit.goal_x - unit.x) ** 2 + (unit.goal_y - unit.y) ** 2 > unit.speed**2
    unit.walking = unit.has_goal and not (
        prey != NOBODY and is_within(unit, units[prey], STAND_OFF)
    )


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
            rank = friend.health / friend.max_health, square_distance(unit, friend)
            if is_within(unit, friend, unit.scan_range) and rank < best:
                chosen, best = other, rank
    return chosen
