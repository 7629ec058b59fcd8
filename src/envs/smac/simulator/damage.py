"""Losing and regaining shields and health."""

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.enemy import react_to_hit
from sd_cql.envs.smac.simulator.unit import Unit, Units
from sd_cql.envs.smac.simulator.world import World

LEAST_DAMAGE = 0.5
SHIELD_DELAY = 160  # ticks from the last hit until shields regenerate
SHIELD_PER_TICK = 0.125
HEALTH_PER_TICK = 0.2734 / 16  # of the Zerg


@rule
def regenerate(unit: Unit) -> None:
    if unit.regenerates:
        unit.health = min(unit.health + HEALTH_PER_TICK, unit.max_health)
    if unit.shield_delay_left > 0:
        unit.shield_delay_left -= 1
    elif unit.shield < unit.max_shield:
        unit.shield = min(unit.shield + SHIELD_PER_TICK, unit.max_shield)


@rule
def hit(world: World, units: Units, hitter: int, victim: int) -> None:
    """Deal one hit: shields take it first, and armour lessens what is left."""
    unit, target = units[hitter], units[victim]
    if target.health <= 0:
        return
    damage = unit.damage + target.armoured * unit.bonus_against_armoured
    damage += target.light * unit.bonus_against_light
    absorbed = min(damage, target.shield)
    target.shield -= absorbed
    target.shield_delay_left = SHIELD_DELAY
    if damage > absorbed:
        wound = max(damage - absorbed - target.armour, LEAST_DAMAGE)
        target.health = max(target.health - wound, 0.0)
    if not target.is_ally:
        react_to_hit(world, units, hitter, victim)
