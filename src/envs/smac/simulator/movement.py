"""One tick of walking in a crowd: steer, share out the overlaps, and move."""

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.neighbours import (
    coarse_square_distance,
    enqueue,
    lowest_bit,
    near,
    track,
)
from sd_cql.envs.smac.simulator.steering import coast, head_for, steer
from sd_cql.envs.smac.simulator.unit import (
    CLEARANCE,
    IN_THE_AIR,
    NOBODY,
    OVERLAP,
    Unit,
    Units,
    collide,
    contact_distance,
    direction,
    length,
    rounded_down,
)
from sd_cql.envs.smac.simulator.world import BLOCK, World, footing

MOST = 7 / 8  # of an overlap, for the unit that gives way


@rule
def move(world: World, units: Units, count: int) -> None:
    """Move the first `count` units of `world.order`, as each asked in this tick."""
    walkers = 0
    for place in range(count):
        index = world.order[place]
        unit = units[index]
        if unit.health <= 0:
            track(world, index, unit)
            unit.walking = unit.jostled = unit.at_wall = False
            unit.step_x = unit.step_y = 0.0
        elif not unit.walking:
            coast(unit)
        elif unit.target == NOBODY:
            head_for(world, unit, unit.goal_x, unit.goal_y)
        else:
            head_for(world, unit, units[unit.target].x, units[unit.target].y)
        world.due[walkers] = index
        walkers += unit.walking
    for place in range(walkers):
        steer(world, units, world.due[place])
    for place in range(count):
        index = world.order[place]
        unit = units[index]
        moves = _is_moving(unit)
        unit.unsettled = moves | unit.jostled | unit.at_wall
        unit.jostled = unit.at_wall = unit.being_healed = False
        unit.facing_x = unit.step_x if moves else unit.facing_x
        unit.facing_y = unit.step_y if moves else unit.facing_y
        track(world, index, unit)
    for second_round in range(2):
        for place in range(count):
            unit = units[world.order[place]]
            if (unit.jostled | unit.at_wall) if second_round else unit.unsettled:
                _step_clear(world, units, world.order[place])
    for place in range(count):
        index = world.order[place]
        unit = units[index]
        if unit.jostled:
            _keep_footing(world, index, unit)
        unit.x += unit.step_x
        unit.y += unit.step_y


@rule
def _is_moving(unit: Unit) -> bool:
    return bool((unit.step_x != 0) | (unit.step_y != 0))


@rule
def _keep_footing(world: World, index: int, unit: Unit) -> None:
    """Shorten a step that would leave the ground."""
    x, y = footing(world, unit, unit.x + unit.step_x, unit.y + unit.step_y)
    if x != unit.x + unit.step_x or y != unit.y + unit.step_y:
        unit.step_x, unit.step_y, unit.at_wall = x - unit.x, y - unit.y, True
        track(world, index, unit)


@rule
def _step_clear(world: World, units: Units, index: int) -> None:
    """Change this unit's step, and its neighbours', where they would overlap; nearest first."""
    unit = units[index]
    _keep_footing(world, index, unit)
    x, y = unit.x + unit.step_x, unit.y + unit.step_y
    touching = 0
    for first in range(0, len(units), BLOCK):
        touching |= near(world, first, x, y, unit.radius - OVERLAP, index)
    if not touching:
        return
    count, middle_x, middle_y = 0, unit.x + unit.step_x / 2, unit.y + unit.step_y / 2
    for first in range(0, len(units), BLOCK):
        mask = near(world, first, x, y, unit.radius - OVERLAP + 2 * unit.speed, index)
        while mask:
            other, mask = first + lowest_bit(mask), mask & (mask - 1)
            if collide(unit, units[other]):
                key = coarse_square_distance(units[other], middle_x, middle_y)
                count = enqueue(world, count, other, key)
    for place in range(count):
        other = world.queue[place]
        if _push_apart(unit, units[other]):
            track(world, other, units[other])
    track(world, index, unit)


@rule
def _push_apart(unit: Unit, other: Unit) -> bool:
    """End the overlap that two units would have after their steps. Returns whether they had one."""
    east = other.x + other.step_x - unit.x - unit.step_x
    north = other.y + other.step_y - unit.y - unit.step_y
    contact = contact_distance(unit, other)
    if east * east + north * north >= contact * contact:
        return False
    other.unsettled = True
    x, y = direction(east, north) if east != 0 or north != 0 else (0.0, 1.0)
    x, y = rounded_down(x * (contact + CLEARANCE)), rounded_down(y * (contact + CLEARANCE))
    if (other.x - unit.x) * east + (other.y - unit.y) * north < 0:  # they would have swapped sides
        x, y = -x, -y
    x, y = east - x, north - y
    if unit.layer == IN_THE_AIR:  # flyers only drift apart
        scale = min(1.0, unit.acceleration / max(length(x, y), 1e-9))
        x, y = x * scale, y * scale
    share = _share(unit, other)
    its_x, its_y = rounded_down(share * x), rounded_down(share * y)
    if share > 0:
        _jostle(other, -its_x, -its_y)
    if share < 1:
        _jostle(unit, x - its_x, y - its_y)
    return True


@rule
def _share(unit: Unit, other: Unit) -> float:
    """The share of an overlap that the other unit gives up."""
    mine, its = unit.step_x**2 + unit.step_y**2, other.step_x**2 + other.step_y**2
    if unit.is_ally != other.is_ally:  # the one with the longer step gives way
        if mine == its:
            return 0.5
        if mine == 0 or its == 0:
            return 1.0 if mine == 0 else 0.0
        return MOST if mine < its else 1 - MOST
    if _holds_ground(unit) != _holds_ground(other):
        return 1.0 if _holds_ground(unit) else 0.0
    if unit.walking != other.walking:
        return MOST if unit.walking else 1 - MOST
    if unit.walking and unit.speed != other.speed:
        return MOST if unit.speed < other.speed else 1 - MOST
    if mine == its:
        return 0.5
    return 1 - MOST if mine < its else MOST


@rule
def _holds_ground(unit: Unit) -> bool:
    return bool(not unit.walking and unit.target != NOBODY)


@rule
def _jostle(unit: Unit, x: float, y: float) -> None:
    """Add to a unit's step, up to its speed."""
    x, y = unit.step_x + x, unit.step_y + y
    if x * x + y * y > unit.speed * unit.speed:
        x, y = direction(x, y)
        x, y = rounded_down(x * unit.speed), rounded_down(y * unit.speed)
    unit.step_x, unit.step_y, unit.jostled = x, y, True
