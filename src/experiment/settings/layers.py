"""The layers of settings for training, continuing, evaluating and fine-tuning, lowest first."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sd_cql import envs
from sd_cql.config.loader import (
    BUDGET_KEY,
    MAP_KEY,
    RUN_TYPES,
    Layer,
    for_algorithm,
    highest,
    merged,
    top,
    without,
)
from sd_cql.config.schema import QUALITY_KEY
from sd_cql.config.yaml_files import read_algorithm, read_named, read_own, shipped
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import find_task, scoped, suite_for, suite_name
from sd_cql.runs.checkpoints import Checkpoint, find_checkpoint
from sd_cql.runs.identity import machine_keys
from sd_cql.runs.settings import REGISTRIES
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import choose

# Keys of other programs' task files that mean nothing here: a label, and pre-training's own lists.
_PASSED_OVER = ("task", "test_tasks_data_quality", "pretrain_tasks", "pretrain_tasks_data_quality")
_TASK_KEYS = ("env", "train_tasks", "test_tasks")
_EPISODE_BATCH_KEY = "episode_batch_size"  # a budget's batch_size for learners of episodes
_STARTING_KEYS = ("checkpoint_path", "init_from", "load_step")
# They describe one command, so a checkpoint does not hand them on.
_NOT_INHERITED = (*_STARTING_KEYS, "evaluate", "engine", "save_model", "earlier_tasks")


@dataclass(frozen=True)
class _Command:
    algorithm: str | None  # --config
    environment: str | None  # --env-config
    settings: Layer


def layers_of(
    algorithm: str | None, environment: str | None, overrides: Mapping[str, Any]
) -> tuple[list[Layer], Checkpoint | None]:
    """A command's layers, and the checkpoint that it starts from."""
    typed = _layer(None, overrides, users=True)
    command = _Command(algorithm, environment, typed)
    for key in RUN_TYPES.keys() & typed.values.keys():
        typed.get(key)  # so that a wrong value is refused before torch is imported
    layers = _training(command)
    asked = [*layers, typed]
    path, init_from, step = (top(asked, key) for key in _STARTING_KEYS)
    task = top([typed], MAP_KEY) or next(iter(top([typed], "test_tasks") or ()), None)
    if checkpoint := starting_checkpoint(path, init_from, step, task):
        name = top(asked, "name")
        if init_from:
            layers = _fine_tuning(command, checkpoint, name)
        elif top(asked, "evaluate"):
            layers = _evaluating(command, checkpoint, name)
        else:
            layers = _continuing(command, checkpoint, name)
    typed.values.pop("task_set", None)  # the task set's layer holds its tidied name
    return _with_presets([*layers, typed]), checkpoint


def _training(command: _Command) -> list[Layer]:
    files = _files(command, command.algorithm)
    return [*files, _task_set(command, files)]


def _continuing(command: _Command, checkpoint: Checkpoint, name: str) -> list[Layer]:
    if command.algorithm and name != checkpoint.settings["name"]:
        raise InputError(
            f"{checkpoint.folder} holds {checkpoint.settings['name']}, not {name}; leave --config "
            "out, or start from its policy with init_from"
        )
    return _inheriting(command, checkpoint, name)


def _evaluating(command: _Command, checkpoint: Checkpoint, name: str) -> list[Layer]:
    sources = _stored(checkpoint, "train_tasks", QUALITY_KEY)  # whatever tasks are played
    return [*_inheriting(command, checkpoint, name), sources]


def _fine_tuning(command: _Command, checkpoint: Checkpoint, name: str) -> list[Layer]:
    agent = _stored(checkpoint, "agent", "scale_observations")
    agent.values |= checkpoint.agent().settings.to_dict()
    if command.algorithm:
        return [*_training(command), agent]
    if top([command.settings], "runner") == "online" != checkpoint.settings["runner"]:
        files = _files(command, read_own("default.yaml")["online_config"])
        return [*files, _stored_tasks(checkpoint), *_named_tasks(command, files), agent]
    return _inheriting(command, checkpoint, name)


def _inheriting(command: _Command, checkpoint: Checkpoint, name: str) -> list[Layer]:
    stored = checkpoint.settings
    is_other = name != stored["name"] and stored["name"] in shipped("algs")
    files = _files(command, stored["name"] if is_other else command.algorithm)
    own = {*_NOT_INHERITED, *machine_keys(), *scoped("output", "engine")}
    return [*files, _stored(checkpoint, but=own), *_named_tasks(command, files)]


def starting_checkpoint(
    checkpoint_path: Path | None, init_from: Path | None, step: int, task: str | None
) -> Checkpoint | None:
    if checkpoint_path and init_from:
        raise InputError("checkpoint_path and init_from both name a run; leave one out")
    if init_from:
        return find_checkpoint(init_from, step, "init_from", task=task)
    return find_checkpoint(checkpoint_path, step, task=task) if checkpoint_path else None


def _stored(checkpoint: Checkpoint, *only: str, but: Collection[str] = ()) -> Layer:
    settings = {k: v for k, v in checkpoint.settings.items() if k in only or not only}
    return Layer(f"the checkpoint in {checkpoint.folder}", without(settings, but))


def _stored_tasks(checkpoint: Checkpoint) -> Layer:
    """What the tasks are, and how they are played."""
    suite = envs.REGISTRY[suite_name(checkpoint.settings)].Settings.model_fields
    keys = *_TASK_KEYS, "task_set", "test_policy", "seed", *suite
    return _stored(checkpoint, *keys, but=scoped("training", "machine", "output", "engine"))


def _files(command: _Command, algorithm: str | None) -> list[Layer]:
    """default.yaml, the environment, and the algorithm after each one that it extends."""
    defaults = read_own("default.yaml")
    environment = read_named("--env-config", "envs", command.environment or defaults["env_config"])
    lineage = [_file("algs", *each) for each in read_algorithm(algorithm or defaults["config"])]
    for each in lineage:
        each.is_algorithm = True
    run = {key: value for key, value in defaults.items() if key in RUN_TYPES}
    return [Layer("default.yaml", run), _file("envs", *environment), *lineage]


def _file(kind: str, name: str, settings: Mapping[str, Any]) -> Layer:
    return _layer(name, settings, users=name not in shipped(kind))


def _layer(source: str | None, settings: Mapping[str, Any], *, users: bool) -> Layer:
    return Layer(source, settings, users).translated(REGISTRIES)


def _named_tasks(command: _Command, files: Sequence[Layer]) -> list[Layer]:
    """The task set, if the command line names one."""
    return [_task_set(command, files)] if highest([command.settings], "task_set", MAP_KEY) else []


def _task_set(command: _Command, files: Sequence[Layer]) -> Layer:
    name, settings = _read_task_set(command, files)
    has_own_tasks = any(cls.selected_by in settings for cls in envs.REGISTRY.values())
    for key in ("train_tasks",) if has_own_tasks else ("train_tasks", "test_tasks"):
        if key not in settings and key not in command.settings.values:
            fix = suggest(key, settings, f"add a line such as '{key}: [a, b]'")
            raise InputError(f"{name}: {key} is missing; {fix}")
    shared = {key: value for key, value in settings.items() if key not in _PASSED_OVER}
    tasks = for_algorithm(name, shared | {"task_set": name}, files).translated(REGISTRIES)
    tasks.is_users = name not in shipped("task_sets") and [name] != settings.get("train_tasks")
    if name in shipped("task_sets"):  # it yields to the user's own algorithm file
        written = merged([each for each in files if each.is_algorithm and each.is_users]).keys()
        is_named = highest([command.settings], "task_set")
        for key in written - {"task_set", *(_TASK_KEYS if is_named else ())}:
            tasks.values.pop(key, None)
    for own in ("train_tasks", QUALITY_KEY):
        differs = settings.get(f"pre{own}", settings.get(own)) != settings.get(own)
        if differs and getattr(classes_of([*files, tasks]).get("learner"), "pretrains", False):
            raise InputError(f"{name}: both stages train on the same data; remove pre{own}")
    return tasks


def _read_task_set(command: _Command, files: Sequence[Layer]) -> tuple[str, dict[str, Any]]:
    """The name and content of the task set, or of the one task, that the highest layer names."""
    layers = [*files, command.settings]
    layer = highest(layers, "task_set", MAP_KEY) or layers[0]
    if MAP_KEY not in layer.values:
        return read_named("task_set", "task_sets", layer.get("task_set"))
    with layer.blamed():
        if "task_set" in layer.values:
            raise InputError(f"task_set and {MAP_KEY} both name the tasks; leave one out")
    if not (name := layer.get(MAP_KEY)):
        raise InputError(f"no task is named; add {MAP_KEY}=TASK or task_set=NAME")
    task = _find_task(name, layers if command.environment or "env" in layer.values else None)
    return task.name, {
        "env": task.suite.name,
        **{key: [task.name] for key in ("train_tasks", "test_tasks")},
    }


def _find_task(name: str, naming_a_suite: Sequence[Layer] | None) -> Task:
    """A suite that the user named is asked first, and explains a name that no suite has."""
    if not naming_a_suite:
        return find_task(name)
    try:
        return suite_for(merged(naming_a_suite)).find_task(name)
    except InputError:
        with suppress(InputError):
            return find_task(name)
        raise


def _with_presets(layers: list[Layer]) -> list[Layer]:
    """Those of a budget, and of a change to online training, go just under the layers that ask."""
    if (asking := highest(layers, BUDGET_KEY)) and (budget := asking.get(BUDGET_KEY)):
        name = choose(BUDGET_KEY, budget, shipped("budgets"))
        if (learner := classes_of(layers).get("learner")) and not learner.takes_budget:
            raise InputError(f"budget={name} is for offline learners of teams; set t_max instead")
        preset = for_algorithm(f"budget={name}", read_named(BUDGET_KEY, "budgets", name)[1], layers)
        size = preset.values.pop(_EPISODE_BATCH_KEY, None)
        if size is not None and not (learner and learner.single_steps):
            preset.values.setdefault("batch_size", size)
        layers.insert(layers.index(asking), preset)
    if asking := highest(layers, "runner"):
        place = layers.index(asking)
        if asking.get("runner") == "online" != runner_of(layers[:place]):
            layers.insert(place, for_algorithm("runner=online", read_own("online.yaml"), layers))
    return layers


def classes_of(layers: Sequence[Layer]) -> dict[str, Any]:
    """The learner, agent and mixer that these layers name, by role."""
    classes = {}
    for role, registry in REGISTRIES.items():
        if (layer := highest(layers, role)) and (name := layer.get(role)):
            with layer.blamed():
                classes[role] = registry[registry.choose(name)]
    return classes


def runner_of(layers: Sequence[Layer]) -> str:
    learner = classes_of(layers).get("learner")
    return str(top(layers, "runner") or getattr(learner, "runner", "offline"))
