"""Decorators that compile the model's loops with numba."""

from typing import Any, cast

import numba

from sd_cql.utils.jit import Function, cached_jit

_FILES = "compiled", "units", "features", "dynamics", "observation", "options", "inference"
_SOURCES = tuple(f"envs/smac/world_model/{name}.py" for name in _FILES)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}


def inlined(function: Function) -> Function:
    """For a function that only compiled functions call. It cannot allocate arrays."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(
        Function, numba.njit(forceinline=True, _nrt=False, **wrappers, **_OPTIONS)(function)
    )


def compiled(function: Function) -> Function:
    """For a function that Python calls. It cannot allocate arrays either."""
    return cached_jit(function, _SOURCES, _nrt=False, **_OPTIONS)
