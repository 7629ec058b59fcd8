"""Weapons and missiles."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.damage import hit
from sd_cql.envs.smac.simulator.splash import aim_beams
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, is_within, length, uniform
from sd_cql.envs.smac.simulator.world import World

TURN_PER_TICK = math.radians(62.5)
FIRING_ARC = 0.17  # radians that may be left to turn
PERIOD_JITTER = (-1.0, 2.0)  # ticks added to each weapon period
SECOND_HIT_RANGE = 2.0
CLAW_RANGE, CLAW_PERIOD, CLAW_WIND_UP = 0.5, 12.0, 5  # the hydralisk's second weapon


@rule
def advance_missile(world: World, units: Units, index: int) -> None:
    """Fly a unit's missile at its target. It outlives the shooter, but not the target."""
    unit = units[index]
    target = units[unit.missile_target]
    east, north = target.x - unit.shot_x, target.y - unit.shot_y
    distance = length(east, north)
    if target.health > 0 and distance - target.radius > unit.missile_speed:
        unit.shot_x += east * unit.missile_speed / distance
        unit.shot_y += north * unit.missile_speed / distance
    elif target.health > 0 and unit.missile_wait > 0:
        unit.missile_wait -= 1
    else:
        hit(world, units, index, unit.missile_target)
        unit.missile_target = NOBODY


@rule
def count_down(world: World, units: Units, index: int) -> None:
    """Run the weapon's timers for a tick, and land a second hit that falls due."""
    unit = units[index]
    unit.cooldown -= unit.cooldown > 0 or unit.wind_up_left > 0
    unit.recovery_left -= unit.recovery_left > 0
    if unit.second_hit_left > 0:
        unit.second_hit_left -= 1
        if unit.second_hit_left == 0 and is_within(unit, units[unit.last_target], SECOND_HIT_RANGE):
            hit(world, units, index, unit.last_target)


@rule
def use_weapon(world: World, units: Units, index: int) -> bool:
    """Wind up, fire or wait, as far as the target allows. Returns whether the unit must stand."""
    unit, in_range, fires = units[index], False, False
    if unit.target == NOBODY or units[unit.target].health <= 0:
        unit.wind_up_left = 0
    elif unit.wind_up_left > 0:  # an attack that has begun lands at any distance
        unit.wind_up_left -= 1
        in_range, fires = True, unit.wind_up_left == 0
    else:
        target = units[unit.target]
        slack = unit.range_slack * unit.has_closed_in
        in_range = is_within(unit, target, unit.weapon_range + slack)
        unit.has_closed_in = in_range and unit.recovery_left == 0
        if in_range and _turn_to(unit, target) and unit.cooldown <= 0:
            unit.clawing = unit.claws and is_within(unit, target, CLAW_RANGE)
            unit.wind_up_left = CLAW_WIND_UP if unit.clawing else unit.wind_up
            fires = unit.wind_up_left == 0
    if fires:
        _fire(world, units, index)
    elif unit.wind_up_left == 0:
        # Only an attack that starts on time carries the fraction of a tick into the next period.
        unit.cooldown = max(unit.cooldown, 0.0)
    return bool(in_range or unit.recovery_left > 0)


@rule
def _turn_to(unit: Unit, target: Unit) -> bool:
    """Turn for one tick. Returns whether that was enough to fire at the target."""
    east, north = target.x - unit.x, target.y - unit.y
    x, y = unit.facing_x, unit.facing_y
    ahead, lengths = east * x + north * y, (east * east + north * north) * (x * x + y * y)
    if ahead >= 0 and ahead * ahead >= lengths * math.cos(TURN_PER_TICK + FIRING_ARC) ** 2:
        if lengths > 0:
            unit.facing_x, unit.facing_y = east, north
        return True
    cosine = math.cos(TURN_PER_TICK)
    sine = math.copysign(math.sin(TURN_PER_TICK), x * north - y * east)
    unit.facing_x, unit.facing_y = x * cosine - y * sine, x * sine + y * cosine
    return False


@rule
def _fire(world: World, units: Units, index: int) -> None:
    unit = units[index]
    period = CLAW_PERIOD if unit.clawing else unit.period
    unit.cooldown += period + uniform(unit, PERIOD_JITTER[0], PERIOD_JITTER[1])
    unit.recovery_left, unit.has_closed_in = unit.recovery, False
    unit.second_hit_left, unit.last_target = unit.second_hit_delay, unit.target
    if unit.bursts:
        unit.health = 0.0
    elif unit.beams:
        aim_beams(unit, units[unit.target])
    elif unit.missile_speed > 0 and not unit.clawing:
        east, north = units[unit.target].x - unit.x, units[unit.target].y - unit.y
        share = unit.missile_start / max(length(east, north), 1e-9)
        unit.missile_target, unit.missile_wait = unit.target, unit.missile_delay
        unit.shot_x, unit.shot_y = unit.x + share * east, unit.y + share * north
    else:
        hit(world, units, index, unit.target)
