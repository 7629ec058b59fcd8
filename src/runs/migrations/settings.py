"""Stored settings in today's shape. Imports no torch.

Settings lie in several files and need no version of their own: which ones a run lacks shows its
age, and a name is never used again with another meaning.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from sd_cql.envs import REGISTRY
from sd_cql.envs.lookup import suite_name
from sd_cql.utils.errors import InputError

_OWNERS = ("runner", "env", "learner", "agent", "mixer")


def upgraded_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """As a run would store them today. Today's come back unchanged."""
    history, settings = _history(), dict(stored)
    if not settings.get("runner"):  # only online runs had a replay buffer
        settings["runner"] = "online" if "buffer_size" in settings else "offline"
    for key, names in history["renamed"].items():
        if isinstance(name := settings.get(key), str):
            settings[key] = names.get(name, name)
    for key in _of_other_suites(settings):
        del settings[key]
    earlier = history["lacking"]
    for lacking in (earlier["run"], *(earlier[k].get(str(settings.get(k)), {}) for k in _OWNERS)):
        _fill(settings, lacking)
    return settings


def _of_other_suites(settings: Mapping[str, Any]) -> set[str]:
    """Every run once stored these, though only one suite reads each."""
    once_shared = _history()["once_shared"]
    with suppress(InputError):
        own = REGISTRY[suite_name(settings)].Settings.model_fields
        return set(settings.keys() & once_shared.keys() - own.keys())
    # The suite's plug-in is not installed, so only a changed value shows that it is its own.
    return {key for key, default in once_shared.items() if settings.get(key, ...) == default}


def _fill(settings: dict[str, Any], lacking: Mapping[str, Any]) -> None:
    for key, value in lacking.items():
        if isinstance(value, dict) and isinstance(group := settings.get(key, {}), dict):
            settings[key] = value | group
        else:
            settings.setdefault(key, value)


@cache
def _history() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()))
