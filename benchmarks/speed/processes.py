"""Fresh processes, so that each measurement has its own peak memory."""

import contextlib
import io
import multiprocessing
import pkgutil
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with worker() as process:
        return process.submit(function, *arguments).result()


def call(name: str, *arguments: Any) -> Any:
    """Run a function of training.py in a worker. A parent's torch would count as its memory."""
    with contextlib.redirect_stdout(io.StringIO()):
        return pkgutil.resolve_name(f"benchmarks.speed.training:{name}")(*arguments)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
