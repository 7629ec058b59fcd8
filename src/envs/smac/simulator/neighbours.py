"""Finding the units near a point, a block of them at a time, from `world.track`'s table.

A search may return a unit slightly too far away, so its caller still makes the exact test.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.unit import Units
from sd_cql.envs.smac.simulator.world import BLOCK, World

_intrinsic: Callable[[Any], Any] = intrinsic
_ROUNDING = 0.001  # covers the table's single precision


def within(world: World, first: int, x: float, y: float, radius: float) -> int:
    """Bit i is set if unit `first + i` is within `radius` of (x, y)."""
    block = slice(first, first + BLOCK)
    squares = (world.xs[block] - x) ** 2 + (world.ys[block] - y) ** 2
    return sum(1 << bit for bit, square in enumerate(squares) if square < radius**2)


def lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def highest_bit(mask: int) -> int:
    return mask.bit_length() - 1


@rule
def near(world: World, units: Units, index: int, first: int, gap: float) -> int:
    """The other units of the block at `first` whose edge may be within `gap` of this unit's."""
    unit, others = units[index], (1 << min(len(units) - first, BLOCK)) - 1
    if first <= index < first + BLOCK:
        others ^= 1 << (index - first)
    radius = unit.radius + world.largest_radius + gap + _ROUNDING
    return within(world, first, unit.x, unit.y, radius) & others


@rule
def walkers(world: World, first: int) -> int:
    return int(world.walkers[first // BLOCK])


@_intrinsic
def _compare_block(context: Any, world: Any, first: Any, x: Any, y: Any, radius: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record, start, *numbers = arguments
        vector, index = ir.VectorType(ir.FloatType(), BLOCK), ir.IntType(32)

        def spread(number: Any) -> Any:
            one = builder.insert_element(
                vector(None), builder.fptrunc(number, ir.FloatType()), index(0)
            )
            return builder.shuffle_vector(one, one, ir.VectorType(index, BLOCK)(None))

        def square(field: str, centre: Any) -> Any:
            place = builder.add(builder.mul(start, start.type(4)), start.type(world.offset(field)))
            address = builder.gep(builder.bitcast(record, ir.IntType(8).as_pointer()), [place])
            column = builder.load(builder.bitcast(address, vector.as_pointer()), align=4)
            offsets = builder.fsub(column, spread(centre))
            return builder.fmul(offsets, offsets)

        squares = builder.fadd(square("xs", numbers[0]), square("ys", numbers[1]))
        inside = builder.fcmp_ordered("<", squares, spread(builder.fmul(numbers[2], numbers[2])))
        return builder.zext(builder.bitcast(inside, ir.IntType(BLOCK)), ir.IntType(64))

    return types.int64(world, types.int64, *[types.float64] * 3), generate


@_intrinsic
def _trailing_zeros(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, given: b.cttz(given[0], ir.IntType(1)(1))


@_intrinsic
def _leading_zeros(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, given: b.ctlz(given[0], ir.IntType(1)(1))


_INLINED: Any = {"inline": "always", "strict": False}
overload(within, **_INLINED)(
    lambda world, first, x, y, radius: (
        lambda world, first, x, y, radius: _compare_block(world, first, x, y, radius)
    )
)
overload(lowest_bit, **_INLINED)(lambda mask: lambda mask: _trailing_zeros(mask))
overload(highest_bit, **_INLINED)(lambda mask: lambda mask: 63 - _leading_zeros(mask))
