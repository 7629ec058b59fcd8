"""The record that holds a map's ground, and a table of the units' positions for quick searches.

It is written to as battles are played, so each thread needs its own.
"""

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.maps import MAX_TEAM_SIZE
from sd_cql.envs.smac.scenarios import CLIFF, MAP_SIZE, WALKABLE, ground_cells
from sd_cql.envs.smac.simulator.compiled import IS_INTERPRETED, rule
from sd_cql.envs.smac.simulator.unit import IN_THE_AIR, OVERLAP, TALL, Unit, length

World: TypeAlias = Any  # one WORLD record
Worlds: TypeAlias = NDArray[Any]

BLOCK = 32  # units that one search compares at once
PLAYABLE = 2.0, 30.0  # flyers stay within this square
_INNER_RADIUS = 0.375  # of the part of a unit that keeps clear of rough edges
_TALL_INNER_RADIUS = 0.5625
_CLEARANCE = 0.3  # that a straight way needs on either side

WORLD = np.dtype(
    [
        *((axis, "f4", (2 * MAX_TEAM_SIZE,)) for axis in ("xs", "ys")),
        *((edge, "f8") for edge in ("west", "east", "south", "north", "largest_radius")),
        *((flag, "?") for flag in ("is_rough", "hunt", "gains_pay", "own_position")),
        *((flag, "?") for flag in ("ally_shields", "enemy_shields")),
        ("has_banelings", "?"),
        ("n_types", "i8"),
        ("walkers", "i8", (2 * MAX_TEAM_SIZE // BLOCK,)),  # a bit for each unit that walks
        *((edge, "f8", (2 * MAX_TEAM_SIZE,)) for edge in ("lows", "highs")),  # for `routing`
        ("cells", "i1", (MAP_SIZE, MAP_SIZE)),  # [y, x]
        ("waypoints", "i2", (MAP_SIZE**2, MAP_SIZE**2)),  # [to, from]: the cell to head for
    ],
    align=True,
)


def make_worlds(ground: str, count: int, **fields: float) -> Worlds:
    worlds, cells = np.zeros(count, WORLD), ground_cells(ground)
    rows, columns = np.nonzero(cells)
    south, north, west, east = rows.min(), rows.max() + 1, columns.min(), columns.max() + 1
    is_rough = (cells[south:north, west:east] != WALKABLE).any()
    edges = {"west": west, "east": east, "south": south, "north": north}
    for name, value in (fields | edges | {"cells": cells, "is_rough": is_rough}).items():
        worlds[name] = value
    if is_rough:
        worlds["waypoints"] = _waypoints(ground)
    return worlds.view(np.recarray) if IS_INTERPRETED else worlds


@cache
def _waypoints(ground: str) -> NDArray[np.int16]:
    """The first corner of each shortest way between cell centres; 0 where it is straight."""
    from scipy.sparse.csgraph import floyd_warshall

    walkable = ground_cells(ground) == WALKABLE
    places = np.flatnonzero(walkable)
    centres = (places % MAP_SIZE + 1j * (places // MAP_SIZE) + 0.5 + 0.5j).astype(np.complex64)
    first, second = np.triu_indices(len(places), 1)
    spans = centres[second] - centres[first]
    aside, clear = 1j * spans / abs(spans) * _CLEARANCE, np.ones(len(spans), bool)
    for share in np.linspace(0, 1, 2 * MAP_SIZE, dtype=np.float32):
        middle = centres[first] + share * spans
        for points in (middle + aside, middle - aside):
            clear &= walkable[points.imag.astype(np.intp), points.real.astype(np.intp)]
    graph = np.zeros((len(places), len(places)))
    graph[first, second] = clear * (abs(spans) + 1e-3)  # so that ties go to fewer corners
    before = floyd_warshall(graph, directed=False, return_predecessors=True)[1]
    table = np.zeros((MAP_SIZE**2, MAP_SIZE**2), np.int16)
    is_corner = (before >= 0) & (before != np.arange(len(places))[:, None])
    table[np.ix_(places, places)] = np.where(is_corner, places[before.clip(0)], 0)
    return table


@rule
def is_walkable(world: World, x: float, y: float) -> bool:
    inside = world.west <= x < world.east and world.south <= y < world.north
    return bool(inside and world.cells[int(y), int(x)] == WALKABLE)


@rule
def waypoint(world: World, unit: Unit, x: float, y: float) -> tuple[float, float]:
    """The point to head for, on the way to (x, y)."""
    if not world.is_rough or unit.layer & (TALL | IN_THE_AIR):
        return x, y
    column, row = min(max(int(x), 0), MAP_SIZE - 1), min(max(int(y), 0), MAP_SIZE - 1)
    corner = int(world.waypoints[row * MAP_SIZE + column, int(unit.y) * MAP_SIZE + int(unit.x)])
    return (corner % MAP_SIZE + 0.5, corner // MAP_SIZE + 0.5) if corner else (x, y)


@rule
def put(world: World, unit: Unit, x: float, y: float) -> None:
    """Put a unit at the nearest point where it can stand."""
    margin = (_TALL_INNER_RADIUS if unit.layer == TALL else unit.radius) - OVERLAP
    if unit.layer == IN_THE_AIR:
        low, high = PLAYABLE[0] + margin, PLAYABLE[1] - margin
        unit.x, unit.y = min(max(x, low), high), min(max(y, low), high)
        return
    x = min(max(x, world.west + margin), world.east - margin)
    y = min(max(y, world.south + margin), world.north - margin)
    if world.is_rough:
        footing = CLIFF if unit.layer == TALL else WALKABLE
        if world.cells[int(y), int(x)] < footing:
            return
        x, y = _clear_of_edges(world, footing, x, y)
    unit.x, unit.y = x, y


@rule
def _clear_of_edges(world: World, footing: int, x: float, y: float) -> tuple[float, float]:
    margin = _INNER_RADIUS - OVERLAP
    for row in range(int(y - margin), int(y + margin) + 1):
        for column in range(int(x - margin), int(x + margin) + 1):
            if world.cells[row, column] < footing:
                east = x - min(max(x, column), column + 1)
                north = y - min(max(y, row), row + 1)
                distance = length(east, north)
                if 0 < distance < margin:
                    x, y = x + east * (margin / distance - 1), y + north * (margin / distance - 1)
    return x, y


@rule
def track(world: World, index: int, unit: Unit) -> None:
    """Enter a unit's position in the table. The dead are near nothing, once they lie still."""
    world.xs[index] = unit.x if unit.health > 0 or unit.walking else math.inf
    world.ys[index] = unit.y
