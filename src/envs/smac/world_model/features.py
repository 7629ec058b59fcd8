"""What the networks read about one unit and one possible target.

Directions are relative to the unit's heading: where it was told to walk, or else its target. So
what is learned on one part of the map holds on all of it.
"""

from typing import Any

import numpy as np

from sd_cql.envs.smac.world_model.compiled import inlined
from sd_cql.envs.smac.world_model.units import (
    DIRECTIONS,
    FIRST_ATTACK,
    FIRST_MOVE,
    NOBODY,
    Physics,
    Unit,
    Units,
    length,
    possible_targets,
    worth,
)

RAMPS = 11
# These are zero for allies, so enemies start out with the physics that was learned from allies.
ENEMY_ONLY = (
    *("is_enemy", "arrival", "is_nearest", "slightly_farther", "farther", "farther_next"),
    *("target_attacks", "target_attacks_me", "was_hurt", "team_was_hurt"),
    *("another_attacks_me", "beyond_attacker", "nearest_out_of_reach"),
)
_FOR_PICKER = (
    *(f"ramp_{number}" for number in range(RAMPS)),
    *ENEMY_ONLY,
    *("has_no_target", "attacks", "walks", "changes_order", "distance", "can_heal", "healer_time"),
    *("last_speed", "last_ahead", "last_left", "target_ahead", "target_left"),
    *("target_speed", "target_away", "target_move_left"),
    "target_worth",  # only the picker reads it
)
NAMES = (
    *_FOR_PICKER,
    # Sums over nearby bodies, which block and push: just ahead, all around, and farther ahead.
    *("front", "front_left", "front_flow", "front_standing", "front_standing_left"),
    *("near_ahead", "near_left", "near_flow", "near_flow_left", "far_standing", "far_left"),
)
FEATURES = np.dtype([(name, np.float32) for name in NAMES])
N_FEATURES, N_FOR_PICKER = len(NAMES), len(_FOR_PICKER)
MIRROR = np.array([-1 if name.endswith("_left") else 1 for name in NAMES], np.float32)
# Of a unit's possible targets: the nearest, its distance, the least distance after the known moves,
# how many attack the unit, and the least distance of those.
Around = tuple[int, Any, Any, int, Any]
_ZERO, _ONE = np.float32(0), np.float32(1)


@inlined
def describe(
    physics: Physics, units: Units, around: Around, index: int, target: int, row: Any, named: Any
) -> tuple[int, Any, Any]:
    """Fill in the picker's part of `row`, of which `named` is a view as FEATURES.

    Returns the kind of the target (with none, of the nearest possible one), and the heading.
    """
    unit = units[index]
    nearest, least, least_next, n_attackers, least_attacker = around
    other = units[nearest if target == NOBODY else target]
    east, north = other.x - unit.x, other.y - unit.y
    distance = length(east, north) + np.float32(1e-6)
    to_x, to_y = east / distance, north / distance
    row[:] = 0

    head_x, head_y = to_x, to_y
    if unit.is_enemy:
        named.attacks, named.walks = target != NOBODY, target == NOBODY
        if target == NOBODY:
            way = length(unit.goal_x - unit.x, unit.goal_y - unit.y) + np.float32(1e-6)
            head_x, head_y = (unit.goal_x - unit.x) / way, (unit.goal_y - unit.y) / way
            named.arrival = max(1 - way / 3, 0)
        named.is_enemy, named.is_nearest = 1, target in (nearest, NOBODY)
        named.slightly_farther = min(2 * (distance - least), 1)
        named.farther = min((distance - least) / 2, 2)
        named.farther_next = min(length(east + other.move_x, north + other.move_y) - least_next, 2)
        named.target_attacks = other.action >= FIRST_ATTACK
        named.target_attacks_me = _attacks(other, index)
        named.another_attacks_me = n_attackers > (target != NOBODY and _attacks(other, index))
        named.beyond_attacker = min(max(distance - least_attacker, 0), 1)
        named.nearest_out_of_reach = min(max(least + 1 - physics.knots[RAMPS // 2], 0), 2) / 2
        named.was_hurt, named.team_was_hurt = unit.calm == 0, unit.team_was_hurt
    elif unit.action >= FIRST_ATTACK:
        named.attacks, named.changes_order = 1, not unit.repeats_action
    elif unit.action >= FIRST_MOVE:
        named.walks = 1
        head_x, head_y = DIRECTIONS[unit.action, 0], DIRECTIONS[unit.action, 1]

    for ramp in range(RAMPS):
        low, high = physics.knots[ramp], physics.knots[ramp + 1]
        row[ramp] = min(max((distance - low) / (high - low), _ZERO), _ONE)
    farthest = physics.knots[RAMPS] + 1  # a step beyond the allies' sight
    named.has_no_target, named.distance = target == NOBODY, min(distance, farthest) / 5
    if physics.heals[unit.kind]:
        named.can_heal, named.healer_time = other.health < 1, min(unit.time / 30, 3)
    named.target_worth = worth(physics, other)
    if unit.is_enemy and least > farthest:
        # Logs vary little so far apart, so what seems to matter there is mostly chance.
        named.target_attacks = 0
        return other.kind, head_x, head_y
    named.last_speed = length(unit.last_x, unit.last_y)
    named.last_ahead = unit.last_x * head_x + unit.last_y * head_y
    named.last_left = unit.last_y * head_x - unit.last_x * head_y
    named.target_ahead = named.walks * (to_x * head_x + to_y * head_y)
    named.target_left = to_y * head_x - to_x * head_y
    named.target_speed = length(other.move_x, other.move_y)
    named.target_away = other.move_x * to_x + other.move_y * to_y
    named.target_move_left = other.move_y * to_x - other.move_x * to_y
    return other.kind, head_x, head_y


@inlined
def describe_bodies(units: Units, index: int, head_x: float, head_y: float, named: Any) -> None:
    """Fill in the rest of the row, after `describe`."""
    unit = units[index]
    for each in range(len(units)):
        body = units[each]
        is_close = (body.x - unit.x) ** 2 + (body.y - unit.y) ** 2 < 6.5
        if is_close and each != index and body.health > 0:
            _add_body(unit, body, head_x, head_y, named)


@inlined
def look_around(physics: Physics, units: Units, n_allies: int, index: int) -> Around:
    unit, nearest, n_attackers = units[index], index, 0
    least = least_next = least_attacker = np.float32(1e4)
    for each in range(*possible_targets(physics, units, n_allies, unit)):
        other = units[each]
        if other.health > 0 and each != index:
            east, north = other.x - unit.x, other.y - unit.y
            if east * east + north * north < least:
                nearest, least = each, east * east + north * north
            least_next = min(least_next, (east + other.move_x) ** 2 + (north + other.move_y) ** 2)
            if _attacks(other, index):
                n_attackers += 1
                least_attacker = min(least_attacker, east * east + north * north)
    if nearest == index:
        least = least_next = _ZERO
    return nearest, np.sqrt(least), np.sqrt(least_next), n_attackers, np.sqrt(least_attacker)


@inlined
def _attacks(unit: Unit, index: int) -> bool:
    """Whether it has the order to attack this one."""
    return bool(unit.action >= FIRST_ATTACK and unit.target == index)


@inlined
def _add_body(unit: Unit, body: Unit, head_x: float, head_y: float, named: Any) -> None:
    east, north = body.x - unit.x, body.y - unit.y
    ahead, left = east * head_x + north * head_y, north * head_x - east * head_y
    flow = body.move_x * head_x + body.move_y * head_y
    flow_left = body.move_y * head_x - body.move_x * head_y
    standing = max(1 - 3 * (flow**2 + flow_left**2), 0)
    front = max(1 - 0.9 * ((ahead - 0.6) ** 2 + left**2), 0) ** 2
    near = max(1 - 0.6 * (ahead**2 + left**2), 0)
    far = max(1 - 0.8 * ((ahead - 1.4) ** 2 + left**2), 0) ** 2 * standing
    named.front += front
    named.front_left += 3 * front * left
    named.front_flow += front * flow
    named.front_standing += front * standing
    named.front_standing_left += 3 * front * standing * left
    named.near_ahead += near * ahead
    named.near_left += near * left
    named.near_flow += near * flow
    named.near_flow_left += near * flow_left
    named.far_standing += far
    named.far_left += 3 * far * left
