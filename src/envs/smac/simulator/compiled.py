"""Decorators that compile the simulator with numba and keep the machine code on disk."""

from typing import Any, cast

import numba

from sd_cql.utils.jit import Function, cached_jit

# No rule allocates, so numba's reference counting (_nrt) would only slow down every call.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_SOURCES = "envs/smac/simulator/*.py", "envs/smac/scenarios.py", "envs/smac/maps.py"
IS_INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]


def rule(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    options = {
        **_OPTIONS,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "forceinline": True,
    }
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it together with the rules it uses."""
    return cached_jit(function, _SOURCES, **_OPTIONS)
