"""From a command's words to its checked `Config`.

The layers, lowest first: default, environment, algorithm, task set, any checkpoint, command line.
"""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from sd_cql import envs
from sd_cql.config.loader import (
    BUDGET_KEY,
    MAP_KEY,
    ROLES,
    RUN_TYPES,
    SUITE_DECIDES,
    Layer,
    file_layer,
    flattened,
    for_algorithm,
    group,
    highest,
    insert_under,
    top,
    without,
)
from sd_cql.config.schema import QUALITY_KEY, Config, OnlineSettings
from sd_cql.config.values import convert, is_null, plain_value
from sd_cql.config.yaml_files import read_algorithm, read_named, read_own, shipped
from sd_cql.envs.lookup import find_task, scoped, suite_for, suite_name
from sd_cql.experiment.settings.checks import check_components, check_config
from sd_cql.experiment.settings.data_quality import qualities
from sd_cql.experiment.settings.foreign_names import translate_choices, translate_settings
from sd_cql.experiment.settings.unused import no_effect, unused_settings
from sd_cql.runs.checkpoints import Checkpoint, find_checkpoint
from sd_cql.runs.identity import machine_keys
from sd_cql.runs.settings import (
    REGISTRIES,
    build_config,
    component_keys,
    default_settings,
)
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import choose, plain

# Keys of other programs' task files that mean nothing here: a label, and pre-training's own lists.
_PASSED_OVER = ("task", "test_tasks_data_quality", "pretrain_tasks", "pretrain_tasks_data_quality")
# They describe one command, so a checkpoint does not hand them on.
_NOT_INHERITED = (
    *("checkpoint_path", "init_from", "load_step", "evaluate", "engine", "save_model"),
    "earlier_tasks",
)
_STARTING_KEYS = ("checkpoint_path", "init_from", "load_step")


def configure(
    algorithm: str | None, environment: str | None, overrides: Mapping[str, Any]
) -> Config:
    command = translate_choices(Layer(None, overrides, users=True))
    base, lineage, tasks = _files(algorithm, environment, command)
    layers = [*base, *lineage, tasks]
    for key in RUN_TYPES.keys() & command.values.keys():
        command.get(key)  # so that a wrong value is refused before torch is imported
    path, init_from, step = (top([*layers, command], key) for key in _STARTING_KEYS)
    named = top([command], MAP_KEY) or next(iter(top([command], "test_tasks") or ()), None)
    checkpoint = starting_checkpoint(path, init_from, step, named)
    if checkpoint:
        stored = checkpoint.settings
        name, evaluating = top([*layers, command], "name"), top([*layers, command], "evaluate")
        fine_tuning = top([*layers, command], "init_from")
        if (
            fine_tuning
            and not algorithm
            and top([command], "runner") == "online" != stored["runner"]
        ):
            algorithm = default_settings()["online_config"]
            base, lineage, tasks = _files(algorithm, environment, command)
            layers = [*base, *lineage, Layer(str(checkpoint.folder), _tasks_in(stored))]
            layers += [tasks] if highest([command], "task_set", MAP_KEY) else []
        if algorithm and fine_tuning:  # it brings only the network
            agent = checkpoint.agent().settings.to_dict()
            layers.append(Layer(str(checkpoint.folder), {"agent": stored["agent"], **agent}))
        else:
            if name != stored["name"] and algorithm and not evaluating:
                raise InputError(
                    f"{checkpoint.folder} holds {stored['name']}, not {name}; leave --config out, "
                    "or start from its policy with init_from"
                )
            if name != stored["name"] and stored["name"] in shipped("algs"):
                base, lineage, tasks = _files(stored["name"], environment, command)
            own = {*_NOT_INHERITED, *machine_keys(), *scoped("output", "engine")}
            inherited = Layer(f"the checkpoint in {checkpoint.folder}", without(stored, own))
            layers = [*base, *lineage, inherited]
            if highest([command], "task_set", MAP_KEY):
                layers.append(tasks)
                if evaluating:  # the policy's source tasks are what they were
                    layers.append(Layer(None, {k: stored[k] for k in ("train_tasks", QUALITY_KEY)}))
    command.values.pop("task_set", None)  # the task set's layer holds its tidied name
    layers.append(command)
    _insert_presets(layers, lineage)
    config = _build(layers, lineage, checkpoint)
    check_config(config, checkpoint)
    warnings = [each for layer in layers for each in layer.warnings] + list(config.warnings)
    warnings += unused_settings(layers, config, checkpoint)
    return config.model_copy(update={"warnings": tuple(f"Warning: {plain(e)}" for e in warnings)})


def _tasks_in(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The stored settings that say what the tasks are."""
    suite = envs.REGISTRY[suite_name(stored)].Settings.model_fields
    keys = {"env", "task_set", "train_tasks", "test_tasks", "seed", *suite}
    tasks = {key: value for key, value in stored.items() if key in keys}
    return without(tasks, scoped("training", "machine", "output", "engine"))


def starting_checkpoint(
    checkpoint_path: Any, init_from: Any, step: int, task: str | None
) -> Checkpoint | None:
    if checkpoint_path and init_from:
        raise InputError("checkpoint_path and init_from both name a run; leave one out")
    if init_from:
        return find_checkpoint(init_from, step, "init_from", task=task)
    return find_checkpoint(checkpoint_path, step, task=task) if checkpoint_path else None


def _files(
    algorithm: str | None, environment: str | None, command: Layer
) -> tuple[list[Layer], list[Layer], Layer]:
    """The layers of the defaults and the environment, of the algorithm, and of the task set."""
    defaults = dict(default_settings())
    default_algorithm, default_environment = defaults.pop("config"), defaults.pop("env_config")
    files = read_algorithm(algorithm or default_algorithm)
    lineage = [translate_choices(file_layer("algs", *each)) for each in files]
    base = [
        Layer("default.yaml", {k: v for k, v in defaults.items() if k in RUN_TYPES}),
        translate_choices(
            file_layer(
                "envs", *read_named("--env-config", "envs", environment or default_environment)
            )
        ),
    ]
    name, settings = _task_set([*base, *lineage, command])
    has_own_tasks = any(cls.selected_by in settings for cls in envs.REGISTRY.values())
    for key in ("train_tasks",) if has_own_tasks else ("train_tasks", "test_tasks"):
        if key not in settings and key not in command.values:
            fix = suggest(key, settings, f"add a line such as '{key}: [a, b]'")
            raise InputError(f"{name}: {key} is missing; {fix}")
    shared = {key: value for key, value in settings.items() if key not in _PASSED_OVER}
    tasks = translate_choices(for_algorithm(name, shared | {"task_set": name}, lineage))
    tasks.is_users = name not in shipped("task_sets") and [name] != settings.get("train_tasks")
    if settings.get("pretrain_tasks", settings.get("train_tasks")) != settings.get("train_tasks"):
        tasks.warnings.append(no_effect(["pretrain_tasks"], "both stages use train_tasks"))
    return base, lineage, tasks


def _task_set(layers: Sequence[Layer]) -> tuple[str, dict[str, Any]]:
    """The name and content of the task set, or of the one map, that the highest layer names."""
    layer = highest(layers, "task_set", MAP_KEY) or layers[0]
    if MAP_KEY not in layer.values:
        return read_named("task_set", "task_sets", layer.get("task_set"))
    if "task_set" in layer.values:
        with layer.blamed():
            raise InputError(f"task_set and {MAP_KEY} both name the tasks; leave one out")
    task = find_task(layer.get(MAP_KEY))
    return task.name, {
        "env": task.suite.name,
        "train_tasks": [task.name],
        "test_tasks": [task.name],
    }


def _insert_presets(layers: list[Layer], lineage: Sequence[Layer]) -> None:
    """Put those of a budget, and of a change to online training, under the layers that ask."""
    if budget := top(layers, BUDGET_KEY):
        name, settings = read_named(
            BUDGET_KEY, "budgets", choose(BUDGET_KEY, budget, shipped("budgets"))
        )
        if (learner := _classes(layers).get("learner")) and not learner.takes_budget:
            raise InputError(f"budget={name} is for offline learners of teams; set t_max instead")
        insert_under(layers, BUDGET_KEY, for_algorithm(f"budget={name}", settings, lineage))
    asking = highest(layers, "runner")
    if asking and asking.get("runner") == "online" != _runner(layers[: layers.index(asking)]):
        insert_under(
            layers, "runner", for_algorithm("runner=online", read_own("online.yaml"), lineage)
        )


def _classes(layers: Sequence[Layer]) -> dict[str, Any]:
    """The learner, agent and mixer that these layers name, by role."""
    classes = {}
    for role, registry in REGISTRIES.items():
        if (layer := highest(layers, role)) and (name := layer.get(role)):
            with layer.blamed():
                classes[role] = registry[registry.choose(name)]
    return classes


def _runner(layers: Sequence[Layer]) -> str:
    return str(
        top(layers, "runner") or getattr(_classes(layers).get("learner"), "runner", "offline")
    )


def _build(
    layers: Sequence[Layer], lineage: Sequence[Layer], checkpoint: Checkpoint | None
) -> Config:
    flat = _merged(layers)
    classes, runner = _classes(layers), _runner(layers)
    check_components(classes, flat)
    own_suite = envs.REGISTRY[suite_name(flat)]
    suite_types = {
        k: v
        for cls in (*envs.REGISTRY.values(), own_suite)
        for k, v in cls.Settings.types().items()
    }
    for count, layer in enumerate(layers, 1):
        # A layer may hold settings of a component that a later one replaces, as mixer=sum does.
        types = RUN_TYPES | suite_types
        for cls in (*_classes(layers[:count]).values(), *classes.values()):
            types |= cls.Settings.types()
        if "online" in (runner, _runner(layers[:count])):
            types |= OnlineSettings.types()
        with layer.blamed():
            _check_layer(layer, types)

    flat = _merged(layers)
    values = flat | {role: top(layers, role) for role in ROLES} | {"runner": runner}
    values["env_args"] = group(flat, "env_args")
    values["seed"] = secrets.randbelow(10**9) if is_null(flat["seed"]) else flat["seed"]
    if not classes["learner"].pretrains:
        values["pretrain_steps"] = 0
    suite, sources = suite_for(values), top(layers, "train_tasks")
    values |= {key: getattr(suite, key, False) for key in SUITE_DECIDES if top(layers, key) is None}
    engines = dict.fromkeys(name for cls in envs.REGISTRY.values() for name in cls.engines)
    values["engine"] = choose("engine", top(layers, "engine"), engines)
    values[QUALITY_KEY] = {} if runner == "online" else qualities(layers, lineage, sources, suite)
    earlier = (
        [task for task in checkpoint.trained_on if task.lower() not in sources]
        if checkpoint
        else []
    )
    return build_config(values, earlier_tasks=earlier, warnings=_other_suites(flat, suite))


def _merged(layers: Sequence[Layer]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.values.items()}


def _check_layer(layer: Layer, types: Mapping[str, Any]) -> None:
    """All its unknown keys are named at once."""
    ignored, faults = translate_settings(layer, types)
    for key, value in list(layer.values.items()):
        if key in types:
            convert(key, value, types[key])
        elif key.startswith(f"{QUALITY_KEY}."):
            continue
        elif key in layer.lenient and key in component_keys():
            del layer.values[key]
            ignored.append(key)
        elif key in OnlineSettings.model_fields:
            faults.append(f"{key} is a setting of runner=online; leave it out, or add that")
        elif key in component_keys():
            faults.append(f"{key} is not a setting of this algorithm; leave it out")
        else:
            hint = suggest(key, [*types, QUALITY_KEY], "print_config lists the settings")
            faults.append(f"unknown setting {key!r}; {hint}")
    if faults:
        raise InputError("; also, ".join(faults))
    if ignored:
        layer.warnings.append(no_effect(ignored, "this algorithm has no such setting here"))


def _other_suites(flat: Mapping[str, Any], own: Any) -> list[str]:
    """A warning for each setting in use that only another suite has, unless it is refused."""
    warnings = []
    for name, cls in envs.REGISTRY.items():
        types, defaults = cls.Settings.types(), flattened(cls.Settings().to_dict())
        for key in sorted(types.keys() & flat.keys() - own.Settings.types().keys()):
            if (value := plain_value(convert(key, flat[key], types[key]))) == defaults[key]:
                continue
            if key in cls.refused_elsewhere:
                raise InputError(f"{key}={value} is for env={name}, not {own.name}; leave it out")
            warnings.append(f"{key}={value} is for env={name}, and has no effect here")
    return warnings
