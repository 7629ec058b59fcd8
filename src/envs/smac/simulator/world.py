"""The record that holds a map's ground, and a table of the units' positions for quick searches.

It is written to as battles are played, so each thread needs its own.
"""

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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
_CLEARANCE = 0.3  # that a straight way needs on either side

WORLD = np.dtype(
    [
        *((column, "f4", (2 * MAX_TEAM_SIZE,)) for column in ("xs", "ys", "radii")),
        *((edge, "f8") for edge in ("west", "east", "south", "north")),
        *((flag, "?") for flag in ("is_rough", "hunt", "is_v2", "has_banelings", "has_shots")),
        *((flag, "?") for flag in ("ally_shields", "enemy_shields")),
        ("n_types", "i8"),
        ("n_allies", "i8"),
        ("order", "i8", (2 * MAX_TEAM_SIZE,)),  # in which the units act and move in this tick
        # Scratch space
        *((indices, "i8", (2 * MAX_TEAM_SIZE,)) for indices in ("queue", "due")),
        ("keys", "f8", (2 * MAX_TEAM_SIZE,)),
        *((edge, "f8", (8,)) for edge in ("lows", "highs")),
        ("cells", "i1", (MAP_SIZE, MAP_SIZE)),  # [y, x]
        ("is_open", "i1", (MAP_SIZE, MAP_SIZE)),  # a cell, and the eight round it, can be walked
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
    worlds["xs"] = math.inf
    if is_rough:
        around = sliding_window_view(np.pad(cells == WALKABLE, 1), (3, 3))
        worlds["is_open"] = around.all(axis=(2, 3))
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
def footing(world: World, unit: Unit, x: float, y: float) -> tuple[float, float]:
    """The nearest point where a unit can stand."""
    margin = unit.inner_radius - OVERLAP
    if unit.layer == IN_THE_AIR:
        low, high = PLAYABLE[0] + margin, PLAYABLE[1] - margin
        return min(max(x, low), high), min(max(y, low), high)
    x = min(max(x, world.west + margin), world.east - margin)
    y = min(max(y, world.south + margin), world.north - margin)
    if not world.is_rough or world.is_open[int(y), int(x)]:
        return x, y
    ground = CLIFF if unit.layer == TALL else WALKABLE
    if world.cells[int(y), int(x)] < ground:
        return unit.x, unit.y
    return _clear_of_edges(world, ground, x, y)


@rule
def _clear_of_edges(world: World, ground: int, x: float, y: float) -> tuple[float, float]:
    margin = _INNER_RADIUS - OVERLAP
    for row in range(int(y - margin), int(y + margin) + 1):
        for column in range(int(x - margin), int(x + margin) + 1):
            if world.cells[row, column] < ground:
                east = x - min(max(x, column), column + 1)
                north = y - min(max(y, row), row + 1)
                distance = length(east, north)
                if 0 < distance < margin:
                    x, y = x + east * (margin / distance - 1), y + north * (margin / distance - 1)
    return x, y
