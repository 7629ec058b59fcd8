"""Errors that the command line prints as one line."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, name or file that the user must correct. The message gives cause and fix."""


class RunError(RuntimeError):
    """A run that started well cannot go on. The message gives the cause and what was kept."""


def suggest(name: str, known: Iterable[str], otherwise: str | None = None, count: int = 1) -> str:
    """The second half of a message about a misspelt name: the nearest ones, or else all."""
    by_lower_case = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, count):
        return f"did you mean {' or '.join(repr(by_lower_case[each]) for each in nearest)}?"
    return otherwise or f"choose from {', '.join(sorted(by_lower_case.values()))}"
