"""From values as they were typed or passed to the types that their settings declare."""

import os
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic_core import core_schema

from sd_cql.utils.errors import InputError, odd_character, suggest
from sd_cql.utils.text import spelling

_QUOTES = "'\""


@dataclass(frozen=True)
class Range:
    """Bounds on a number. Both are allowed, unless `open_below` excludes the lower one."""

    low: float
    high: float = 10**12
    open_below: bool = False

    def __get_pydantic_core_schema__(self, kind: type, handler: Any) -> core_schema.CoreSchema:
        """Goes through a decimal, so that 1e4 is a whole number."""
        bounds: dict[str, Any] = {"gt" if self.open_below else "ge": self.low, "le": self.high}
        steps = core_schema.chain_schema([core_schema.decimal_schema(**bounds), handler(kind)])
        start = f"above {self.low:,} and up" if self.open_below else f"from {self.low:,}"
        message = f"must be a {'whole ' * (kind is int)}number {start} to {self.high:,}"
        return core_schema.custom_error_schema(steps, "range", custom_error_message=message)


def is_null(value: object) -> bool:
    """Whether this is one of the ways to write "no value"."""
    return value is None or (isinstance(value, str) and value.lower() in ("", "none", "null", "~"))


def _names(value: object) -> list[str]:
    """Takes a list, or text such as 3m,5m or [3m, 5m] or ['3m','5m']. Drops repeats."""
    items = () if is_null(value) else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"must be a list of names, such as a,b, not {value!r}")
    names = re.findall(rf"[^\s,;\[\](){_QUOTES}]+", ",".join(map(str, items)).lower())
    if odd := odd_character("".join(names)):
        raise ValueError(f"has {odd}; retype it")
    return list(dict.fromkeys(names))


Count = Annotated[int, Range(1)]
Whole = Annotated[int, Range(0)]
Width = Annotated[int, Range(1, 4096)]
Share = Annotated[float, Range(0, 1)]
Weight = Annotated[float, Range(0, 10**6)]
Positive = Annotated[float, Range(0, 10**6, open_below=True)]
Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(_names)]


class Settings(pydantic.BaseModel):
    """Typed settings. Values may be given as text; keys that are no field are passed over."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True, validate_default=True)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: object, info: pydantic.ValidationInfo) -> object:
        return _tidied(value, cls.model_fields[str(info.field_name)].annotation)

    @classmethod
    def read(cls, values: object, key: str = "") -> Self:
        """Raises InputError for the first fault. `key` says where `values` stood."""
        settings: Self = convert(key, values, cls)
        return settings

    @classmethod
    def types(cls, prefix: str = "") -> dict[str, Any]:
        """The type of each setting. Those of a group, such as env_args, have dotted keys."""
        types: dict[str, Any] = {}
        for name, field in cls.model_fields.items():
            hint = field.rebuild_annotation()
            if isinstance(hint, type) and issubclass(hint, Settings):
                types |= hint.types(f"{prefix}{name}.")
            elif not field.exclude:
                types[prefix + name] = hint
        return types

    def to_dict(self) -> dict[str, Any]:
        return dict(plain_value(self.model_dump()))


class Section(Settings):
    """Settings in a user's file that refuse an unknown key, and take a known one in any case."""

    unknown_key: ClassVar[str | None] = None  # the advice if no key comes near it

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell(cls, values: object) -> object:
        if not isinstance(values, Mapping):
            raise ValueError(f"holds indented 'key: value' lines, not {values!r}")
        known = {spelling(name): name for name in cls.model_fields}
        if unknown := [str(key) for key in values if spelling(str(key)) not in known]:
            hint = suggest(unknown[0], known.values(), cls.unknown_key)
            raise ValueError(f"has no key {unknown[0]!r}; {hint}")
        spelt = {known[spelling(key)]: value for key, value in values.items()}
        if len(spelt) < len(values):
            raise ValueError("has one key in two spellings; keep one")
        return spelt


def convert(key: str, value: object, hint: Any) -> Any:
    """`value` as the type `hint`. Raises InputError, naming `key`, if it is nothing of the kind."""
    try:
        return _adapter(hint).validate_python(_tidied(value, hint))
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
    key = ".".join(str(each) for each in (key, *error["loc"]) if each not in ("", "[key]"))
    if error["type"] == "missing":
        raise InputError(f"{key} is missing; add it")
    if error["type"] == "value_error":
        cause = error["ctx"]["error"]
        raise cause if isinstance(cause, InputError) else InputError(f"{key} {cause}".strip())
    if error["input"] is None:
        raise InputError(f"{key} needs a value; write {key}=VALUE")
    wanted = "must be True or False" if error["type"].startswith("bool") else error["msg"]
    odd = odd_character(str(error["input"]))
    raise InputError(
        f"{key} {wanted.replace('Input should', 'must')}, not {error['input']!r}"
        + (f"; retype it without {odd}" if odd else "")
    )


@cache
def _adapter(hint: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(hint)


def _tidied(value: object, hint: Any) -> object:
    """A single value as text: without quotes, with ~ expanded, and spelt as `hint` has it."""
    if hint is Any or value is None or isinstance(value, Mapping | list | tuple | Settings):
        return value
    text = str(value).strip()
    if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        text = text[1:-1]
    if len(text) > 1 and {text[0], text[-1]} <= set("\u2018\u2019\u201c\u201d"):
        raise InputError(f"{text} is in curly quotation marks; retype them as plain ones")
    if NoneType in typing.get_args(hint):
        return None if is_null(text) else _tidied(text, typing.get_args(hint)[0])
    if typing.get_origin(hint) is Literal:
        return next((e for e in typing.get_args(hint) if spelling(str(e)) == spelling(text)), text)
    return (os.path.expanduser(text) if hint is Path else text) or None  # noqa: PTH111


def plain_value(value: Any) -> Any:
    """In JSON's types."""
    if isinstance(value, dict):
        return {key: plain_value(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return list(map(plain_value, value))
    return str(value) if isinstance(value, Path) else value
