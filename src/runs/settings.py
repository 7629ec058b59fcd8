"""From resolved or stored settings to a `Config`, through the registries."""

from collections.abc import Mapping
from typing import Any

from sd_cql import learners
from sd_cql.config.loader import without
from sd_cql.config.schema import Component, Components, Config, OnlineSettings
from sd_cql.envs.lookup import scoped, suite_for
from sd_cql.modules import agents, mixers
from sd_cql.runs.migrations.settings import upgraded_settings

REGISTRIES = {"learner": learners.REGISTRY, "agent": agents.REGISTRY, "mixer": mixers.REGISTRY}


def build_config(values: Mapping[str, Any]) -> Config:
    """The inverse of `Config.to_dict`. It reads no file of the user, which may have changed."""
    suite = suite_for(values)
    parts = Components({role: component(role, values) for role in REGISTRIES if values.get(role)})
    online = OnlineSettings.read(values) if values["runner"] == "online" else None
    return Config.read(
        {**values, "env": suite.name, "suite": suite, "online": online, "components": parts}
    )


def stored_config(settings: Mapping[str, Any]) -> Config:
    """Here `engine` may also be the name of a suite's only engine."""
    values = upgraded_settings(settings)
    is_choice = values["engine"] in suite_for(values).engines
    return build_config(values if is_choice else values | {"engine": "auto"})


def component(role: str, values: Mapping[str, Any]) -> Component[Any]:
    """The learner, agent or mixer that `values` name, with its settings."""
    name = REGISTRIES[role].choose(str(values.get(role)))
    cls, layout = REGISTRIES[role][name], None
    if role != "learner" and cls.one_task:
        suite = suite_for(without(values, scoped("test")))
        for task in values["train_tasks"][:1]:
            layout = suite.find_task(task).layout
    return Component(name, cls, cls.Settings.read(values), layout)


def component_keys() -> set[str]:
    """The settings that only some algorithms have."""
    schemas = [cls.Settings for registry in REGISTRIES.values() for cls in registry.values()]
    return {key for schema in (*schemas, OnlineSettings) for key in schema.types()}
