"""How many threads to use."""

import os


def thread_count(asked: int) -> int:
    """`asked`; or, for 0, OMP_NUM_THREADS if it is set and else 1.

    The matrices are small, so threads mostly wait for each other, and far longer on a busy machine.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return asked or (int(limit) if limit.isdecimal() else 0) or 1
