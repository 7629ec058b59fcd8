"""Finding the units near a point, a block of them at a time, from the world's table of positions.

A search may return a unit slightly too far away, so its caller still makes the exact test.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.unit import Unit
from sd_cql.envs.smac.simulator.world import BLOCK, World

_intrinsic: Callable[[Any], Any] = intrinsic
TILE = 0.25  # the game sorts neighbours by the centres of the tiles that they stand on
TILE_RADIUS = TILE / math.sqrt(2)
_ROUNDING = 1e-4  # covers the table's single precision


def within(world: World, first: int, x: float, y: float, reach: float) -> int:
    """Bit i is set if the edge of unit `first + i` is within `reach` of (x, y)."""
    block = slice(first, first + BLOCK)
    squares = (world.xs[block] - x) ** 2 + (world.ys[block] - y) ** 2
    return sum(1 << int(bit) for bit in np.flatnonzero(squares < (world.radii[block] + reach) ** 2))


def beyond(world: World, first: int, x: float, y: float, least: float) -> int:
    """Bit i is set if the position of unit `first + i`, dotted with (x, y), exceeds `least`."""
    block = slice(first, first + BLOCK)
    with np.errstate(invalid="ignore"):  # the dead are at infinity
        products = world.xs[block] * x + world.ys[block] * y
    return sum(1 << int(bit) for bit in np.flatnonzero(products > least))


def lowest_bit(mask: int) -> int:
    return int(mask & -mask).bit_length() - 1


@rule
def near(world: World, first: int, x: float, y: float, reach: float, but: int) -> int:
    """The units of the block at `first`, except `but`, whose edge may be within `reach`."""
    mask = within(world, first, x, y, reach + _ROUNDING)
    return mask & ~(1 << (but - first)) if first <= but < first + BLOCK else mask


@rule
def ahead(world: World, first: int, x: float, y: float, least: float) -> int:
    """The units of the block at `first` that may lie at least so far along the direction (x, y)."""
    return beyond(world, first, x, y, least - _ROUNDING)


@rule
def track(world: World, index: int, unit: Unit) -> None:
    """Enter in the table where a unit will be after its step. The dead are near nothing."""
    world.xs[index] = unit.x + unit.step_x if unit.health > 0 else math.inf
    world.ys[index] = unit.y + unit.step_y


@rule
def coarse_square_distance(unit: Unit, x: float, y: float) -> float:
    """From the centre of a unit's tile."""
    east = (np.floor(unit.x / TILE) + 0.5) * TILE - x
    north = (np.floor(unit.y / TILE) + 0.5) * TILE - y
    return float(east * east + north * north)


@rule
def enqueue(world: World, count: int, index: int, key: float) -> int:
    """Add a unit to the `count` in `world.queue`, which is sorted by key. Returns the new count."""
    place = count
    while place > 0 and world.keys[place - 1] >= key:
        world.keys[place], world.queue[place] = world.keys[place - 1], world.queue[place - 1]
        place -= 1
    world.keys[place], world.queue[place] = key, index
    return count + 1


def _block_test(compare: Callable[..., Any]) -> Any:
    """An intrinsic of (world, first, three numbers) that tests a block of the table at once.

    `compare` gets the IR builder, vectors of the block's xs, ys and radii, and of each number.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record, start, *numbers = arguments
        vector, index = ir.VectorType(ir.FloatType(), BLOCK), ir.IntType(32)

        def spread(number: Any) -> Any:
            single = builder.fptrunc(number, ir.FloatType())
            one = builder.insert_element(vector(None), single, index(0))
            return builder.shuffle_vector(one, one, ir.VectorType(index, BLOCK)(None))

        def column(field: str) -> Any:
            offset = start.type(signature.args[0].offset(field))
            place = builder.add(builder.mul(start, start.type(4)), offset)
            address = builder.gep(builder.bitcast(record, ir.IntType(8).as_pointer()), [place])
            return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

        passed = compare(builder, *map(column, ("xs", "ys", "radii")), *map(spread, numbers))
        return builder.zext(builder.bitcast(passed, ir.IntType(BLOCK)), ir.IntType(64))

    return _intrinsic(
        lambda context, world, first, x, y, limit: (
            types.int64(world, types.int64, *[types.float64] * 3),
            generate,
        )
    )


@_block_test
def _within(build: Any, xs: Any, ys: Any, radii: Any, x: Any, y: Any, reach: Any) -> Any:
    east, north, limit = build.fsub(xs, x), build.fsub(ys, y), build.fadd(radii, reach)
    squares = build.fadd(build.fmul(east, east), build.fmul(north, north))
    return build.fcmp_ordered("<", squares, build.fmul(limit, limit))


@_block_test
def _beyond(build: Any, xs: Any, ys: Any, radii: Any, x: Any, y: Any, least: Any) -> Any:
    return build.fcmp_ordered(">", build.fadd(build.fmul(xs, x), build.fmul(ys, y)), least)


@_intrinsic
def _trailing_zeros(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, given: b.cttz(given[0], ir.IntType(1)(1))


_INLINED: Any = {"inline": "always", "strict": False}
overload(within, **_INLINED)(lambda w, i, x, y, r: lambda w, i, x, y, r: _within(w, i, x, y, r))
overload(beyond, **_INLINED)(lambda w, i, x, y, r: lambda w, i, x, y, r: _beyond(w, i, x, y, r))
overload(lowest_bit, **_INLINED)(lambda mask: lambda mask: _trailing_zeros(mask))
