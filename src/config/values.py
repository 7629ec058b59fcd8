"""From a value as it was typed or passed to the type that its setting declares."""

import math
import os
import re
import types
import typing
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, Literal

from sd_cql.components.errors import InputError, suggest

_QUOTES = "'\"\u2018\u2019\u201c\u201d"
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass(frozen=True)
class Range:
    """Bounds on a number. Both are allowed, unless `open_below` excludes the lower one."""

    low: float
    high: float = 10**12
    open_below: bool = False

    def __contains__(self, number: float | Decimal) -> bool:
        return self.low <= number <= self.high and not (self.open_below and number == self.low)

    def __str__(self) -> str:
        start = f"above {self.low:,} and up" if self.open_below else f"from {self.low:,}"
        return f"{start} to {self.high:,}"


Count = Annotated[int, Range(1)]
Whole = Annotated[int, Range(0)]
Width = Annotated[int, Range(1, 4096)]
Share = Annotated[float, Range(0, 1)]
Positive = Annotated[float, Range(0, 10**6, open_below=True)]
Names = tuple[str, ...]


def is_null(value: object) -> bool:
    """Whether this is one of the ways to write "no value"."""
    return value is None or (isinstance(value, str) and value.lower() in ("", "none", "null", "~"))


def convert(key: str, value: object, hint: Any) -> Any:
    """`value` as the type `hint`. Raises InputError, naming `key`, if it is nothing of the kind."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(value, str):
        value = value.strip()
        if len(value) > 1 and value[0] in _QUOTES and value[-1] in _QUOTES and origin is not tuple:
            value = value[1:-1]
    if origin in (typing.Union, types.UnionType):
        return None if is_null(value) else convert(key, value, arguments[0])
    if origin is tuple:
        return _names(key, value)
    if isinstance(value, Mapping | list | tuple) or value is None or value == "":
        raise InputError(f"{key} needs a single value, not {value!r}; write {key}=VALUE")
    if origin is Annotated:
        return _number(key, value, *arguments)
    if origin is Literal:
        return choose(key, str(value), arguments)
    if hint is bool:
        if str(value).lower() not in _TRUE + _FALSE:
            raise InputError(f"{key} must be True or False, not {value!r}")
        return str(value).lower() in _TRUE
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return Path(os.path.expanduser(text)) if hint is Path else text  # noqa: PTH111 - never raises


def spelling(name: str) -> str:
    """The same for a name in any case or letter width, with - or _."""
    return unicodedata.normalize("NFKC", name).lower().replace("_", "-")


def choose(key: str, name: str, options: typing.Iterable[str]) -> str:
    """The option that `name` spells."""
    spellings = {spelling(option): option for option in options}
    try:
        return spellings[spelling(name)]
    except KeyError:
        raise InputError(f"unknown {key} {name!r}; {suggest(name, spellings.values())}") from None


def _number(key: str, value: object, kind: type, bounds: Range) -> int | float:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        number = Decimal(math.nan)
    if not (number.is_finite() and number in bounds and (kind is float or number == int(number))):
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{key} must be {noun} {bounds}, not {value!r}")
    return int(number) if kind is int else float(number)


def _names(key: str, value: object) -> Names:
    """Takes a list, or text such as 3m,5m or [3m, 5m] or ['3m','5m']. Drops repeats."""
    if is_null(value):
        return ()
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{key} must be a list of names, such as 3m,5m, not {value!r}")
    names = re.findall(rf"[^\s,;\[\](){_QUOTES}]+", ",".join(map(str, items)).lower())
    return tuple(dict.fromkeys(names))
