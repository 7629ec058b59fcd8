"""Finding run directories and reading their results. A bad one becomes a note, never an error."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from sd_cql.components.errors import InputError
from sd_cql.reports.labels import plain

NEWEST_FORMAT = 1  # of summary.json
SUMMARY, CONFIG, STATUS, METRICS = "summary.json", "config.json", "run.json", "metrics.jsonl"
ORIGIN = "origin.json"  # the card of the checkpoint that a run started from

Value = TypeVar("Value")
UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)
_STATES = {"RUNNING": "running or killed", "INTERRUPTED": "interrupted", "FAILED": "failed"}


@dataclass(frozen=True)
class Data:
    """What a run read for one source task."""

    quality: str
    origin: str
    episodes: int
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run. Rates are in percent."""

    folder: Path  # or FILE:LINE, for a saved row
    algorithm: str
    task_set: str
    seed: int  # that the policy was trained with
    step: int
    engine: str
    simulator_version: int | None
    evaluation_only: bool
    finished_at: str  # ISO time, or empty
    settings: dict[str, Any]
    checkpoint: dict[str, Any] | None  # the card of the one it started from, if that is known
    data: dict[str, Data]
    roles: dict[str, str]  # by test task: source or unseen
    win_rates: dict[str, float]
    timeout_rates: dict[str, float]  # of the tasks whose summary has one
    curve: dict[int, dict[str, float]]  # step -> task -> win rate
    summary: dict[str, Any]  # as read


class LeftOutError(Exception):
    """Holds the kind of trouble, and its particulars."""

    def note(self, place: Path) -> str:
        return f"{self.args[0]}, left out: {place} ({self.args[1]})"


def read_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The finished runs in or under `paths`, and a note on each of the others."""
    runs: list[Run] = []
    notes: list[str] = []
    seen: set[tuple[int, int]] = set()
    for path in paths:
        if path.name in (SUMMARY, CONFIG, STATUS, METRICS) and path.is_file():
            path = path.parent
        if not path.is_dir():
            raise InputError(f"{path} is not a folder; give run directories or a .jsonl of rows")
        for folder in _run_folders(path, seen, notes):
            try:
                runs.append(_read_run(folder, notes))
            except LeftOutError as error:
                notes.append(error.note(folder))
    return runs, [plain(note) for note in notes]


def run_of(record: dict[str, Any], folder: Path) -> Run:
    """A run without its curve, from the content of its files."""
    try:
        summary, settings = _field(record, "summary", dict), _field(record, "config", dict)
        if _field(summary, "format", int) > NEWEST_FORMAT:
            raise LeftOutError("From a newer release", "upgrade sd-cql")
        tasks = _field(summary, "tasks", dict)
        if not tasks and summary.get("engine") == "none":
            raise LeftOutError("Not tested", "evaluate it in a registered environment")
        roles = {plain(name): _field(task, "role", str) for name, task in tasks.items()}
        if not roles or set(roles.values()) - {"source", "unseen"}:
            raise KeyError("tasks")
        evaluation_only, seed = bool(summary.get("evaluation_only")), _field(summary, "seed", int)
        checkpoint = _origin(record.get("origin")) if settings.get("checkpoint_path") else None
        if checkpoint and evaluation_only:
            seed = checkpoint["settings"]["seed"]
        simulated = summary.get("simulator_version") is not None
        return Run(
            folder=folder,
            algorithm=plain(_field(summary, "algorithm", str)),
            task_set=plain(_field(summary, "task_set", str)),
            seed=seed,
            step=_field(summary, "step", int),
            engine=plain(_field(summary, "engine", str)),
            simulator_version=_field(summary, "simulator_version", int) if simulated else None,
            evaluation_only=evaluation_only,
            finished_at=str(record.get("finished_at", "")),
            settings=settings,
            checkpoint=checkpoint,
            data={plain(name): _data(each) for name, each in _field(summary, "data", dict).items()},
            roles=roles,
            win_rates={plain(name): _percent(task, "win_rate") for name, task in tasks.items()},
            timeout_rates={
                plain(name): _percent(task, "timeout_rate")
                for name, task in tasks.items()
                if task.get("timeout_rate") is not None
            },
            curve={},
            summary=summary,
        )
    except KeyError as error:
        raise LeftOutError("Damaged", f"{SUMMARY} has no valid {error}") from None


def natural_order(text: str) -> list[str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", text)]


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
    if numbered or ("sacred" not in is_folder and is_folder.keys() & {SUMMARY, STATUS, METRICS}):
        yield folder
        return
    for name in sorted(is_folder, key=natural_order):
        if is_folder[name] and not name.startswith("."):
            yield from _run_folders(folder / name, seen, notes)


def _read_run(folder: Path, notes: list[str]) -> Run:
    if not os.path.lexists(folder / SUMMARY):
        raise _unfinished(folder)
    settings, summary = _read_json(folder / CONFIG), _read_json(folder / SUMMARY)
    record = {
        "summary": summary,
        "config": settings,
        "origin": _optional_json(folder / ORIGIN),
        "finished_at": _optional_json(folder / STATUS).get("stop_time", ""),
    }
    run = run_of(record, folder)
    if run.evaluation_only:
        return run
    return replace(run, curve=_curve(folder, list(summary["tasks"]), notes))


def _origin(card: object) -> dict[str, Any] | None:
    if not isinstance(card, dict):
        return None
    try:
        _field(card.get("settings"), "seed", int)
    except KeyError:
        return None
    return card


def _data(fields: object) -> Data:
    return Data(
        plain(_field(fields, "quality", str)),
        plain(_field(fields, "origin", str)),
        _field(fields, "episodes", int),
        plain(_field(fields, "fingerprint", str)),
    )


def _curve(folder: Path, tasks: list[str], notes: list[str]) -> dict[int, dict[str, float]]:
    """Where a step was tested twice, as after a resume, the later test counts."""
    keys = {plain(task): f"test/{task}/win_rate" for task in tasks}
    curve = {}
    try:
        lines = (folder / METRICS).read_bytes().splitlines()
    except OSError as error:
        notes.append(f"No curve: {folder} ({METRICS}: {error.strerror})")
        return {}
    damaged = 0
    for line in lines:
        if b'"test/' in line:
            try:
                entry = json.loads(line)
                rates = {task: _percent(entry, key) for task, key in keys.items()}
                curve[_field(entry, "step", int)] = rates
            except UNREADABLE:
                damaged += 1
    if not curve:
        notes.append(f"No curve: {folder} ({METRICS} holds no readable test)")
    elif damaged:
        notes.append(f"Gap in a curve: {folder} ({METRICS} has damaged lines: {damaged})")
    return curve


def _unfinished(folder: Path) -> LeftOutError:
    status = str(_optional_json(folder / STATUS).get("status"))
    if status == "COMPLETED":
        return LeftOutError("Damaged", f"it completed, but has no {SUMMARY}")
    state = _STATES.get(status, f"no {SUMMARY}")
    settings = _optional_json(folder / CONFIG)
    try:
        steps = re.findall(rb'"step": (-?[0-9]+),', (folder / METRICS).read_bytes())
        state += f" at step {int(steps[-1]):,} of {settings['t_max']:,}"
    except (*UNREADABLE, IndexError):
        pass
    if settings.keys() >= {"name", "task_set", "seed"}:
        state = "{name} on {task_set}, seed {seed}: ".format_map(settings) + state
    return LeftOutError("Unfinished", state)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise LeftOutError("Damaged", f"{path.name}: {error.strerror}") from None
    except UNREADABLE:
        content = None
    if not isinstance(content, dict):
        raise LeftOutError("Damaged", f"{path.name} is not a JSON object")
    return content


def _optional_json(path: Path) -> dict[str, Any]:
    try:
        return _read_json(path)
    except LeftOutError:
        return {}


def _field(fields: object, key: str, kind: type[Value]) -> Value:
    value = fields.get(key) if isinstance(fields, dict) else None
    if not isinstance(value, kind):
        raise KeyError(key)
    return value


def _percent(fields: dict[str, Any], key: str) -> float:
    share = fields.get(key)
    if not (isinstance(share, int | float) and 0 <= share <= 1):
        raise KeyError(key)
    return 100.0 * share
