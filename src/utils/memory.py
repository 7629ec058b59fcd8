"""How much memory this process may still take."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from sd_cql.utils.errors import InputError

_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def free_memory() -> float:
    """In bytes: the least that the machine, a container or Slurm job, and `ulimit` leave."""
    process = psutil.Process()
    used = process.memory_info()
    spare = [psutil.virtual_memory().available + psutil.swap_memory().free]
    spare += [limit - used.rss for limit in _group_limits()]
    if hasattr(process, "rlimit"):
        taken = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: getattr(used, "data", 0)}
        limits = {kind: process.rlimit(kind)[0] for kind in taken}
        spare += [limits[kind] - taken[kind] for kind in taken if limits[kind] >= 0]
    return max(min(spare, default=math.inf), 0)


def require_memory(n_bytes: float, what: str, option: str, *, gpu: float | None = None) -> None:
    """Refuse what cannot fit. `gpu` is a GPU's free memory, if it is to go there."""
    if n_bytes > (free := free_memory() if gpu is None else gpu):
        raise InputError(
            f"{what} would take about {gibibytes(n_bytes)}, but {gibibytes(free)} of "
            f"{'memory' if gpu is None else 'GPU memory'} is free; set a smaller {option}"
        )


def gibibytes(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB"


def _group_limits() -> Iterator[int]:
    """Those of Linux's control groups, of either version, from this process's own upwards."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents) if controller in ("", "memory") else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((_GROUPS / controller / folder / name).read_text())
