"""A warning for each setting that the user gave and that cannot change this run."""

from collections.abc import Mapping, Sequence

from sd_cql import envs
from sd_cql.config.loader import (
    BUDGET_KEY,
    MAP_KEY,
    RUN_TYPES,
    Layer,
    flattened,
    highest,
    merged,
    same_value,
)
from sd_cql.config.schema import QUALITY_KEY, Config
from sd_cql.config.values import convert, is_null, plain_value
from sd_cql.envs.lookup import scoped, tasks_of
from sd_cql.envs.suite import Suite
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.identity import machine_keys
from sd_cql.utils.errors import InputError, no_effect

_FOR_EVALUATING = (
    *("evaluate", "checkpoint_path", "load_step", "name", "env", "task_set", MAP_KEY, "seed"),
    *("test_tasks", "test_nepisode", "test_policy", "engine", "target_return", BUDGET_KEY),
)
_REPLACED_AS_A_WHOLE = ("name", "task_set", "env", MAP_KEY, BUDGET_KEY, "runner", "seed")


def unused_settings(
    layers: Sequence[Layer], config: Config, checkpoint: Checkpoint | None
) -> list[str]:
    final = flattened(config.to_dict())
    stored = flattened(checkpoint.settings) if checkpoint and config.checkpoint_path else {}
    reasons = _reasons(config, checkpoint)
    by_reason: dict[str, list[str]] = {}
    for layer in (each for each in layers if each.is_users):
        for key, value in layer.values.items():
            above = highest(layers, key) or layer
            if not above.is_users and key not in _REPLACED_AS_A_WHOLE:
                differs = key in final and not same_value(value, final[key])
                reason = differs and f"{above.source} overrides {layer.source}"
            elif above is layer and not (key in stored and same_value(value, stored[key])):
                reason = reasons.get(key) or reasons.get(key.partition(".")[0]) or False
            else:
                continue
            if reason and not (is_null(value) and stored.get(key) is None):
                by_reason.setdefault(reason, []).append(key)
    warnings = [no_effect(keys, reason) for reason, keys in by_reason.items()]
    return _of_other_suites(layers, config.suite) + warnings


def _of_other_suites(layers: Sequence[Layer], own: Suite) -> list[str]:
    """Another suite's setting is refused if ignoring it would make the result wrong."""
    warnings, in_use = [], merged(layers).keys() - own.Settings.types().keys()
    for name, cls in envs.REGISTRY.items():
        types = cls.Settings.types()
        for key in sorted(types.keys() & in_use):
            layer = highest(layers, key) or layers[0]
            value = plain_value(convert(key, layer.values[key], types[key]))
            if value == flattened(cls.Settings().to_dict())[key]:
                continue
            if key in cls.refused_elsewhere:
                raise InputError(f"{key}={value} is for env={name}, not {own.name}; leave it out")
            if layer.is_users:
                warnings.append(f"{key}={value} is for env={name}, and has no effect here")
    return warnings


def _reasons(config: Config, checkpoint: Checkpoint | None) -> Mapping[str, str]:
    """Why each setting that has no effect in this run has none."""
    reasons: dict[str, str] = {}

    def unless(has_effect: object, reason: str, *keys: str) -> None:
        reasons.update({} if has_effect else dict.fromkeys(keys, reason))

    learner, tests = config.components["learner"].cls, tasks_of(config, "test_tasks")
    for component in config.components.values():
        reasons |= component.cls.unused(config)
    data = [key for key in RUN_TYPES if key.startswith("offline_data_")]
    if config.online:
        keeps_replay = config.online.medium_winrate is not None
        data = [key for key in data if not (key == "offline_data_size" and keeps_replay)]
        unless(keeps_replay, "medium_winrate is not set", "stop_at_medium")
        unless(False, "runner=online reads no dataset", *data, QUALITY_KEY, "validation_share")
        unless(False, "runner=online counts environment steps", "step_unit")
    unless(len(config.train_tasks) > 1, "there is one source task", "step_unit", "update_unit")
    unless(learner.pretrains, f"{config.name} has one stage", "pretrain_steps")
    unless(config.save_model, "save_model is False", "save_model_interval")
    testing = "test_nepisode", "engine", *scoped("engine", "output")
    unless(tests, "no task is tested", *testing)
    listed = tests and all(task.n_initial_states for task in tests)
    unless(not listed, "a test plays each initial state once", "test_nepisode")
    if checkpoint and config.checkpoint_path:
        first = "pretrain_steps", *learner.pretraining_settings
        unless(checkpoint.step < 0, "the checkpoint is past any first stage", *first)
        annealed = config.online and checkpoint.step >= config.online.epsilon_anneal_time
        unless(not annealed, "the checkpoint is past epsilon_anneal_time", "epsilon_start")
    if config.evaluate:
        used = {*_FOR_EVALUATING, *machine_keys(), *scoped("test", "engine", "output")}
        used |= config.suite.settings.model_dump().keys() - scoped("training")
        unless(False, "evaluate=True trains nothing", *(config.to_dict().keys() - used))
    return {**reasons, **config.suite.unused(config)}
