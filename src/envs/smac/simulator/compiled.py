"""Decorators that compile the simulator with numba and keep the machine code on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sd_cql.envs.smac.scenarios import SIMULATOR_FILES
from sd_cql.utils.fingerprints import source_fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])

# No rule allocates, so numba's reference counting (_nrt) would only slow down every call.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def rule(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it together with the rules it uses."""
    function.__qualname__ += f"_{source_fingerprint(*SIMULATOR_FILES)}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, numba.njit(**_OPTIONS)(function))
