"""Stacking the layers: default, environment, algorithm, task set, any budget, command line."""

import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sd_cql.components.errors import InputError, suggest
from sd_cql.config.checks import check_config, check_parts
from sd_cql.config.family import FAMILY_KEY, parse_family
from sd_cql.config.parts import REGISTRY, part_settings
from sd_cql.config.schema import (
    QUALITY_KEY,
    Config,
    EnvArguments,
    read_part,
    read_settings,
    setting_types,
)
from sd_cql.config.values import Names, choose, convert, is_null, spelling
from sd_cql.config.yaml_files import read_algorithm, read_named, read_shipped, shipped
from sd_cql.datasets.qualities import QUALITIES
from sd_cql.envs.registry import find_task, suite_of

DEFAULT_ALGORITHM = "sd_cql"
DEFAULT_ENVIRONMENT = "sc2_offline"

# Keys of ODIS's task files that mean nothing here: a label, and pre-training's own task lists.
_ODIS_ONLY = ("task", "test_tasks_data_quality", "pretrain_tasks", "pretrain_tasks_data_quality")
# What a checkpoint does not hand on: these describe one command on one machine.
_NOT_INHERITED = (
    *("checkpoint_path", "load_step", "evaluate", "local_results_path", "use_cuda", "threads"),
    *("engine", "game_processes", "save_replay", "env_args", "save_model", "use_tensorboard"),
)
_MAP_KEY = "env_args.map_name"  # PyMARL's way to name a task set of one task; it is not stored
_BUDGET_KEY = "budget"  # stands for the settings of a file in budgets/; it is not stored either
_RUN_TYPES = setting_types(Config) | setting_types(EnvArguments, "env_args.")
_RUN_TYPES |= {_MAP_KEY: str, _BUDGET_KEY: str | None}

StoredSettings = Callable[[Path, int], Mapping[str, Any]]


@dataclass
class _Layer:
    """Settings under dotted keys, and the file they came from, if any."""

    source: str | None
    settings: Mapping[str, Any]
    is_algorithm: bool = False
    values: dict[str, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for key, value in self.settings.items():
            if key not in ("env_args", QUALITY_KEY):
                self.values[key.lower() if key.startswith(f"{QUALITY_KEY}.") else key] = value
            elif isinstance(value, Mapping):
                self.values |= {f"{key}.{str(name).lower()}": each for name, each in value.items()}
            elif not is_null(value):
                example = "difficulty=7" if key == "env_args" else "3m=expert"
                raise self.error(f"{key} holds several settings; set one as in {key}.{example}")

    def error(self, message: object) -> InputError:
        return InputError(f"{self.source}: {message}" if self.source else str(message))

    def get(self, key: str) -> Any:
        try:
            return convert(key, self.values[key], _RUN_TYPES[key])
        except InputError as error:
            raise self.error(error) from None

    def check(self, types: Mapping[str, Any]) -> None:
        try:
            for key, value in self.values.items():
                if key.startswith(f"{QUALITY_KEY}."):
                    choose("data quality", convert(key, value, str), QUALITIES)
                elif key == FAMILY_KEY:
                    parse_family(value)
                elif key not in types:
                    hint = suggest(key, [*types, QUALITY_KEY, FAMILY_KEY])
                    if key in part_settings():
                        raise InputError(f"{key} is not a setting of this algorithm; leave it out")
                    hint = hint if hint.endswith("?") else "print_config lists the settings"
                    raise InputError(f"unknown setting {key!r}; {hint}")
                elif not (key == "seed" and is_null(value)):
                    convert(key, value, types[key])
        except InputError as error:
            raise self.error(error) from None


def load_config(
    algorithm: str | None,
    environment: str | None,
    overrides: Mapping[str, Any],
    stored_settings: StoredSettings | None = None,
) -> Config:
    """The checked settings of a run.

    If they name a checkpoint, `stored_settings` gives the settings it was trained with. Those
    lie above the algorithm's, and under a task set only if `overrides` ask for one.
    """
    command = _Layer(None, overrides)
    layers = _files(algorithm, environment, command)
    stored = None
    if stored_settings and (path := _top([*layers, command], "checkpoint_path")):
        stored = stored_settings(path, _top([*layers, command], "load_step"))
        evaluating, name = (_top([*layers, command], key) for key in ("evaluate", "name"))
        if name != stored["name"]:
            if algorithm and not evaluating:
                raise InputError(f"{path} holds {stored['name']}, not {name}; leave --config out")
            if stored["name"] in shipped("algs"):
                layers = _files(stored["name"], environment, command)
        task_set = layers.pop()
        inherited = {key: value for key, value in stored.items() if key not in _NOT_INHERITED}
        layers.append(_Layer(f"the checkpoint in {path}", inherited))
        if {"task_set", _MAP_KEY} & command.values.keys():
            layers.append(task_set)
            if evaluating:  # the policy's source tasks are what they were
                sources = {key: stored[key] for key in ("train_tasks", QUALITY_KEY)}
                layers.append(_Layer(None, sources))
    command.values.pop("task_set", None)  # the task set's layer holds its tidied name
    config = _build(_with_budget([*layers, command]))
    check_config(config, stored)
    return config


def _files(algorithm: str | None, environment: str | None, command: _Layer) -> list[_Layer]:
    """The layers under the command line. The last is the task set's."""
    lineage = [
        _Layer(*each, is_algorithm=True) for each in read_algorithm(algorithm or DEFAULT_ALGORITHM)
    ]
    layers = [
        _Layer("default.yaml", read_shipped("default.yaml")),
        _Layer(*read_named("--env-config", "envs", environment or DEFAULT_ENVIRONMENT)),
        *lineage,
    ]
    name, settings = _task_set([*layers, command])
    for key in ("train_tasks",) if FAMILY_KEY in settings else ("train_tasks", "test_tasks"):
        if key not in settings and key not in command.values:
            misspelt = suggest(key, settings).startswith("did") and len(settings) > 0
            fix = "check its spelling" if misspelt else f"add a line such as '{key}: [3m]'"
            raise InputError(f"{name}: {key} is missing; {fix}")
    shared = {key: value for key, value in settings.items() if key not in _ODIS_ONLY}
    return [*layers, _Layer(name, _for_algorithm(name, shared, lineage) | {"task_set": name})]


def _for_algorithm(name: str, settings: dict[str, Any], lineage: list[_Layer]) -> dict[str, Any]:
    """A file's shared settings, under those that its `algorithms` section has for this one."""
    entries = settings.get("algorithms") or {}
    if not (isinstance(entries, dict) and all(isinstance(e or {}, dict) for e in entries.values())):
        raise InputError(f"{name}: write algorithms as in 'algorithms: {{sd_cql: {{lr: 0.002}}}}'")
    entries = {spelling(key): entry or {} for key, entry in entries.items()}
    own: dict[str, Any] = {}
    for layer in lineage:  # a variant takes its base's entry, except what its own file sets
        entry = entries.get(spelling(layer.get("name")), {})
        own = {key: value for key, value in own.items() if key not in layer.values} | entry
    return {key: value for key, value in settings.items() if key != "algorithms"} | own


def _with_budget(layers: list[_Layer]) -> list[_Layer]:
    """Put a budget's settings just under the highest layer that has the key."""
    asking = [place for place, layer in enumerate(layers) if _BUDGET_KEY in layer.values]
    if not asking or (asked := layers[asking[-1]].get(_BUDGET_KEY)) is None:
        return layers
    name = choose(_BUDGET_KEY, asked, shipped("budgets"))
    learner = REGISTRY["learner"].get(_part_names(layers).get("learner", ""))
    if learner and not learner.takes_budget:
        raise InputError(f"budget={name} is for offline learners of teams; set t_max instead")
    lineage = [layer for layer in layers if layer.is_algorithm]
    settings = _for_algorithm(name, read_shipped("budgets", f"{name}.yaml"), lineage)
    return [*layers[: asking[-1]], _Layer(f"budget={name}", settings), *layers[asking[-1] :]]


def _task_set(layers: list[_Layer]) -> tuple[str, dict[str, Any]]:
    """The name and content of the task set, or of the one map, that the highest layer names."""
    layer = next(each for each in reversed(layers) if {"task_set", _MAP_KEY} & each.values.keys())
    if _MAP_KEY not in layer.values:
        return read_named("task_set", "task_sets", layer.get("task_set"))
    if "task_set" in layer.values:
        raise layer.error(f"task_set and {_MAP_KEY} both name the tasks; leave one out")
    name = find_task(layer.get(_MAP_KEY)).name
    return name, {"env": suite_of(name), "train_tasks": [name], "test_tasks": [name]}


def _top(layers: list[_Layer], key: str) -> Any:
    for layer in reversed(layers):
        if key in layer.values:
            return layer.get(key)
    raise InputError(f"{key} has no value; set it in the algorithm's YAML file")


def _build(layers: list[_Layer]) -> Config:
    values = {key: value for layer in layers for key, value in layer.values.items()}
    names = _part_names(layers)
    check_parts(names)
    for count, layer in enumerate(layers, 1):
        # A layer may hold settings of a part that a later one replaces, as mixer=sum does.
        types = _RUN_TYPES | dict.fromkeys(REGISTRY, str | None)
        for role, name in [*_part_names(layers[:count]).items(), *names.items()]:
            types |= setting_types(REGISTRY[role][name].settings)
        layer.check(types)
    learner = REGISTRY["learner"][names["learner"]]
    if not learner.pretrains:
        values["pretrain_steps"] = 0
    if is_null(values["seed"]):
        values["seed"] = secrets.randbelow(10**9)
    if task_file := _top(layers, "task_file"):  # so that its checkpoints play from any folder
        values["task_file"] = os.path.abspath(task_file)  # noqa: PTH100 - keeps links as typed
    if family := parse_family(values.get(FAMILY_KEY)):
        values["env"] = family.entities.name
    sources = _top(layers, "train_tasks")
    return read_settings(
        Config,
        values,
        env_args=read_settings(EnvArguments, values, "env_args."),
        train_tasks_data_quality={} if learner.online else _qualities(layers, sources),
        parts={role: read_part(role, values) for role in names},
        family=family,
    )


def _part_names(layers: list[_Layer]) -> dict[str, str]:
    """The learner, agent and mixer that these layers name, by role."""
    names = {}
    for layer in layers:
        for role in REGISTRY.keys() & layer.values.keys():
            try:
                name = convert(role, layer.values[role], str | None)
                names[role] = name and choose(role, name, REGISTRY[role])
            except InputError as error:
                raise layer.error(error) from None
    return {role: names[role] for role in REGISTRY if names.get(role)}


def _qualities(layers: list[_Layer], tasks: Names) -> dict[str, str]:
    """Each source task's quality. Within a layer, one named for a task beats one for all."""
    found: dict[str, str] = {}
    for layer in layers:
        prefix = f"{QUALITY_KEY}."
        named = {k.removeprefix(prefix): v for k, v in layer.values.items() if k.startswith(prefix)}
        if layer is layers[-1] and (strangers := sorted(named.keys() - set(tasks))):
            raise InputError(f"{prefix}{strangers[0]} is not for a task in train_tasks; remove it")
        if "train_tasks" in layer.values and named and layer.source:
            found = {}  # a file with its own source tasks replaces those below it
        if not is_null(for_all := layer.values.get("offline_data_quality")):
            named = dict.fromkeys([*found, *tasks], for_all) | named
        for task, quality in named.items():
            found[task] = choose("data quality", convert(task, quality, str), QUALITIES)
    usual = set(found.values())
    for task in tasks:
        if task not in found and len(usual) != 1:
            raise InputError(
                f"source task {task} has no data quality; "
                f"set {QUALITY_KEY}.{task} or offline_data_quality to one of {', '.join(QUALITIES)}"
            )
    return {task: found.get(task) or min(usual) for task in tasks}
