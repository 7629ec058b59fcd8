"""The qualities of data that a source task can ask for."""

# In the order in which reports show them.
QUALITIES = ("expert", "medium", "medium-replay", "medium-expert", "mixed", "suboptimal", "random")


def shares(quality: str, size: int) -> dict[str, int | None]:
    """How many episodes to take from each quality on disk; None is all of them.

    Medium-expert is half medium, half expert. A `size` below 1 means all.
    """
    if quality != "medium-expert":
        return {quality: size if size > 0 else None}
    if size <= 0:
        return {"medium": None, "expert": None}
    halves = {"medium": size // 2, "expert": size - size // 2}
    return {name: count for name, count in halves.items() if count}
