"""The words that every table and picture shares."""

import re

_ENGINES = {
    "sc2": "StarCraft II",
    "navigation": "the cooperative navigation grid",
    "four_rooms": "the four-room grid",
}
_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """`text` on one line, with nothing that a terminal would obey or a file could not hold."""
    return _UNPRINTABLE.sub("?", _BREAKS.sub(" ", text))


def engine_label(engine: str, simulator_version: int | None) -> str:
    """Where the episodes were played; completes "Win rates in ..."."""
    version = "" if simulator_version is None else f" (version {simulator_version})"
    if engine == "builtin":
        return f"the built-in simulator{version}, not StarCraft II"
    return _ENGINES.get(engine, f"the {engine} engine") + version


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
