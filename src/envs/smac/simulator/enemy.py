"""How the game's own units choose their targets.

An ally threatens an enemy if its weapon may fire at it. Most weapons fire only at the target of
their unit's order, so that means the order is to attack this enemy, from any distance. The game's
data lifts that limit for a colossus, and marks the allies' medivac as always a threat.
"""

import math

import numpy as np

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.unit import (
    NOBODY,
    Unit,
    Units,
    can_hit,
    is_within,
    side_bit,
    square_distance,
)
from sd_cql.envs.smac.simulator.world import World

LOOK_INTERVAL = 8  # ticks
HELP_RANGE = 4.0
CALL_INTERVAL = 32  # ticks until a victim calls about the same hitter again
MEMORY = 32  # a call is remembered for between this many ticks and twice as many
_ANY_SQUARE = 4096.0  # more than any squared distance on a map


@rule
def reconsider(world: World, units: Units, index: int) -> None:
    """Before an enemy uses its weapon: make a choice that it had put off, or take an order.

    On maps with `hunt`, a script orders each idle enemy to attack the nearest ally.
    """
    unit = units[index]
    if unit.alerted and not _is_busy(unit):
        unit.alerted = False
        _take(unit, _best_target(world, units, index, NOBODY))
    if world.hunt and unit.target == NOBODY and (unit.clock + index) % LOOK_INTERVAL == 0:
        prey = nearest_ally(world, units, index)
        if prey != NOBODY and can_hit(unit, units[prey]):
            _take(unit, prey)
            unit.is_commanded = True


@rule
def look(world: World, units: Units, index: int) -> None:
    """After it has used its weapon: at intervals, look for a better target."""
    unit = units[index]
    if unit.clock % LOOK_INTERVAL or unit.is_commanded:
        return
    if unit.clock % MEMORY == 0:
        unit.heard_before, unit.heard = unit.heard, np.uint64(0)
    best = _best_target(world, units, index, unit.target)
    if best != unit.target and best != NOBODY:
        _turn_on(unit, best)


@rule
def react_to_hit(world: World, units: Units, hitter: int, victim: int) -> None:
    """The victim, and friends that hear its call, turn on a hitter that outranks their target."""
    if units[hitter].health <= 0:
        return
    calls = _calls_for_help(units[victim], hitter) or units[victim].health <= 0
    for index in range(world.n_allies if calls else victim, len(units) if calls else victim + 1):
        friend = units[index]
        is_free = friend.health > 0 and not (friend.heals or friend.is_commanded)
        if is_free and is_within(friend, units[victim], HELP_RANGE):
            friend.heard |= side_bit(hitter)
            current = friend.target
            has_none = current == NOBODY or units[current].health <= 0
            rank = _rank(units, index, hitter, current)
            if has_none or rank > _rank(units, index, current, current):
                _turn_on(friend, hitter)


@rule
def nearest_ally(world: World, units: Units, index: int) -> int:
    nearest, least = NOBODY, math.inf
    for ally in range(world.n_allies):
        square = square_distance(units[index], units[ally])
        if units[ally].health > 0 and square < least:
            nearest, least = ally, square
    return nearest


@rule
def _calls_for_help(victim: Unit, hitter: int) -> bool:
    """A victim calls about two hitters at most in each interval, and about each only once."""
    first, second = victim.first_call_until > victim.clock, victim.second_call_until > victim.clock
    if (first and victim.first_call == hitter) or (second and victim.second_call == hitter):
        return False
    if not first:
        victim.first_call, victim.first_call_until = hitter, victim.clock + CALL_INTERVAL
    elif not second:
        victim.second_call, victim.second_call_until = hitter, victim.clock + CALL_INTERVAL
    return not (first and second)


@rule
def _best_target(world: World, units: Units, index: int, current: int) -> int:
    """Among its current target, the allies in scan range, and those that it has heard about."""
    unit, best, highest = units[index], NOBODY, -math.inf
    heard = unit.heard | unit.heard_before
    for other in range(world.n_allies):
        ally = units[other]
        is_known = (other == current) | bool(heard & side_bit(other))
        if ally.health > 0 and (is_known | is_within(unit, ally, unit.scan_range)):
            rank = _rank(units, index, other, current)
            if rank > highest and can_hit(unit, ally):
                best, highest = other, rank
    return best


@rule
def _rank(units: Units, index: int, other: int, current: int) -> float:
    """Threats first; then the current target if in range; then any in range; then the nearest."""
    unit, ally = units[index], units[other]
    threatens = (ally.target == index) | ally.heals | ally.beams
    level = 4 * threatens + is_within(unit, ally, unit.weapon_range) * (1 + (other == current))
    return float(_ANY_SQUARE * level - square_distance(unit, ally))


@rule
def _is_busy(unit: Unit) -> bool:
    return bool(unit.wind_up_left > 0 or unit.recovery_left > 0)


@rule
def _turn_on(unit: Unit, target: int) -> None:
    if _is_busy(unit):
        unit.alerted = True
    else:
        _take(unit, target)


@rule
def _take(unit: Unit, target: int) -> None:
    """Until its next turn it counts as a walker, which friends can push."""
    if unit.target != target:
        unit.target, unit.walking = target, target != NOBODY and unit.speed > 0
        unit.sets_off, unit.has_closed_in = True, False
        unit.has_goal |= unit.keeps_goal
