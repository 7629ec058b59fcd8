"""Reading `task_file`: a user's lists of four-room mazes. See docs/four-rooms.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import model_validator

from sd_cql.config.values import Range, Settings, convert
from sd_cql.config.yaml_files import read_yaml
from sd_cql.envs.four_rooms.mazes import LISTS, ROOM_LINES, SIDE, Lists, Maze, door_cells
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import Format

FORMAT = Format("task file")
_Line = Annotated[int, Range(0, SIDE - 1)]
_Door = Annotated[int, Range(0, 2)]


class _Entry(Settings):
    agent: tuple[_Line, _Line]
    direction: Annotated[int, Range(0, 3)]
    goal: tuple[_Line, _Line]
    doors: tuple[_Door, _Door, _Door, _Door]

    @model_validator(mode="before")
    @classmethod
    def _spell(cls, fields: object) -> object:
        if not isinstance(fields, Mapping):
            raise ValueError(f"is no maze; give its {', '.join(Maze._fields)} as 'key: value'")
        return _by_lower_case(fields)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (x, y) in (("agent", self.agent), ("goal", self.goal)):
            if not (x in ROOM_LINES and y in ROOM_LINES) and (x, y) not in door_cells(self.doors):
                raise ValueError(f"has its {name} [{x}, {y}] in a wall; use 1-3 or 5-7 for x and y")
        if self.agent == self.goal:
            raise ValueError("starts on its goal; move one of them")
        return self


def read_task_file(path: Path) -> Lists:
    """The lists in a JSON or YAML file. Other keys, such as a description, are passed over."""
    try:
        content = _by_lower_case(read_yaml(path, str(path)))
    except OSError as error:
        raise InputError(
            f"cannot read task_file {path} ({error.strerror}); correct the path, or leave it out"
        ) from None
    FORMAT.check(path, content)
    lists = {n: convert(f"{path}: {n}", content[n], list[_Entry]) for n in LISTS if n in content}
    if not lists:
        raise InputError(f"{path} holds no mazes; give it lists called {', '.join(LISTS)}")
    return {name: tuple(Maze(**vars(each)) for each in entries) for name, entries in lists.items()}


def _by_lower_case(fields: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in fields.items()}
