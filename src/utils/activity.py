"""What the process is busy with, so that a console can say so during a long silence."""

from collections.abc import Iterator
from contextlib import contextmanager

_activities: list[str] = []


@contextmanager
def doing(activity: str) -> Iterator[None]:
    _activities.append(activity)
    try:
        yield
    finally:
        _activities.remove(activity)


def innermost() -> str | None:
    return next(iter(_activities[-1:]), None)
