"""Errors that the command line prints as one line."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """A setting, name or file that the user must correct. The message gives cause and fix."""


class RunError(RuntimeError):
    """A run that started well cannot go on. The message gives the cause and what was kept."""


def suggest(name: str, known: Iterable[str], otherwise: str | None = None, count: int = 1) -> str:
    """The second half of a message about a misspelt name: the nearest ones, or else all."""
    by_lower_case = {option.lower(): option for option in known}
    if odd := odd_character(name):
        return f"retype it without {odd}"
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, count):
        return f"did you mean {' or '.join(repr(by_lower_case[each]) for each in nearest)}?"
    return otherwise or f"choose from {', '.join(sorted(by_lower_case.values()))}"


def odd_character(text: str) -> str | None:
    """The name of the first character that only looks like a plain one, such as an en dash."""
    for each in text:
        is_odd = unicodedata.category(each) in ("Zs", "Cf", "Pd", "Pi", "Pf") or each == "\u2212"
        if each == "\t":
            return "a tab"
        if not each.isascii() and (is_odd or unicodedata.normalize("NFKC", each).isascii()):
            return f"the {unicodedata.name(each).lower()} (U+{ord(each):04X})"
    return None


def no_effect(keys: Sequence[str], reason: str) -> str:
    return f"{', '.join(keys)} {'has' if len(keys) == 1 else 'have'} no effect: {reason}"
