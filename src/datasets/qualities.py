"""The qualities of data that a source task can ask for. Imports nothing heavy."""

from sd_cql.components.errors import InputError, suggest

TEAM_QUALITIES = ("expert", "medium", "medium-replay", "medium-expert")
ROOM_QUALITIES = ("expert", "mixed", "suboptimal", "random")
QUALITIES = tuple(dict.fromkeys(TEAM_QUALITIES + ROOM_QUALITIES))  # a place seeds generated data


def check_quality(quality: str, *, rooms: bool) -> None:
    """Whether the four rooms, or else the package's other tasks, have data of this quality."""
    own = ROOM_QUALITIES if rooms else TEAM_QUALITIES
    if quality not in own:
        raise InputError(f"these tasks have no {quality} data; choose from {', '.join(own)}")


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
