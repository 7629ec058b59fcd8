"""Fixed-length float32 vectors for numba kernels.

A vector lives in SIMD registers and supports +, -, * and / with vectors and numbers. Numba's own
loops run several times slower on rows this short, because their length is unknown when they
are compiled. LLVM maps these vectors to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Vector = Any  # exists only inside compiled code
Emitter = Callable[..., Any]


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        # Between loop passes LLVM breaks a vector into single numbers, unless its length is a
        # power of two. The lanes added here are never computed.
        kind = ir.VectorType(ir.FloatType(), 1 << (vector.lanes - 1).bit_length())
        super().__init__(manager, vector, kind)  # type: ignore[no-untyped-call]


def _primitive(result: Callable[..., Any], emit: Emitter) -> Any:
    """A compiled function. `result` types it from its arguments' types; `emit` writes its code."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(context, builder, signature, *values)

    # Numba reads the number of arguments from the signature, so each count is spelt out.
    typers: dict[int, Callable[..., Any]] = {
        1: lambda _, a: (result(a)(a), generate),
        2: lambda _, a, b: (result(a, b)(a, b), generate),
        4: lambda _, a, b, c, d: (result(a, b, c, d)(a, b, c, d), generate),
    }
    return intrinsic(prefer_literal=True)(typers[result.__code__.co_argcount])


def _address(context: Any, builder: Any, signature: Any, place: tuple[Any, ...], kind: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, place[0])
    index = [context.cast(builder, place[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, kind.as_pointer())


def _resized(builder: Any, vector: Any, lanes: int) -> Any:
    """Its first lanes, or all of them and then undefined ones."""
    count = vector.type.count
    if lanes == count:
        return vector
    places = [min(each, count) for each in range(lanes)]
    mask = ir.VectorType(ir.IntType(32), lanes)(places)
    return builder.shuffle_vector(vector, vector.type(ir.Undefined), mask)


def _emit_load(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    kind = ir.VectorType(ir.FloatType(), signature.return_type.lanes)
    vector = builder.load(_address(context, builder, signature, values, kind), align=4)
    return _resized(builder, vector, context.get_value_type(signature.return_type).count)


def _emit_store(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    vector = _resized(builder, values[3], signature.args[3].lanes)
    builder.store(vector, _address(context, builder, signature, values, vector.type), align=4)
    return context.get_dummy_value()


def _as_vector(context: Any, builder: Any, signature: Any, position: int, value: Any) -> Any:
    if isinstance(signature.args[position], _VectorType):
        return value
    kind = context.get_value_type(signature.return_type)
    number = context.cast(builder, value, signature.args[position], types.float32)
    first = builder.insert_element(kind(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _emit_fill(context: Any, builder: Any, signature: Any, number: Any, _: Any) -> Any:
    return _as_vector(context, builder, signature, 0, number)


def _emit_total(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    single, vector = ir.FloatType(), _resized(builder, vector, signature.args[0].lanes)
    name = f"llvm.vector.reduce.fadd.v{vector.type.count}f32"
    reduce = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(single, [single, vector.type]), name
    )
    return builder.call(reduce, [single(-0.0), vector], fastmath=("reassoc",))


def _emit_select(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    left, right, less, otherwise = (
        _as_vector(context, builder, signature, position, value)
        for position, value in enumerate(values)
    )
    return builder.select(builder.fcmp_ordered("<", left, right), less, otherwise)


def _emit_shift(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    integers = ir.VectorType(ir.IntType(32), vector.type.count)
    shifted = builder.shl(builder.bitcast(vector, integers), integers([23] * integers.count))
    return builder.bitcast(shifted, vector.type)


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    def emit(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
        operands = [_as_vector(context, builder, signature, *each) for each in enumerate(values)]
        return getattr(builder, instruction)(*operands, flags=("contract",))

    apply = _primitive(lambda a, b: a if isinstance(a, _VectorType) else b, emit)

    def implement(a, b):  # type: ignore[no-untyped-def]  # numba compares the annotations
        if isinstance(a, _VectorType) or isinstance(b, _VectorType):
            return lambda a, b: apply(a, b)
        return None

    for each in operators:
        overload(each)(implement)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)

# load(matrix, row, column, lanes): `lanes` is a constant. The matrix is float32 and contiguous.
load = _primitive(lambda matrix, row, column, lanes: _VectorType(lanes.literal_value), _emit_load)
# store(matrix, row, column, vector)
store = _primitive(lambda matrix, row, column, vector: types.none, _emit_store)
# fill(number, lanes): the number in every lane.
fill = _primitive(lambda number, lanes: _VectorType(lanes.literal_value), _emit_fill)
# total(vector): the sum of the lanes.
total = _primitive(lambda vector: types.float32, _emit_total)
# if_less(vector, bound, a, b): a in the lanes below the bound, b in the others and in NaN lanes.
if_less = _primitive(lambda vector, bound, a, b: vector, _emit_select)
# low_bits_to_exponent(vector): shifts each lane's bits left by the width of the mantissa.
low_bits_to_exponent = _primitive(lambda vector: vector, _emit_shift)
