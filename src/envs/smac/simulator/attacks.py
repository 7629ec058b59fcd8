"""Weapons, missiles, damage and shields."""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.enemy import react_to_hit
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, gap, length, rotated, uniform

TURN_PER_TICK = math.radians(62.5)
PERIOD_JITTER = (-1.0, 2.0)  # ticks added to each weapon period
RANGE_SLACK = 1.0  # a wind-up survives while the target is this little out of range
SECOND_HIT_RANGE = 2.0
LEAST_DAMAGE = 0.5
SHIELD_DELAY = 160  # ticks from the last hit until shields regenerate
SHIELD_PER_TICK = 0.125


@rule
def regenerate_shield(unit: Unit) -> None:
    if unit.shield_delay_left > 0:
        unit.shield_delay_left -= 1
    elif unit.shield < unit.max_shield:
        unit.shield = min(unit.shield + SHIELD_PER_TICK, unit.max_shield)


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
        _hit(units, index, unit.missile_target)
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
            _hit(units, index, unit.second_hit_target)


@rule
def use_weapon(units: Units, index: int) -> bool:
    """Wind up, fire or wait, as far as the target allows. Returns whether the unit must stand."""
    unit = units[index]
    in_range = False
    if unit.target != NOBODY:
        target = units[unit.target]
        beyond_range = gap(unit, target) - unit.weapon_range
        if unit.wind_up_left > 0 and beyond_range <= RANGE_SLACK:
            unit.wind_up_left -= 1
            if unit.wind_up_left == 0:
                _fire(units, index)
            return True
        unit.wind_up_left = 0
        in_range = beyond_range <= 0
        if in_range:
            unit.side = 0.0
            if _turn_to(unit, target) and unit.cooldown <= 0:
                unit.wind_up_left = unit.wind_up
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
    unit.cooldown += unit.period + uniform(unit, PERIOD_JITTER[0], PERIOD_JITTER[1])
    unit.recovery_left = unit.recovery
    unit.second_hit_left = unit.second_hit_delay
    unit.second_hit_target = unit.target
    if unit.missile_speed > 0:
        unit.missile_target = unit.target
        unit.missile_x, unit.missile_y = unit.x, unit.y
    else:
        _hit(units, index, unit.target)


@rule
def _hit(units: Units, hitter: int, victim: int) -> None:
    """Deal one hit: shields take it first, and armour lessens what is left."""
    unit, target = units[hitter], units[victim]
    if target.health <= 0:
        return
    damage = unit.damage + target.armoured * unit.bonus_against_armoured
    absorbed = min(damage, target.shield)
    target.shield -= absorbed
    target.shield_delay_left = SHIELD_DELAY
    if damage > absorbed:
        wound = max(damage - absorbed - target.armour, LEAST_DAMAGE)
        target.health = max(target.health - wound, 0.0)
    if not target.is_ally:
        react_to_hit(units, hitter, victim)
