"""Where the game puts units that are created at, or near, one point."""

import cmath
import itertools
import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.simulator.compiled import kernel, rule
from sd_cql.envs.smac.simulator.neighbours import coarse_square_distance, enqueue
from sd_cql.envs.smac.simulator.unit import (
    CLEARANCE,
    IN_THE_AIR,
    RESOLUTION,
    Unit,
    Units,
    collide,
    contact_distance,
    square_distance,
    uniform,
)
from sd_cql.envs.smac.simulator.world import World, Worlds, footing, is_walkable

_RINGS = 40  # enough for 128 units of any mix on one spot


def settle(worlds: Worlds, battles: Units) -> None:
    """Move each unit of [battle, unit], oldest first, to a free point near its own."""
    with np.errstate(over="ignore"):  # the random streams wrap around
        _settle(worlds, battles, _offsets())


@cache
def _offsets() -> NDArray[np.complex128]:
    """The points of a grid, nearest first, and then anticlockwise from the south."""

    def order(point: complex) -> tuple[float, bool, float]:
        angle = (math.degrees(cmath.phase(point * 1j)) + 1e-6) % 360
        return round(abs(point), 9), angle % 90 > 46, angle

    line = range(-_RINGS, _RINGS + 1)
    return np.array(sorted((complex(*each) for each in itertools.product(line, line)), key=order))


@kernel
def _settle(worlds: Worlds, battles: Units, offsets: NDArray[np.complex128]) -> None:
    for battle in range(len(battles)):
        for index in range(battles.shape[1]):
            _place(worlds[0], battles[battle], index, offsets)


@rule
def _place(world: World, units: Units, index: int, offsets: NDArray[np.complex128]) -> None:
    """Take the first free point of a grid whose pitch is the unit's radius.

    The first point that is inside no other unit gets one chance to be pushed free.
    """
    unit = units[index]
    x, y = np.rint(unit.x * RESOLUTION) / RESOLUTION, np.rint(unit.y * RESOLUTION) / RESOLUTION
    may_push = True
    if not is_walkable(world, x, y):
        x, y = footing(world, unit, x, y)
    for offset in offsets:
        unit.x, unit.y = x + unit.radius * offset.real, y + unit.radius * offset.imag
        if unit.layer != IN_THE_AIR and not is_walkable(world, unit.x, unit.y):
            continue
        unit.x, unit.y = footing(world, unit, unit.x, unit.y)
        if may_push and not _is_inside_another(units, index):
            may_push = False
            _push_free(world, units, index)
        if _is_free(units, index):
            break
    unit.x = np.rint(unit.x * RESOLUTION) / RESOLUTION
    unit.y = np.rint(unit.y * RESOLUTION) / RESOLUTION


@rule
def _push_free(world: World, units: Units, index: int) -> None:
    """One push from each older unit, nearest first. Chance breaks ties."""
    unit, count = units[index], 0
    for older in range(index):
        if collide(unit, units[older]):
            key = coarse_square_distance(units[older], unit.x, unit.y) + uniform(unit, 0.0, 1e-6)
            count = enqueue(world, count, older, key)
    for place in range(count):
        other = units[world.queue[place]]
        distance, contact = _distance(unit, other), contact_distance(unit, other)
        if 0 < distance < contact:
            scale = (contact + CLEARANCE) / distance
            x, y = other.x + scale * (unit.x - other.x), other.y + scale * (unit.y - other.y)
            unit.x, unit.y = footing(world, unit, x, y)


@rule
def _is_inside_another(units: Units, index: int) -> bool:
    for older in range(index):
        other = units[older]
        if collide(units[index], other) and _distance(units[index], other) < other.radius:
            return True
    return False


@rule
def _is_free(units: Units, index: int) -> bool:
    unit = units[index]
    for older in range(index):
        other = units[older]
        if collide(unit, other) and _distance(unit, other) < contact_distance(unit, other):
            return False
    return True


@rule
def _distance(unit: Unit, other: Unit) -> float:
    return math.sqrt(square_distance(unit, other))
