"""The memory that episodes take, and the limit on it."""

import math

import numpy as np

from sd_cql.components.layout import Layout, TaskSpec
from sd_cql.datasets.formats.parts import row_formats
from sd_cql.utils.errors import InputError
from sd_cql.utils.memory import require_memory

MAX_BYTES = 32 << 30
_USUAL_SHARE = 1 / 3  # of the step limit, that an episode lasts


def row_bytes(layout: Layout) -> int:
    """The memory that one row of `Episodes` takes."""
    formats = row_formats(layout).values()
    return sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in formats)


def usual_rows(task: TaskSpec) -> int:
    """About how many rows an episode that is yet to be played will take."""
    return 1 + math.ceil(_USUAL_SHARE * task.episode_limit)


def check_memory(n_bytes: int, what: str, option: str = "offline_data_size") -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{what} would pass the limit of {MAX_BYTES / 2**30:g} GiB of data in memory; "
            f"set a smaller {option}"
        )
    require_memory(n_bytes, what, option)
