"""What the kernels share: arithmetic on rows of 64 numbers."""

from typing import Any, cast

import numba
import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.modules.kernels import WIDTH
from sd_cql.utils.jit import Function, cached_jit
from sd_cql.utils.vectors import (
    Vector,
    fill,
    if_less,
    load,
    low_bits_to_exponent,
    store,
)

# Columns that `multiply` sums at once: two rows of them must fit in the vector registers.
_COLUMNS = 64 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 32
_SOURCES = "modules/kernels/*.py", "utils/vectors.py"
Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk where there is a place to write."""
    return cached_jit(function, _SOURCES, nogil=True, error_model="numpy")


def inlined(function: Function) -> Function:
    """A small helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy"))


def arrays(*tensors: Tensor) -> tuple[Any, ...]:
    """The tensors as contiguous arrays; those that were contiguous share their memory."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)


@inlined
def row_of(matrix: Floats, row: int) -> Vector:
    return load(matrix, row, 0, WIDTH)


@inlined
def exp(x: Vector) -> Vector:
    """e**x for x <= 0, to float32's precision; 0 below -40, where denormals would cost time."""
    # Adding 1.5 * 2**23 rounds to a whole number, and leaves it in the low bits.
    shifted = x * 1.44269504 + (12582912.0 + 127.0)
    whole = shifted - (12582912.0 + 127.0)
    rest = x - whole * 0.693359375 + whole * 2.12194440e-4
    series = (rest * (1 / 720) + 1 / 120) * rest + 1 / 24
    series = (((series * rest + 1 / 6) * rest + 0.5) * rest + 1.0) * rest + 1.0
    return if_less(x, -40.0, 0.0, series * low_bits_to_exponent(shifted))


@inlined
def multiply(inputs: Floats, weight: Floats, outputs: Floats) -> None:
    """outputs = inputs @ weight, for a few rows and a multiple of WIDTH columns."""
    last = len(inputs) - 1
    for column in range(0, weight.shape[1], _COLUMNS):
        # Two rows at a time share each load of the weights.
        for upper in range(0, len(inputs), 2):
            lower = min(upper + 1, last)
            upper_sum = lower_sum = fill(0.0, _COLUMNS)
            for inner in range(len(weight)):
                weights = load(weight, inner, column, _COLUMNS)
                upper_sum += weights * inputs[upper, inner]
                lower_sum += weights * inputs[lower, inner]
            store(outputs, upper, column, upper_sum)
            store(outputs, lower, column, lower_sum)
