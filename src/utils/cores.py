"""How many threads to use."""

import os

_MOST_BY_DEFAULT = 4  # the matrices are too small to keep more cores busy


def thread_count(asked: int, processes: int = 1) -> int:
    """`asked`; or, for 0, OMP_NUM_THREADS if it is set and else the available cores, up to 4."""
    if asked:
        return asked
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((cores or 1) // processes or 1, _MOST_BY_DEFAULT)
