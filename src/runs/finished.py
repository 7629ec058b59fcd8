"""Finding finished runs and reading their results. A bad one becomes a note, never an error."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from sd_cql.envs import REGISTRY
from sd_cql.envs.lookup import suite_name
from sd_cql.runs.directory import (
    CONFIG,
    INFO,
    LOCK,
    METRICS,
    ORIGIN,
    START,
    STATUS,
    SUMMARY,
    damaged_files,
    optional_json,
    read_settings,
)
from sd_cql.runs.inputs import Inputs
from sd_cql.runs.logger import has_test, is_evaluation, read_metrics
from sd_cql.runs.metrics import WIN_RATE, Metric
from sd_cql.runs.migrations.results import with_pools
from sd_cql.runs.migrations.settings import upgraded_settings
from sd_cql.runs.pymarl_results import SCALARS, SETTINGS_KEY, pymarl_run
from sd_cql.runs.summary import DataSummary, Summary, task_set_title
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import DamagedError, NewerFormatError, read_json
from sd_cql.utils.text import natural_order, plain

_STATES = {"RUNNING": "running or killed", "INTERRUPTED": "interrupted", "FAILED": "failed"}


class Origin(BaseModel, frozen=True):
    """What origin.json says of the checkpoint that a run started from."""

    step: int
    seed: int
    settings: dict[str, Any]
    data: dict[str, DataSummary]
    inputs: Inputs = Inputs()
    engine: str | None = None
    simulator_version: int | None = None
    stages: dict[str, dict[str, Any]] = Field(default_factory=dict)  # as in summary.json
    origin: "Origin | None" = None  # the checkpoint that its own run started from

    @model_validator(mode="before")
    @classmethod
    def _from_checkpoint(cls, stored: Any) -> Any:
        settings = stored["settings"]
        return {
            **stored.get("lineage", {}),
            **{"step": stored["step"], "seed": settings["seed"]},
            "settings": upgraded_settings(settings),
            "data": with_pools(stored["data"], settings),
        }


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run, with its figures for one metric. Rates are in percent."""

    folder: Path  # or FILE:LINE, for a saved row
    algorithm: str
    task_set: str
    seed: int  # that the policy was trained with
    step: int
    engine: str
    simulator_version: int | None
    evaluation_only: bool
    stopped_early: bool
    has_wins: bool
    data: dict[str, DataSummary]
    inputs: Inputs
    finished_at: str  # ISO time, or empty
    settings: dict[str, Any]
    origin: Origin | None  # None if it started from no checkpoint, or from an unknown one
    roles: dict[str, str]  # by test task: source or unseen
    scores: dict[str, float]  # by task
    timeout_rates: dict[str, float]  # of the tasks whose summary has one
    caveats: dict[str, str]  # by task: why its score may mislead
    curve: dict[int, dict[str, float]]  # step -> task -> score
    summary: dict[str, Any]  # summary.json, in today's format
    origin_file: Any  # the content of origin.json
    metrics: dict[int, dict[str, float]] = field(default_factory=dict)  # as logged, by step
    metric: Metric = WIN_RATE
    cpu_seconds: float | None = None  # of training and tests, if known

    @property
    def failed_check(self) -> str | None:
        """What its policy's training left out because a stage reported `passed=False`, if any."""
        stages = self.origin.stages if self.origin and self.evaluation_only else None
        stages = stages or self.summary["stages"]
        skipped = " and ".join(name for name, each in stages.items() if each.get("skipped"))
        if skipped and any(each.get("passed") is False for each in stages.values()):
            return plain(f"failed a check and skipped {skipped}")
        return None


class LeftOutError(Exception):
    """Holds the kind of trouble, and its particulars."""


def left_out(place: Path, error: Exception) -> str:
    """The note on a run that cannot be read."""
    kind, cause = (
        error.args if isinstance(error, LeftOutError) else ("Damaged", "not a row of a run")
    )
    if isinstance(error, NewerFormatError):
        kind, cause = "From a newer release", "upgrade sd-cql"
    return plain(f"{kind}, left out: {place} ({getattr(error, 'cause', cause)})")


def read_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The finished runs in or under `paths`, and a note on each of the others."""
    runs: list[Run] = []
    notes: list[str] = []
    seen: set[tuple[int, int]] = set()
    for path in paths:
        if path.name in (SUMMARY, CONFIG, STATUS, INFO, METRICS) and path.is_file():
            path = path.parent
        if not path.is_dir():
            raise InputError(f"{path} is not a folder; give run directories or a .jsonl of rows")
        for folder in _run_folders(path, seen, notes):
            try:
                runs.append(_read_run(folder, notes))
            except (LeftOutError, DamagedError, NewerFormatError) as error:
                notes.append(left_out(folder, error))
    return runs, [plain(note) for note in notes]


def run_of(
    folder: Path, content: dict[str, Any], settings: dict[str, Any], origin: Any, finished_at: Any
) -> Run:
    """A run without its curve, from the content of its files."""
    content = Summary.FORMAT.upgraded(content, Path(SUMMARY), settings)
    summary = Summary.parse(content, Path(SUMMARY))
    if not summary.tasks and summary.engine == "none" and not summary.validation:
        raise LeftOutError("Not tested", "evaluate it, or train with a validation_share")
    if not summary.tasks and summary.engine != "none":
        raise LeftOutError("Damaged", f"{SUMMARY} has no valid 'tasks'")
    if SETTINGS_KEY not in settings:
        settings = upgraded_settings(settings)
    start = None
    with suppress(ValidationError, LookupError, TypeError, AttributeError):
        start = Origin.model_validate(origin) if starts_from(settings) else None
    fields = {key: value for key, value in summary if key not in ("tasks", "validation", "stages")}
    fields["task_set"] = task_set_title(summary.task_set, settings)
    if start and summary.evaluation_only:
        fields["seed"] = start.seed
    tasks, earlier = summary.tasks.items(), start.settings["train_tasks"] if start else None
    earlier = earlier if isinstance(earlier, list) else []
    return Run(
        folder,
        **fields,
        finished_at=str(finished_at),
        stopped_early=summary.stopped_early,
        settings=settings,
        origin=start,
        roles={name: "source" if name in earlier else task.role for name, task in tasks},
        scores={name: 100.0 * task.win_rate for name, task in tasks},
        timeout_rates={n: 100.0 * t.timeout_rate for n, t in tasks if t.timeout_rate is not None},
        caveats=_caveats(summary, settings),
        curve={},
        summary=content,
        origin_file=origin if start else None,
    )


def _caveats(summary: Summary, settings: dict[str, Any]) -> dict[str, str]:
    """What the suite knows today, which marks earlier runs too, or else what the run stored."""
    caveats = {name: task.caveat for name, task in summary.tasks.items()}
    with suppress(InputError):  # its plug-in is not installed, or it is PyMARL's
        name = suite_name(settings)
        suite, engine = REGISTRY[name](name), (summary.engine, summary.simulator_version)
        caveats = {task: suite.score_caveat(task, *engine) or caveats[task] for task in caveats}
    return {task: caveat for task, caveat in caveats.items() if caveat}


def starts_from(settings: dict[str, Any]) -> object:
    """The path of the run whose weights this one started from, if any."""
    return settings.get("checkpoint_path") or settings.get("init_from")


def _run_folders(folder: Path, seen: set[tuple[int, int]], notes: list[str]) -> Iterator[Path]:
    """Follows links, and visits no folder twice."""
    try:
        status = folder.stat()
        if (status.st_dev, status.st_ino) in seen:
            return
        seen.add((status.st_dev, status.st_ino))
        with os.scandir(folder) as entries:
            is_folder = {each.name: os.path.isdir(each) for each in entries}  # noqa: PTH112
    except OSError as error:
        notes.append(f"Unreadable, left out: {folder} ({error.strerror})")
        return
    numbered = folder.parent.name == "sacred" and folder.name.isdigit()
    names = is_folder.keys()
    has_results = names & {SUMMARY, STATUS, METRICS} or (
        CONFIG in names and names & {INFO, SCALARS}
    )
    if numbered or (has_results and "sacred" not in names):
        yield folder
        return
    for name in sorted(is_folder, key=natural_order):
        if is_folder[name] and not name.startswith("."):
            yield from _run_folders(folder / name, seen, notes)


def _read_run(folder: Path, notes: list[str]) -> Run:
    if not os.path.lexists(folder / SUMMARY):
        return _read_pymarl(folder)
    summary = read_json(folder / SUMMARY)
    settings = read_settings(folder) or read_json(folder / CONFIG)
    if any((folder / name).exists() for name in (START, LOCK)):  # else only results were copied
        notes += [f"Missing or damaged: {folder / name}" for name in damaged_files(folder)]
    finished_at = optional_json(folder / STATUS).get("stop_time", "")
    run = run_of(folder, summary, settings, optional_json(folder / ORIGIN), finished_at)
    if isinstance(seconds := optional_json(folder / INFO).get("cpu_seconds"), int | float):
        run = replace(run, cpu_seconds=seconds)
    try:
        return _with_curve(run, read_metrics(folder), notes)
    except OSError:
        return _with_curve(run, [], notes)


def _read_pymarl(folder: Path) -> Run:
    if not (theirs := pymarl_run(folder)):
        raise _unfinished(folder)
    if theirs.shortfall:
        name = "{algorithm} on {task_set}, seed {seed}".format_map(theirs.summary)
        raise LeftOutError("Unfinished", f"{name}: {theirs.shortfall}")
    status = optional_json(folder / STATUS)
    finished_at = status.get("stop_time") or status.get("heartbeat") or ""
    run = run_of(folder, theirs.summary, theirs.settings, None, finished_at)
    return _with_curve(run, theirs.lines, [])


def _with_curve(run: Run, lines: Sequence[dict[str, Any]], notes: list[str]) -> Run:
    """Where a step was tested twice, the later test counts."""
    if run.evaluation_only:
        return run
    keys = {plain(task): f"test/{task}/win_rate" for task in run.summary["tasks"]}
    curve, damaged = {}, 0
    metrics: dict[int, dict[str, float]] = {}
    for line in lines:
        if line:
            metrics.setdefault(line["step"], {}).update({k: line[k] for k in line if k != "step"})
        if "test/overall/return_mean" in line:  # an environment may report only its wins
            line = dict.fromkeys(keys.values(), 0) | line
        if keys and all(0 <= line.get(key, -1) <= 1 for key in keys.values()):
            curve[line["step"]] = {task: 100.0 * line[key] for task, key in keys.items()}
        else:
            damaged += not line or (run.has_wins and has_test(line))
    if keys and not any(map(is_evaluation, lines)):
        notes.append(f"No curve: {run.folder} ({METRICS} holds no readable test)")
    elif damaged:
        notes.append(f"Gap in a curve: {run.folder} ({METRICS} has damaged lines: {damaged})")
    return replace(run, curve=curve, metrics=metrics)


def _unfinished(folder: Path) -> LeftOutError:
    status = str(optional_json(folder / STATUS).get("status"))
    if "summary" in optional_json(folder / INFO) and not (folder / START).exists():
        return LeftOutError("A copy by Sacred's -F", "give the run's own directory")
    settings = read_settings(folder)
    if status == "COMPLETED" and settings and "step_unit" not in settings:  # another program's
        return LeftOutError("Not tested", "it logged no test")
    if status == "COMPLETED":
        return LeftOutError("Damaged", f"it completed, but has no {SUMMARY}")
    state = _STATES.get(status, f"no {SUMMARY}")
    with suppress(OSError, IndexError, KeyError, TypeError, ValueError):
        last = [line for line in read_metrics(folder) if line][-1]
        state += f" at step {last['step']:,} of {settings['t_max']:,}"
    if settings.keys() >= {"name", "task_set", "seed"}:
        state = "{name} on {task_set}, seed {seed}: ".format_map(settings) + state
    return LeftOutError("Unfinished", state)
