"""Refusing what cannot fit in memory."""

import psutil

from sd_cql.utils.errors import InputError


def free_memory() -> float:
    """In bytes."""
    return psutil.virtual_memory().available


def require_memory(n_bytes: float, what: str, option: str, *, gpu: float | None = None) -> None:
    """Refuse what cannot fit. `gpu` is a GPU's free memory, if it is to go there."""
    if n_bytes > (free := free_memory() if gpu is None else gpu):
        raise InputError(
            f"{what} would take about {gibibytes(n_bytes)}, but {gibibytes(free)} of "
            f"{'memory' if gpu is None else 'GPU memory'} is free; set a smaller {option}"
        )


def gibibytes(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB"
