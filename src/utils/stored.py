"""Formats with versions and upgrades, and the base of the JSON files that the package stores."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ValidationError, computed_field

from sd_cql.utils.errors import InputError
from sd_cql.utils.files import write_json

Upgrade = Callable[..., dict[str, Any]]


class NewerFormatError(InputError):
    """A later release wrote the file."""


class DamagedError(InputError):
    """A stored file is missing or unreadable."""

    def __init__(self, path: Path, cause: str, fix: str) -> None:
        super().__init__(f"{path} is missing or damaged ({cause}); {fix}")
        self.cause = f"{path.name}: {cause}"


class Format:
    """One kind of stored content. Version 1 is its first shape, and each upgrade adds one."""

    def __init__(self, name: str, *upgrades: Upgrade) -> None:
        self.name, self._upgrades = name, upgrades
        self.version = len(upgrades) + 1

    def check(self, where: object, content: object) -> None:
        """Refuse what a later release wrote. `where` names the content for the user."""
        number = str(content.get("format")) if isinstance(content, Mapping) else ""
        if number.isdecimal() and float(number) > self.version:
            raise NewerFormatError(
                f"{where} has format {number}, from a newer release; upgrade sd-cql"
            )

    def upgraded(
        self, content: Mapping[str, Any], path: Path, *context: Any, fix: str = "restore it"
    ) -> dict[str, Any]:
        """`content` in today's shape. Its key "format" gives its version; without one it is 1.

        Each upgrade is called with a shallow copy of the content, and with `context`.
        """
        self.check(path, content)
        version, result = content.get("format", 1), dict(content)
        if type(version) is not int or version < 1:
            raise DamagedError(path, "no valid 'format'", fix)
        try:
            for upgrade in self._upgrades[version - 1 :]:
                result = upgrade(result, *context)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DamagedError(path, f"no {self.name} of format {version}", fix) from error
        return result | {"format": self.version}


def read_json(path: Path, fix: str = "restore it") -> dict[str, object]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise DamagedError(path, str(error.strerror), fix) from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise DamagedError(path, "not a JSON object", fix)
    return content


class Stored(BaseModel, frozen=True, defer_build=True):
    """Unknown fields are ignored, so a release may add some without a new format."""

    FORMAT: ClassVar[Format] = Format("file")

    @computed_field
    def format(self) -> int:
        return self.FORMAT.version

    @classmethod
    def parse(cls, content: object, path: Path, fix: str = "restore it") -> Self:
        if isinstance(content, Mapping):
            content = cls.FORMAT.upgraded(content, path, fix=fix)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            field = (cls.__name__, *error.errors()[0]["loc"])[-1]
            raise DamagedError(path, f"no valid {field!r}", fix) from None

    @classmethod
    def read(cls, path: Path, fix: str = "restore it") -> Self:
        return cls.parse(read_json(path, fix), path, fix)

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump())
