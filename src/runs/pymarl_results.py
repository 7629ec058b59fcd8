"""The Sacred folder of a run of PyMARL or one of its forks, in the terms of our own.

Only logged numbers are kept, at the steps where they were logged. Nothing pickled is decoded.
"""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from sd_cql.runs.directory import CONFIG, INFO, START, STATUS, optional_json
from sd_cql.utils.stored import DamagedError

SETTINGS_KEY = "pymarl"  # the group of settings that holds its own
SCALARS = "metrics.json"  # Sacred's, which EPyMARL fills too

_TESTED = re.compile(r"(?:(.+)/)?test_(.+)")
_OUR_NAMES = {
    "battle_won_mean": "win_rate",
    "ep_length_mean": "length_mean",
    "total_return_mean": "return_mean",  # EPyMARL's sum over agents, with common_reward=False
}
# They say where a run was made and what it wrote, and change no result.
_OF_ONE_RUN = re.compile(
    "seed|unique_token|label|repeat_id|hypergroup|debug|render|device|gpu(_id)?|buffer_cpu_only"
    "|use_(cuda|tensorboard|wandb|sacred)|(wandb|save)_.*|test_interval|.*log_.*interval"
    "|.*(result|save|log|output).*_(path|dir)|replay_(dir|path|prefix)"
    "|checkpoint_path|evaluate|load_step"
)

Json = dict[str, Any]
Series = dict[int, float]  # by step


class PymarlRun(NamedTuple):
    summary: Json  # in summary.json's first format
    settings: Json
    lines: list[Json]  # as in metrics.jsonl
    shortfall: str | None  # how far it got, if it has no final score


def pymarl_run(folder: Path) -> PymarlRun | None:
    """None unless the folder holds a run of PyMARL that has logged a test."""
    if (folder / START).exists():
        return None
    try:
        logged = _logged(folder)
        if not any(map(_TESTED.fullmatch, logged)):
            return None
        status = optional_json(folder / STATUS).get("status")
        return _translated(optional_json(folder / CONFIG), logged, status)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        cause = f"it or {CONFIG} is not as PyMARL writes it"
        raise DamagedError(folder / INFO, cause, "") from None


def _logged(folder: Path) -> dict[str, tuple[Any, Any]]:
    """The steps and values of each statistic."""
    info = optional_json(folder / INFO)
    if found := {name: (info[f"{name}_T"], info[name]) for name in info if f"{name}_T" in info}:
        return found
    scalars = optional_json(folder / SCALARS).items()
    return {name: (each["steps"], each["values"]) for name, each in scalars}


def _numbers(steps: Any, values: Any) -> Series:
    """Sacred stores a NumPy scalar as an object with a "value". Tensors and NaN are left out."""
    if not (isinstance(steps, list) and isinstance(values, list)):
        return {}
    pairs = zip(map(_number, steps), map(_number, values), strict=False)
    return {int(step): value for step, value in pairs if step is not None and value is not None}


def _number(value: Any) -> float | None:
    value = value.get("value") if isinstance(value, dict) else value
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _translated(config: Json, logged: dict[str, tuple[Any, Any]], status: object) -> PymarlRun:
    arguments = config.get("env_args") or {}
    place = str(arguments.get("map_name") or arguments.get("key") or config["env"])
    listed = {*(config.get("train_tasks") or ()), *(config.get("test_tasks") or ())}
    tests: dict[str, dict[str, Series]] = defaultdict(dict)  # by task and metric
    lines: dict[int, Json] = defaultdict(dict)
    for name, pair in sorted(logged.items(), key=lambda each: "_total_" not in each[0]):
        key, series, found = f"train/{name}", _numbers(*pair), _TESTED.fullmatch(name)
        if series and found and (not found[1] or not listed or found[1] in listed):
            task, metric = found[1] or place, _OUR_NAMES.get(found[2], found[2])
            key, tests[task][metric] = f"test/{task}/{metric}", series
        for step, value in series.items():
            lines[step][key] = value

    last = {task: max(map(max, each.values())) for task, each in tests.items()}
    step, sources = max(last.values()), config.get("train_tasks") or tests
    tasks = {
        task: {"role": "source" if task in sources else "unseen", "win_rate": 0.0}
        | {metric: series[last[task]] for metric, series in each.items() if last[task] in series}
        for task, each in tests.items()
    }
    checkpoint = config.get("checkpoint_path") or None
    is_replay = bool(checkpoint and (config.get("evaluate") or config.get("save_replay")))
    seed = re.escape(str(config["seed"]))
    name = re.sub(rf"(?i)[-_ ]+seed[-_= ]?{seed}(?![0-9])", "", config["name"])  # qmix_seed1
    summary = {
        **{"algorithm": f"{name} (PyMARL)", "seed": config["seed"], "step": step},
        "task_set": place if place in tasks else str(config.get("task", place)),
        **{"engine": f"PyMARL {config['env']}", "data": {}, "tasks": tasks},
        "has_wins": all(last[task] in each.get("win_rate", ()) for task, each in tests.items()),
        "evaluation_only": is_replay,
    }

    # PyMARL exits without telling Sacred, so a run that has had its last test counts as finished.
    own = _shared(config) | {"name": name, "env_args": _shared(arguments)}
    if checkpoint and not is_replay and config.get("load_step"):
        own["load_step"] = config["load_step"]
    end, interval = int(float(config["t_max"])), int(float(config.get("test_interval") or 0))
    n_tests = max(len(series) for each in tests.values() for series in each.values())
    shortfall = None
    if not is_replay and n_tests == 1 and 2 * step < end:
        shortfall = f"tested only at its start, at step {step:,} of {end:,}"
    elif not is_replay and step + interval < end:
        if status != "COMPLETED":
            shortfall = f"last tested at step {step:,} of {end:,}"
        elif interval:  # it stopped early by a rule of its own
            own["stopped_at"] = step
    settings = {"test_nepisode": config.get("test_nepisode"), SETTINGS_KEY: own}
    settings |= {"checkpoint_path": checkpoint, "evaluate": is_replay} if checkpoint else {}
    return PymarlRun(summary, settings, [{"step": s, **lines[s]} for s in sorted(lines)], shortfall)


def _shared(settings: Json) -> Json:
    """What the seeds of one experiment have in common."""
    return {key: value for key, value in settings.items() if not _OF_ONE_RUN.fullmatch(key)}
