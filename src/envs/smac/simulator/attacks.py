"""Weapons and missiles."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.damage import hit
from sd_cql.envs.smac.simulator.splash import sweep_beams
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, gap, length, rotated, uniform

TURN_PER_TICK = math.radians(62.5)
PERIOD_JITTER = (-1.0, 2.0)  # ticks added to each weapon period
RANGE_SLACK = 1.0  # a wind-up survives while the target is this little out of range
SECOND_HIT_RANGE = 2.0
CLAW_RANGE, CLAW_PERIOD, CLAW_WIND_UP = 0.5, 12.0, 5  # the hydralisk's second weapon


@rule
def advance_missile(units: Units, index: int) -> None:
    """Fly a unit's missile at its target. It outlives the shooter, but not the target."""
    unit = units[index]
    target = units[unit.missile_target]
    east, north = target.x - unit.missile_x, target.y - unit.missile_y
    distance = length(east, north)
    if target.health > 0 and distance - target.radius > unit.missile_speed:
        unit.missile_x += east * unit.missile_speed / distance
        unit.missile_y += north * unit.missile_speed / distance
    else:
        hit(units, index, unit.missile_target)
        unit.missile_target = NOBODY


@rule
def count_down(units: Units, index: int) -> None:
    """Run the weapon's timers for a tick, and land a second hit that falls due."""
    unit = units[index]
    unit.cooldown -= 1
    if unit.recovery_left > 0:
        unit.recovery_left -= 1
    if unit.second_hit_left > 0:
        unit.second_hit_left -= 1
        due = unit.second_hit_left == 0
        if due and gap(unit, units[unit.second_hit_target]) <= SECOND_HIT_RANGE:
            hit(units, index, unit.second_hit_target)


@rule
def use_weapon(units: Units, index: int) -> bool:
    """Wind up, fire or wait, as far as the target allows. Returns whether the unit must stand."""
    unit = units[index]
    in_range = False
    if unit.target != NOBODY:
        target = units[unit.target]
        beyond_range = gap(unit, target) - unit.weapon_range
        if unit.wind_up_left > 0 and beyond_range <= (0.0 if unit.no_range_slack else RANGE_SLACK):
            unit.wind_up_left -= 1
            if unit.wind_up_left == 0:
                _fire(units, index)
            return True
        unit.wind_up_left = 0
        in_range = beyond_range <= 0
        if in_range:
            unit.side = 0.0
            if _turn_to(unit, target) and unit.cooldown <= 0:
                unit.clawing = unit.claws and gap(unit, target) <= CLAW_RANGE
                unit.wind_up_left = CLAW_WIND_UP if unit.clawing else unit.wind_up
                return True
    # Only an attack that starts on time carries the fraction of a tick into the next period.
    unit.cooldown = max(unit.cooldown, 0.0)
    return bool(in_range or unit.recovery_left > 0)


@rule
def _turn_to(unit: Unit, target: Unit) -> bool:
    """Turn for one tick. Returns whether that was enough to face the target."""
    east, north = target.x - unit.x, target.y - unit.y
    distance = max(length(east, north), 1e-9)
    if east * unit.facing_x + north * unit.facing_y >= distance * math.cos(TURN_PER_TICK):
        unit.facing_x, unit.facing_y = east / distance, north / distance
        return True
    angle = math.copysign(TURN_PER_TICK, unit.facing_x * north - unit.facing_y * east)
    unit.facing_x, unit.facing_y = rotated(unit.facing_x, unit.facing_y, angle)
    return False


@rule
def _fire(units: Units, index: int) -> None:
    unit = units[index]
    period = CLAW_PERIOD if unit.clawing else unit.period
    unit.cooldown += period + uniform(unit, PERIOD_JITTER[0], PERIOD_JITTER[1])
    unit.recovery_left = unit.recovery
    unit.second_hit_left = unit.second_hit_delay
    unit.second_hit_target = unit.target
    if unit.bursts:
        unit.health = 0.0
    elif unit.beams:
        sweep_beams(units, index)
    elif unit.missile_speed > 0 and not unit.clawing:
        unit.missile_target = unit.target
        unit.missile_x, unit.missile_y = unit.x, unit.y
    else:
        hit(units, index, unit.target)
