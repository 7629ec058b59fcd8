"""The Sacred folder of a PyMARL run, in the terms of our own."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sd_cql.runs.directory import CONFIG, INFO, START, STATUS, optional_json
from sd_cql.utils.stored import DamagedError

_TESTED = re.compile(r"(?:(.+)/)?test_(battle_won|return|ep_length)_mean")
_OUR_NAMES = {"battle_won": "win_rate", "return": "return_mean", "ep_length": "length_mean"}
_OF_ONE_RUN = re.compile(
    "seed|unique_token|label|.*_path|.*_dir|use_(cuda|tensorboard|wandb)|save_.*|.*log_interval"
)

Json = dict[str, Any]


def pymarl_run(folder: Path) -> tuple[Json, Json, list[Json]] | None:
    """The summary, settings and lines of metrics; None unless it is a finished run of PyMARL.

    PyMARL exits without telling Sacred, so a run that has had its last test counts as finished.
    """
    config, info = optional_json(folder / CONFIG), optional_json(folder / INFO)
    if (folder / START).exists() or not any(map(_TESTED.fullmatch, info)):
        return None
    try:
        return _translated(config, info, optional_json(folder / STATUS).get("status"))
    except (AttributeError, KeyError, TypeError, ValueError, IndexError, OverflowError):
        raise DamagedError(
            folder / INFO, f"it or {CONFIG} is not as PyMARL writes it", ""
        ) from None


def _translated(config: Json, info: Json, status: object) -> tuple[Json, Json, list[Json]] | None:
    arguments = config.get("env_args") or {}
    place = str(arguments.get("map_name") or arguments.get("key") or config["env"])
    series = {}
    for name in (name for name in info if f"{name}_T" in info):
        found = _TESTED.fullmatch(name)
        key = f"test/{found[1] or place}/{_OUR_NAMES[found[2]]}" if found else f"train/{name}"
        values = [each["value"] if isinstance(each, dict) else each for each in info[name]]
        if found or all(isinstance(each, int | float) for each in values):
            series[key] = np.array(list(zip(info[f"{name}_T"], values, strict=False)), float).T
    tested = {key: each for key, each in series.items() if key.startswith("test/")}
    steps, end = next(iter(tested.values()))[0], int(config["t_max"])
    if interval := int(config.get("test_interval", 0)):  # seeds test at slightly different steps
        status = "COMPLETED" if status == "RUNNING" and steps[-1] + interval >= end else status
        steps = np.append(np.arange(0, end, max(interval, end // len(steps) // 2)), end)
    if status != "COMPLETED":
        return None
    columns = {key: np.interp(steps, *each) for key, each in series.items() if each.size}
    lines = [
        {"step": int(step), **{key: float(each[row]) for key, each in columns.items()}}
        for row, step in enumerate(steps)
    ]
    tasks: dict[str, Json] = {}
    for key, (_, values) in tested.items():
        task, _, metric = key.removeprefix("test/").rpartition("/")
        role = "source" if task in config.get("train_tasks", [task]) else "unseen"
        tasks.setdefault(task, {"role": role, "win_rate": 0.0})[metric] = float(values[-1])
    summary = {
        **{"algorithm": f"{config['name']} (PyMARL)", "seed": config["seed"], "step": end},
        "task_set": place if place in tasks else str(config.get("task", place)),
        **{"engine": f"PyMARL {config['env']}", "data": {}, "tasks": tasks},
        "has_wins": any(key.endswith("/win_rate") for key in tested),
    }
    shared = _shared(config) | {"env_args": _shared(arguments)}
    return summary, {"test_nepisode": config.get("test_nepisode"), "pymarl": shared}, lines


def _shared(settings: Json) -> Json:
    """What the seeds of one experiment have in common."""
    return {key: value for key, value in settings.items() if not _OF_ONE_RUN.fullmatch(key)}
