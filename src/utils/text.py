"""Matching the names that users type, and showing their text."""

import re
from collections.abc import Iterable

from sd_cql.utils.errors import InputError, suggest

_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """`text` on one line, with nothing that a terminal would obey or a file could not hold."""
    return _UNPRINTABLE.sub("?", _BREAKS.sub(" ", text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def natural_order(text: str) -> list[str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", text)]


def spelling(name: str) -> str:
    """The same for a name in any case, with -, _ or a space."""
    return name.lower().replace("_", "-").replace(" ", "-")


def choose(key: str, name: str, options: Iterable[str], otherwise: str | None = None) -> str:
    """The option that `name` spells. `otherwise` is the advice if none comes near it."""
    spellings = {spelling(option): option for option in options}
    if spelling(name) not in spellings:
        raise InputError(f"unknown {key} {name!r}; {suggest(name, spellings.values(), otherwise)}")
    return spellings[spelling(name)]
