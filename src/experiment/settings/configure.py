"""From a command's words to its `Config`: stack the layers, resolve them, and check the result."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from sd_cql import envs
from sd_cql.config.loader import ROLES, RUN_TYPES, SUITE_DECIDES, Layer, group, merged, top
from sd_cql.config.schema import QUALITY_KEY, Config, OnlineSettings
from sd_cql.config.values import convert
from sd_cql.envs.lookup import suite_for, suite_name
from sd_cql.experiment.settings.checks import checked
from sd_cql.experiment.settings.data_quality import qualities
from sd_cql.experiment.settings.layers import classes_of, layers_of, runner_of
from sd_cql.experiment.settings.unused import unused_settings
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.settings import build_config, component_keys
from sd_cql.utils.errors import InputError, no_effect, suggest
from sd_cql.utils.text import choose, plain


def configure(
    algorithm: str | None, environment: str | None, overrides: Mapping[str, Any]
) -> Config:
    layers, checkpoint = layers_of(algorithm, environment, overrides)
    config = checked(resolved(layers, checkpoint), checkpoint)
    warnings = [each for layer in layers for each in layer.warnings]
    warnings += unused_settings(layers, config, checkpoint)
    return config.model_copy(update={"warnings": tuple(f"Warning: {plain(e)}" for e in warnings)})


def resolved(layers: Sequence[Layer], checkpoint: Checkpoint | None) -> Config:
    """Each setting has the value of the highest layer that sets it."""
    classes, runner = classes_of(layers), runner_of(layers)
    if lacking := [role for role in ("learner", "agent") if role not in classes]:
        raise InputError(f"{lacking[0]} has no value; set it in the algorithm's YAML file")
    suites = [*envs.REGISTRY.values(), envs.REGISTRY[suite_name(merged(layers))]]
    shared = RUN_TYPES | {k: hint for cls in suites for k, hint in cls.Settings.types().items()}
    for count, layer in enumerate(layers, 1):
        # A layer may hold settings of a component that a later one replaces, as mixer=sum does.
        schemas = [e.Settings for e in (*classes_of(layers[:count]).values(), *classes.values())]
        schemas += [OnlineSettings] * ("online" in (runner, runner_of(layers[:count])))
        with layer.blamed():
            _check_keys(layer, shared | {k: v for e in schemas for k, v in e.types().items()})

    flat = merged(layers)
    values = flat | {key: top(layers, key) for key in (*ROLES, "train_tasks", "test_tasks")}
    values |= {"runner": runner, "env_args": group(flat, "env_args")}
    if top(layers, "seed") is None:
        values["seed"] = secrets.randbelow(10**9)
    if not classes["learner"].pretrains:
        values["pretrain_steps"] = 0
    suite, sources = suite_for(values), values["train_tasks"]
    values |= {key: getattr(suite, key) for key in SUITE_DECIDES if top(layers, key) is None}
    engines = dict.fromkeys(name for cls in suites for name in cls.engines)
    values["engine"] = choose("engine", top(layers, "engine"), engines)
    values[QUALITY_KEY] = {} if runner == "online" else qualities(layers, sources, suite)
    earlier = checkpoint.trained_on if checkpoint else []
    values["earlier_tasks"] = [task for task in earlier if task.lower() not in sources]
    return build_config(values)


def _check_keys(layer: Layer, types: Mapping[str, Any]) -> None:
    """Each value must have its setting's type. All unknown keys are named at once."""
    ignored, faults = layer.translate_keys(types)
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
