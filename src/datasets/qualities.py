"""The qualities of data that a source task can ask for. Imports nothing heavy."""

from sd_cql.components.errors import InputError, suggest

QUALITIES = ("expert", "medium", "medium-replay", "medium-expert")


def shares(quality: str, size: int) -> dict[str, int | None]:
    """How many episodes to take from each quality on disk; None is all of them.

    Medium-expert has no folder: it is half medium, half expert. A `size` below 1 means all.
    """
    if quality not in QUALITIES:
        raise InputError(f"unknown data quality '{quality}'; {suggest(quality, QUALITIES)}")
    if quality != "medium-expert":
        return {quality: size if size > 0 else None}
    if size <= 0:
        return {"medium": None, "expert": None}
    halves = {"medium": size // 2, "expert": size - size // 2}
    return {name: count for name, count in halves.items() if count}
