"""Decorators that compile the model's loops with numba."""

from typing import Any, cast

import numba

from sd_cql.utils.jit import Function, cached_jit

_FILES = "compiled", "units", "features", "dynamics", "observation", "options", "inference"
_SOURCES = (*(f"envs/smac/world_model/{name}.py" for name in _FILES), "utils/vectors.py")
# Without reference counting (_nrt), compiled code is faster and cannot allocate arrays.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp"},
    "_nrt": False,
}
_INLINED: dict[str, Any] = dict.fromkeys(
    ("forceinline", "no_cpython_wrapper", "no_cfunc_wrapper"), True
)


def inlined(function: Function) -> Function:
    """For a function that only compiled functions call."""
    return cast(Function, numba.njit(**_OPTIONS | _INLINED)(function))


def compiled(function: Function) -> Function:
    """For a function that Python calls."""
    return cached_jit(function, _SOURCES, **_OPTIONS)
