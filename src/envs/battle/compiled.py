"""Decorators that compile the simulator with numba and keep the machine code on disk."""

import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No rule allocates, so numba's reference counting (_nrt) would only slow down every call.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def _fingerprint() -> str:
    digest = hashlib.sha256()
    for source in sorted(files("sd_cql.envs.battle").iterdir(), key=lambda each: each.name):
        if source.name.endswith(".py") and source.is_file():
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


_FINGERPRINT = _fingerprint()


def rule(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it together with the rules it uses.

    numba checks only the function's own file for changes, and names cache files after the
    function. A fingerprint of the whole package in that name rules out stale code.
    """
    function.__qualname__ += f"_{_FINGERPRINT}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, numba.njit(**_OPTIONS)(function))
