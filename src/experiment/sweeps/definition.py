"""What a sweep asks for, read from a file or from flags."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sd_cql.config.loader import flattened
from sd_cql.config.schema import Seed
from sd_cql.config.values import Count, Section, convert, is_null
from sd_cql.config.yaml_files import read_named
from sd_cql.experiment.sweeps.slurm_options import read_options
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import Format

MOST_RUNS = 10_000
WORKER_FLAG = "--run-ticket"

_FORMAT = Format("sweep")
_AXES = {"config": "algorithms", "task_set": "task_sets", "seed": "seeds"}
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,])+")  # up to a comma outside brackets

Grid = dict[str, list[Any]]


class _File(Section):
    unknown_key = "if it is a setting of each run, put it under 'settings'"

    format: Count = _FORMAT.version
    algorithms: Any = None
    task_sets: Any = None
    seeds: Any = None
    env_config: str | None = None
    settings: Any = None
    vary: Any = None
    slurm: Any = None


@dataclass(frozen=True)
class Sweep:
    """Every algorithm, on every task set, with every seed, at every point of every grid.

    None, as an algorithm or a task set, stands for the default. As a seed, it stands for that of
    the run's checkpoint, or else 1.
    """

    algorithms: list[str | None] = field(default_factory=lambda: [None])
    task_sets: list[str | None] = field(default_factory=lambda: [None])
    seeds: Sequence[int | None] = field(default_factory=lambda: [None])
    env_config: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    vary: list[Grid] = field(default_factory=lambda: [{}])
    slurm: dict[str, Any] = field(default_factory=dict)


def read_sweep(name: str | None, flags: Mapping[str, Any]) -> Sweep:
    """The sweep of a shipped name or a path, if any, under `flags`, which have a file's keys."""
    below = {}
    if name is not None:
        name, content = read_named("sweep", "sweeps", name)
        try:
            below = _fields(content)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    above = _fields(flags)
    fixed, varied = above.get("settings", {}), above.get("vary", [{}])[0]
    merged = {
        "settings": _without(below.get("settings", {}), varied) | fixed,
        "vary": [_without(grid, fixed) | varied for grid in below.get("vary", [{}])],
        "slurm": below.get("slurm", {}) | above.get("slurm", {}),
    }
    return Sweep(**{**below, **above, **merged})


def _without(mapping: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _fields(content: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Sweep` that `content` sets."""
    _FORMAT.check("the sweep", content)
    given = _File.read(content, "the sweep").model_dump(exclude_unset=True)
    settings = _settings("settings", given.get("settings"))
    for key in settings.keys() & _AXES.keys():
        if _AXES[key] in given:
            raise InputError(f"{key} and {_AXES[key]} are both set; keep {_AXES[key]}")
        given[_AXES[key]] = settings.pop(key)
    fields: dict[str, Any] = {"settings": settings, "vary": _grids(given.get("vary"), settings)}
    for key in ("algorithms", "task_sets"):
        if key in given:
            fields[key] = [convert(key, each, str) for each in _items(key, given[key])]
    if "seeds" in given:
        fields["seeds"] = _seeds(given["seeds"])
    if "env_config" in given:
        fields["env_config"] = given["env_config"]
    fields["slurm"] = read_options(_settings("slurm", given.get("slurm")))
    return fields


def _settings(key: str, value: object) -> dict[str, Any]:
    """A mapping, with groups of settings under dotted keys."""
    if is_null(value):
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"{key} holds 'key: value' lines, indented under it, not {value!r}")
    return flattened(value)


def _grids(value: object, settings: Mapping[str, Any]) -> list[Grid]:
    grids = [
        {key: _items(key, values) for key, values in _settings("vary", each).items()}
        for each in (value if isinstance(value, list) and value else [value or None])
    ]
    for key in (key for grid in grids for key in grid):
        if key in _AXES:
            raise InputError(f"{key} cannot go under vary; list its values as {_AXES[key]}")
        if key in settings:
            raise InputError(f"{key} is both set and varied; keep one")
    return grids


def _items(key: str, value: object) -> list[Any]:
    """A list as it is, or the parts of text such as a,b or [a, b] or [a,b],[c]."""
    if isinstance(value, str):
        text = value.strip()
        whole = re.fullmatch(r"\[([^\[\]]*|\s*\[.*\]\s*)\]", text)
        value = [each.strip() for each in _ITEM.findall(whole[1] if whole else text)]
        value = list(filter(None, value))
    if not isinstance(value, list) or not value:
        raise InputError(f"{key} needs a list of at least one value, as in [a, b]")
    return value


def _seeds(value: object) -> list[int]:
    seeds: list[int] = []
    for item in _items("seeds", value):
        span = re.fullmatch(r"([0-9]+)\s*(?:-|\.\.)\s*([0-9]+)", str(item))
        first, last = (
            convert("seed", end, Seed) for end in (span.groups() if span else [item] * 2)
        )
        if not 0 <= last - first < MOST_RUNS - len(seeds):
            raise InputError(f"seeds {item} must go upwards, to at most {MOST_RUNS:,} seeds in all")
        seeds += range(first, last + 1)
    return list(dict.fromkeys(seeds))
