"""How the game's own units, on an attack-move, choose their targets.

An enemy's attackers are the allies whose order is to attack it, at any distance, and any
medivac, which the game's data marks as always a threat.
"""

import math

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.unit import NOBODY, Unit, Units, can_hit, gap

LOOK_INTERVAL = 8  # ticks
CHASE_SLACK = 1.0  # a target is dropped this far beyond the scan range
HELP_RANGE = 4.0


@rule
def look(units: Units, index: int, hunt: bool) -> None:
    """Reconsider the target at intervals and when alerted, once any attack is quite over.

    With `hunt`, it takes the nearest ally at any distance, and keeps it.
    """
    unit = units[index]
    unit.look_left -= 1
    if unit.look_left == 0:
        unit.look_left = LOOK_INTERVAL
        unit.alerted = True
    if unit.alerted and unit.wind_up_left == 0 and unit.recovery_left == 0:
        unit.alerted = False
        if not hunt:
            _take(unit, _choose_target(units, index))
        elif unit.target == NOBODY:
            _take(unit, nearest_ally(units, index))


@rule
def nearest_ally(units: Units, index: int) -> int:
    """The nearest that this enemy could attack; for a healer, any."""
    unit, nearest, within = units[index], NOBODY, math.inf
    for other in range(len(units)):
        ally = units[other]
        is_fit = ally.is_ally and ally.health > 0 and (unit.heals or can_hit(unit, ally))
        if is_fit and gap(unit, ally) < within:
            nearest, within = other, gap(unit, ally)
    return nearest


@rule
def react_to_hit(units: Units, hitter: int, victim: int) -> None:
    """Alert the victim. It and its friends nearby turn on the hitter if they have no target."""
    units[victim].alerted = True
    if units[hitter].health <= 0:
        return
    for index in range(len(units)):
        friend = units[index]
        free = not friend.is_ally and friend.health > 0 and friend.target == NOBODY
        free = free and not friend.heals and can_hit(friend, units[hitter])
        if free and gap(friend, units[victim]) <= HELP_RANGE:
            _take(friend, hitter)
            friend.alerted = True


@rule
def _choose_target(units: Units, index: int) -> int:
    unit = units[index]
    current = int(unit.target)
    current_gap = math.inf if current == NOBODY else gap(unit, units[current])
    if current_gap <= unit.weapon_range and _threatens(units[current], index):
        return current

    nearest = attacker = NOBODY
    nearest_gap = attacker_gap = float(unit.scan_range)
    for other in range(len(units)):
        ally = units[other]
        if not ally.is_ally:
            break
        if ally.health > 0 and can_hit(unit, ally):
            between = gap(unit, ally)
            if between < nearest_gap:
                nearest, nearest_gap = other, between
            if between < attacker_gap and _threatens(ally, index):
                attacker, attacker_gap = other, between

    if current == NOBODY:
        return nearest
    if attacker != NOBODY:
        return attacker
    if current_gap > unit.weapon_range and nearest != NOBODY:
        return nearest
    return current if current_gap < unit.scan_range + CHASE_SLACK else NOBODY


@rule
def _threatens(ally: Unit, index: int) -> bool:
    return bool(ally.target == index or ally.heals)


@rule
def _take(unit: Unit, target: int) -> None:
    """Turn on a target. A unit that had none loses a tick of walking."""
    if unit.target != target:
        unit.stalled |= unit.target == NOBODY
        unit.target = target
        unit.side = 0.0
