"""From stored or layered settings to a `Config`, through the registries."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from sd_cql import learners
from sd_cql.config.loader import RUN_TYPES, without
from sd_cql.config.schema import QUALITY_KEY, Component, Config, OnlineSettings
from sd_cql.config.values import Names, convert
from sd_cql.config.yaml_files import read_own
from sd_cql.envs.lookup import scoped, suite_for
from sd_cql.envs.suite import Suite
from sd_cql.modules import agents, mixers
from sd_cql.runs.migrations.settings import upgraded_settings
from sd_cql.utils.errors import InputError

REGISTRIES = {"learner": learners.REGISTRY, "agent": agents.REGISTRY, "mixer": mixers.REGISTRY}


def build_config(values: Mapping[str, Any], **derived: Any) -> Config:
    """The inverse of `Config.to_dict`. It reads no file of the user, which may have changed."""
    suite = suite_for(values)
    is_online = convert("runner", values["runner"], RUN_TYPES["runner"]) == "online"
    return Config.read(
        {
            **values,
            **derived,
            **_spelt_as_the_suite_does(values, suite),
            "env": suite.name,
            "suite": suite,
            "online": OnlineSettings.read(values) if is_online else None,
            "components": {
                role: component(role, values) for role in REGISTRIES if values.get(role)
            },
        }
    )


def _spelt_as_the_suite_does(values: Mapping[str, Any], suite: Suite) -> dict[str, Any]:
    def spelt(name: str) -> str:
        with suppress(InputError):  # it is refused later
            return own if (own := suite.find_task(name).name).lower() == name.lower() else name
        return name

    lists = {key: convert(key, values[key], Names) for key in ("train_tasks", "test_tasks")}
    qualities = {spelt(task): each for task, each in values[QUALITY_KEY].items()}
    return {key: list(map(spelt, names)) for key, names in lists.items()} | {QUALITY_KEY: qualities}


def stored_config(settings: Mapping[str, Any]) -> Config:
    """Here `engine` may also be the name of a suite's only engine."""
    values = upgraded_settings(settings)
    is_choice = values["engine"] in suite_for(values).engines
    return build_config(values if is_choice else values | {"engine": "auto"})


def component(role: str, values: Mapping[str, Any]) -> Component:
    """The learner, agent or mixer that `values` name, with its settings."""
    name = REGISTRIES[role].choose(convert(role, values.get(role), str))
    cls, layout = REGISTRIES[role][name], None
    if role != "learner" and cls.one_task:
        suite = suite_for(without(values, scoped("test")))
        for task in convert("train_tasks", values["train_tasks"], Names)[:1]:
            layout = suite.find_task(task).layout
    return Component(name, cls, cls.Settings.read(values), layout)


def component_keys() -> set[str]:
    """The settings that only some algorithms have."""
    schemas = [cls.Settings for registry in REGISTRIES.values() for cls in registry.values()]
    return {key for schema in (*schemas, OnlineSettings) for key in schema.types()}


def completed(settings: Mapping[str, Any], *, components: bool = False) -> dict[str, Any]:
    return upgraded_settings(settings)


@cache
def default_settings() -> dict[str, Any]:
    """The content of default.yaml."""
    return read_own("default.yaml")
