"""The limit on the data that one run holds in memory."""

import math

import numpy as np

from sd_cql.components.layout import Layout
from sd_cql.datasets.parts import row_formats
from sd_cql.utils.errors import InputError

MAX_BYTES = 32 << 30


def row_bytes(layout: Layout) -> int:
    """The memory that one row of `Episodes` takes."""
    formats = row_formats(layout).values()
    return sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in formats)


def check_memory(n_bytes: int, what: str) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{what} would pass the limit of {MAX_BYTES / 2**30:g} GiB of data in memory; "
            "set a smaller offline_data_size"
        )
