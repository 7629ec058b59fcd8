"""The base of the JSON files that the package stores. Each has a format number."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, StrictInt, ValidationError

from sd_cql.utils.errors import InputError
from sd_cql.utils.files import write_json

FORMAT = 1  # the newest of every format


class NewerFormatError(InputError):
    """A later release wrote the file."""


class DamagedError(InputError):
    """A stored file is missing or unreadable."""

    def __init__(self, path: Path, cause: str, fix: str) -> None:
        super().__init__(f"{path} is missing or damaged ({cause}); {fix}")
        self.cause = f"{path.name}: {cause}"


def check_format(name: object, content: object) -> None:
    number = str(content.get("format")) if isinstance(content, Mapping) else ""
    if number.isdecimal() and float(number) > FORMAT:
        raise NewerFormatError(f"{name} has format {number}, from a newer release; upgrade sd-cql")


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

    format: StrictInt = FORMAT

    @classmethod
    def parse(cls, content: object, path: Path, fix: str = "restore it") -> Self:
        check_format(path, content)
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
