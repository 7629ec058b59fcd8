"""Compiling with numba, with a cache on disk wherever one can be written."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from sd_cql.utils.activity import doing
from sd_cql.utils.fingerprints import source_fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


class _Announcer(event.Listener):
    """Names the module that numba is compiling. Numba compiles one function at a time."""

    def __init__(self) -> None:
        self._open: list[ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        self._open.append(ExitStack())
        if module.startswith("sd_cql."):
            self._open[-1].enter_context(doing(f"Compiling {module}, which is then cached"))

    def on_end(self, ended: event.Event) -> None:
        self._open.pop().close()


event.register("numba:compile", _Announcer())


def cached_jit(function: Function, sources: tuple[str, ...], **options: Any) -> Function:
    """`sources` are patterns of every file whose code or constants are compiled into it."""
    function.__qualname__ += f"_{source_fingerprint(*sources)}"
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, numba.njit(**options)(function))
