"""Compiling with numba, with a cache on disk wherever one can be written."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sd_cql.utils.fingerprints import source_fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_jit(function: Function, sources: tuple[str, ...], **options: Any) -> Function:
    """`sources` are patterns of every file whose code or constants are compiled into it."""
    function.__qualname__ += f"_{source_fingerprint(*sources)}"
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, numba.njit(**options)(function))
