"""Each source task's data quality, from the layers of settings."""

from collections.abc import Sequence
from pathlib import Path

from sd_cql.config.loader import Layer, group, highest
from sd_cql.config.schema import QUALITY_KEY
from sd_cql.config.values import convert, is_null
from sd_cql.envs.suite import Suite
from sd_cql.utils.errors import InputError, no_effect, suggest
from sd_cql.utils.text import spelling

_FOR_ALL = "offline_data_quality"


def qualities(layers: Sequence[Layer], tasks: Sequence[str], suite: Suite) -> dict[str, str]:
    """Within a layer, one named for a task beats one for all.

    An algorithm's file counts above the task set, since every task set names qualities.
    """
    *files, command = layers
    found: dict[str, str] = {}
    for layer in (*sorted(files, key=lambda each: each.is_algorithm), command):
        named = group(layer.values, QUALITY_KEY)
        _check_names(layer, list(named), tasks, suite)
        if "train_tasks" in layer.values and named and layer.source:
            found = {}  # a file with its own source tasks replaces those below it
        if not is_null(for_all := layer.values.get(_FOR_ALL)):
            named = dict.fromkeys([*found, *tasks], for_all) | named
        with layer.blamed():
            found |= {task: _folder_name(task, quality) for task, quality in named.items()}
    usual = set(found.values())
    for task in tasks:
        if task not in found and len(usual) != 1:
            raise InputError(
                f"source task {task} has no data quality; "
                f"set {QUALITY_KEY}.{task} or {_FOR_ALL} to one of {', '.join(suite.qualities)}"
            )
    chosen = {task: found.get(task) or min(usual) for task in tasks}
    asking = highest(layers, _FOR_ALL) or command
    is_files = asking is not command and asking.is_users and not group(command.values, QUALITY_KEY)
    if is_files and (asked := asking.get(_FOR_ALL)) and spelling(asked) not in chosen.values():
        asking.warnings.append(no_effect([_FOR_ALL], f"{asking.source} is overridden"))
    return chosen


def _check_names(layer: Layer, names: Sequence[str], tasks: Sequence[str], suite: Suite) -> None:
    """A file may describe more tasks than the run uses, but a misspelt one would go unnoticed."""
    own = layer.get("train_tasks") if "train_tasks" in layer.values else tasks
    for name in names if layer.is_users else ():
        if name in tasks or name in own:
            continue
        lacking = [task for task in own if task not in names]
        if not layer.source or (lacking and not _is_task(name, suite)):
            with layer.blamed():
                fix = suggest(name, own, "remove it")
                raise InputError(f"{QUALITY_KEY}.{name} is not for a task in train_tasks; {fix}")
        layer.warnings.append(no_effect([f"{QUALITY_KEY}.{name}"], "it is no source task"))


def _is_task(name: str, suite: Suite) -> bool:
    try:
        return bool(suite.find_task(name))
    except InputError:
        return False


def _folder_name(task: str, quality: object) -> str:
    name = spelling(convert(task, quality, str))
    if Path(name).name != name or name.startswith(".") or not name.isprintable():
        raise InputError(f"a data quality is the name of a folder, such as expert, not {name!r}")
    return name
