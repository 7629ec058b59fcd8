"""Reading `task_file`: a user's lists of four-room mazes. See docs/four-rooms.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from sd_cql.components.errors import InputError
from sd_cql.config.values import Count, Range, convert
from sd_cql.config.yaml_files import parse_yaml
from sd_cql.envs.four_rooms.mazes import LISTS, ROOM_LINES, SIDE, Lists, Maze, door_cells

FORMAT = 1

_EXAMPLE = '{"agent": [1, 3], "direction": 1, "goal": [3, 6], "doors": [1, 2, 1, 1]}'
_Line = Annotated[int, Range(0, SIDE - 1)]
_Direction = Annotated[int, Range(0, 3)]
_Door = Annotated[int, Range(0, 2)]


def read_task_file(path: Path) -> Lists:
    """The lists in a JSON or YAML file. Other keys, such as a description, are passed over."""
    try:
        content = _by_lower_case(parse_yaml(path.read_bytes(), str(path)))
    except OSError as error:
        raise InputError(
            f"cannot read task_file {path} ({error.strerror}); correct the path, or leave it out"
        ) from None
    if convert(f"{path}: format", content.get("format", FORMAT), Count) > FORMAT:
        raise InputError(f"{path} has format {content['format']}, not {FORMAT}; upgrade sd-cql")
    lists = {name: _mazes(f"{path}: {name}", content[name]) for name in LISTS if name in content}
    if not lists:
        raise InputError(f"{path} holds no mazes; give it lists called {', '.join(LISTS)}")
    return lists


def _by_lower_case(fields: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in fields.items()}


def _mazes(key: str, entries: object) -> tuple[Maze, ...]:
    if not isinstance(entries, list):
        raise InputError(f"{key} is not a list; write it as in [{_EXAMPLE}]")
    return tuple(_maze(f"{key}[{place}]", entry) for place, entry in enumerate(entries))


def _maze(key: str, entry: object) -> Maze:
    fields = _by_lower_case(entry) if isinstance(entry, Mapping) else {}
    if missing := [name for name in Maze._fields if name not in fields]:
        raise InputError(f"{key} has no {missing[0]}; write a maze as in {_EXAMPLE}")
    doors = _numbers(f"{key}.doors", fields["doors"], 4, _Door)
    cells = []
    for name in ("agent", "goal"):
        x, y = _numbers(f"{key}.{name}", fields[name], 2, _Line)
        if not (x in ROOM_LINES and y in ROOM_LINES) and (x, y) not in door_cells(doors):
            raise InputError(f"{key}.{name} [{x}, {y}] is in a wall; give x and y from 1-3 or 5-7")
        cells.append((x, y))
    if cells[0] == cells[1]:
        raise InputError(f"{key} starts on its goal; move one of them")
    direction = convert(f"{key}.direction", fields["direction"], _Direction)
    return Maze(cells[0], direction, cells[1], doors)


def _numbers(key: str, value: object, count: int, kind: Any) -> tuple[int, ...]:
    if not isinstance(value, list) or len(value) != count:
        raise InputError(f"{key} must be a list of {count} numbers; write a maze as in {_EXAMPLE}")
    return tuple(convert(key, each, kind) for each in value)
