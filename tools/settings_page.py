"""Write docs/settings.md from the settings' classes and the shipped algorithms.

A setting's meaning is the string under its field.
"""

import ast
import inspect
import itertools
import textwrap
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal

from sd_cql import envs
from sd_cql.config.loader import BUDGET_KEY, MAP_KEY, ROLES, flattened
from sd_cql.config.schema import QUALITY_KEY, Config, OnlineSettings, RunSettings
from sd_cql.config.values import Range, Settings, is_null
from sd_cql.config.yaml_files import read_algorithm, read_own, shipped
from sd_cql.experiment.settings.configure import configure
from sd_cql.runs.settings import REGISTRIES
from sd_cql.utils.files import atomic

PAGE = Path(__file__).parents[1] / "docs/settings.md"
_INTRODUCTION = """\
# Settings

<!-- Written by `make settings`. Edit the strings under the fields of the Settings classes. -->

Set any of these after `with`, or in a YAML file. [Configuration](configuration.md) explains the
layers and the task sets, and `print_config` shows what a command would run with. Write `null` to
unset a setting. Upper limits of a million or more are not shown.

Brackets name the algorithms that have a default. An algorithm has the defaults of the one that it
extends, unless it is named itself: {lineages}."""
_SUITES = {
    "sc2": "SMAC\n\n`engine=sc2` plays [StarCraft II](starcraft.md).",
    "four_rooms": "The four rooms\n\nSee [the four rooms](four-rooms.md).",
    "gymma": "Gymnasium environments\n\nSee [other libraries](interop.md).",
    "custom": "Your own family\n\nSee [your own data](own-data.md).",
}
_WORDS = {bool: "True, False", str: "text", Path: "a path", tuple: "a list"}
_LARGE = 10**6  # an upper bound that only catches slips
_HEAD = "| Key | Values | Default | Meaning |\n|---|---|---|---|"


def page() -> str:
    configs = _algorithms()
    parts = [_INTRODUCTION.format(lineages=_lineages(configs))]
    parts += ["## Every run", _table(RunSettings, read_own("default.yaml"), configs)]
    parts += ["## Shorthands and components", _shorthands()]
    parts += [
        "## Algorithms",
        "A key that the chosen algorithm does not have is refused. [Algorithms](algorithms.md), "
        "[the four rooms](four-rooms.md#learners) and [online QMIX](collecting.md#online-qmix) "
        "give the losses.",
        _components(configs),
        "## Online training",
        "These belong to [`runner=online`](runs.md#fine-tuning).",
        _table(OnlineSettings, OnlineSettings().to_dict(), configs),
    ]
    for name, suite in envs.REGISTRY.items():
        if suite.Settings.model_fields:
            parts += [
                f"## {_SUITES.get(name, f'`env={name}`')}",
                _table(suite.Settings, suite.Settings().to_dict(), configs),
            ]
    return "\n\n".join(parts) + "\n"


def _algorithms() -> dict[str, Config]:
    """Each shipped algorithm, on a task set that it can play."""
    configs = {}
    for name in shipped("algs"):
        is_grid = _set_by_files(name)["agent"].startswith("grid")
        tasks = {"task_set": "four-rooms-expert"} if is_grid else {MAP_KEY: "3m"}
        quality = {} if is_grid else {"offline_data_quality": "expert"}
        config = configure(name, None, tasks | quality)
        if config.name == name:  # and no other name for one
            configs[name] = config
    return configs


def _base(algorithm: str) -> str | None:
    return next((name for name, _ in read_algorithm(algorithm)[-2:-1]), None)


def _lineages(algorithms: Iterable[str]) -> str:
    variants = defaultdict(list)
    for name in filter(_base, algorithms):
        variants[_base(name)].append(f"`{name}`")
    return "; ".join(
        f"`{base}` is the base of {', '.join(each)}" for base, each in variants.items()
    )


def _table(schema: type[Settings], defaults: Mapping[str, Any], configs: dict[str, Config]) -> str:
    lines, defaults = [_HEAD], flattened(defaults)
    own = {name: flattened(_set_by_files(name)) for name in configs}
    for key, hint, meaning in _fields(schema):
        default = _shown(defaults.get(key))
        values = {n: flattened(configs[n].to_dict())[key] for n in configs if key in own[n]}
        others = {
            name: value
            for name, value in values.items()
            if key != "name"
            and {_shown(value), _shown(values.get(_base(name), value))} != {default}
        }
        cell = "; ".join(filter(None, [default, _by_value(others)]))
        lines.append(f"| `{key}` | {_values(hint)} | {cell} | {meaning} |")
    return "\n".join(lines)


def _set_by_files(algorithm: str) -> dict[str, Any]:
    return {key: value for _, each in read_algorithm(algorithm) for key, value in each.items()}


def _components(configs: dict[str, Config]) -> str:
    rows: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    for name, config in configs.items():
        for component in config.components.values():
            for key, hint, meaning in _fields(component.cls.Settings):
                rows[key, _values(hint), meaning][name] = component.settings.to_dict()[key]
    lines = [
        f"| `{key}` | {values} | {_by_value(defaults)} | {meaning} |"
        for (key, values, meaning), defaults in sorted(rows.items())
    ]
    return "\n".join([_HEAD, *lines])


def _shorthands() -> str:
    budgets = ", ".join(f"`{each}`" for each in shipped("budgets"))
    rows = [
        (BUDGET_KEY, budgets, "The settings of [a short run](configuration.md#the-cpu-budget)."),
        (MAP_KEY, "a task", "One map to train and test on, in place of a task set."),
        (f"{QUALITY_KEY}.TASK", "a quality", "The quality of one source task."),
    ]
    for role in ROLES:
        names = ", ".join(f"`{each}`" for each in REGISTRIES[role])
        rows.append((role, names, f"A registered {role}. The algorithm's file names one."))
    lines = [f"| `{key}` | {values} | {meaning} |" for key, values, meaning in rows]
    return "\n".join(["| Key | Values | Meaning |\n|---|---|---|", *lines])


def _fields(schema: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Each setting's key, type and meaning."""
    meanings = {k: v for cls in reversed(schema.__mro__) for k, v in _meanings(cls).items()}
    for name, field in schema.model_fields.items():
        hint = field.rebuild_annotation()
        if isinstance(hint, type) and issubclass(hint, Settings):
            yield from _fields(hint, f"{prefix}{name}.")
        elif name not in meanings:
            raise ValueError(f"{schema.__qualname__}.{name} needs a string under it")
        else:
            yield prefix + name, hint, meanings[name]


@cache
def _meanings(cls: type) -> dict[str, str]:
    if not issubclass(cls, Settings):
        return {}
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(text.value).split())
        for field, text in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _values(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if NoneType in arguments:
        return _values(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in arguments)
    if origin is not Annotated:
        return _WORDS.get(origin or hint, "a section")
    if not isinstance(bounds := arguments[-1], Range):
        return _values(arguments[0])
    low = f"{'above' if bounds.open_below else 'from'} {bounds.low:,}" * (bounds.low > -_LARGE)
    high = f"up to {bounds.high:,}" * (bounds.high < _LARGE)
    return " ".join(filter(None, ["integer" if arguments[0] is int else "number", low, high]))


def _by_value(defaults: Mapping[str, Any]) -> str:
    """An algorithm is left out where the one that it extends stands for it."""
    names = defaultdict(list)
    for name, value in defaults.items():
        if _base(name) not in defaults or defaults[_base(name)] != value:
            names[_shown(value)].append(name)
    return "; ".join(f"{value} ({', '.join(each)})" for value, each in names.items())


def _shown(value: object) -> str:
    if is_null(value) or value in ([], {}):
        return "unset"
    return f"`{value:g}`" if isinstance(value, float) else f"`{value}`"


if __name__ == "__main__":
    with atomic(PAGE) as draft:
        draft.write_text(page(), encoding="utf-8")
