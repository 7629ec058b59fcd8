"""The files of a run directory, how its run started, and how far it got. Imports no torch."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from sd_cql.runs.inputs import Inputs
from sd_cql.runs.migrations import results as formats
from sd_cql.runs.migrations.settings import upgraded_settings
from sd_cql.runs.summary import Summary
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import write_json
from sd_cql.utils.locks import is_locked
from sd_cql.utils.stored import DamagedError, Stored, read_json

START, ORIGIN, SUMMARY, LOCK = "start.json", "origin.json", "summary.json", ".lock"
METRICS, EPISODES, EVENTS = "metrics.jsonl", "episodes.csv", "tb_logs"
CONFIG, STATUS, INFO = "config.json", "run.json", "info.json"  # Sacred's
MODELS, CHECKPOINT = "models", "checkpoint.json"
REPLAY = "replay"  # replay/<step>/ holds the replay buffer at the medium policy's step

State = Literal["finished", "running", "stopped", "failed"]
StoredSettings = Annotated[dict[str, Any], AfterValidator(upgraded_settings)]


class Start(Stored, frozen=True):
    """start.json: all that resuming a run needs, but for its checkpoints."""

    FORMAT = formats.START

    settings: StoredSettings
    working_directory: str
    checkpoint: str | None  # the one that checkpoint_path or init_from, and load_step, named then
    engine: str
    simulator_version: int | None
    data_folder: str | None  # None if the data was generated, or none was read
    data: dict[str, Any]  # as in summary.json
    device: str
    threads: int
    inputs: Inputs = Inputs()


def write_start(folder: Path, start: Start, origin: dict[str, Any] | None) -> None:
    start.write(folder / START)
    if origin:  # so that a report knows how that policy was trained
        write_json(folder / ORIGIN, origin)


def read_start(folder: Path) -> Start:
    """A finished run's is made up from its other files, if need be."""
    fix = f"copy it again, or go on in a new run with checkpoint_path={folder}"
    try:
        return Start.read(folder / START, fix)
    except DamagedError:
        if not has_summary(folder) or not (settings := read_settings(folder)):
            raise
    unknown: dict[str, Any] = {
        "working_directory": "",
        "checkpoint": None,
        "device": "",
        "threads": 0,
    }
    unknown["format"] = Start.FORMAT.version
    place = {"settings": settings, "data_folder": settings.get("offline_data_folder")}
    return Start.parse(read_json(folder / SUMMARY) | unknown | place, folder / START, fix)


def lineage(folder: Path) -> dict[str, Any]:
    """What a checkpoint keeps of its run's start, besides the settings and the data."""
    start = optional_json(folder / START)
    kept = {key: start[key] for key in ("inputs", "engine", "simulator_version") if key in start}
    return kept | {"origin": optional_json(folder / ORIGIN) or None}


def read_settings(folder: Path) -> dict[str, Any]:
    """From config.json, or else start.json. Empty if both are damaged."""
    for settings in (optional_json(folder / CONFIG), optional_json(folder / START).get("settings")):
        if isinstance(settings, dict) and "name" in settings:
            return settings
    return {}


def has_summary(folder: Path) -> bool:
    try:
        return bool(Summary.read(folder / SUMMARY))
    except InputError as error:
        return not isinstance(error, DamagedError)


def stopped_early(folder: Path) -> bool:
    """Whether the user's callback ended the run, which therefore has a summary short of t_max."""
    with suppress(InputError):
        return Summary.read(folder / SUMMARY).stopped_early
    return False


def damaged_files(folder: Path) -> list[str]:
    """Which of a finished run's records are missing or unreadable."""
    start = optional_json(folder / START)
    names = [START, CONFIG, STATUS, *[ORIGIN] * bool(start.get("checkpoint"))]
    return [name for name in names if not optional_json(folder / name)]


def optional_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        return read_json(path)
    except DamagedError:
        return {}


def state_of(folder: Path) -> State:
    """Sacred's status, corrected: a killed run says RUNNING for ever, but holds no lock."""
    running = is_locked(folder / LOCK)  # asked first, as the run may finish meanwhile
    status = optional_json(folder / STATUS).get("status")
    if (status == "COMPLETED" or not running) and has_summary(folder):
        return "finished"
    return "running" if running else "failed" if status == "FAILED" else "stopped"


def enclosing_run(path: Path) -> Path:
    """The run directory that `path` is, or that holds it as a file or a checkpoint."""
    for folder in (path.resolve(), *path.resolve().parents[:3]) if path.exists() else ():
        if any((folder / name).is_file() for name in (START, STATUS, SUMMARY)):
            return folder
    raise InputError(f"{path} is not a run directory; give one such as results/sacred/1")


def earlier_attempts(folder: Path) -> list[dict[str, Any]]:
    """When, where and with what a resumed run ran before, from the run.json about to go."""
    with suppress(KeyError, TypeError):
        entry = optional_json(folder / STATUS)
        last = {key: entry.get(key) for key in ("start_time", "stop_time", "status")}
        last |= {key: entry["meta"][key] for key in ("commit", "device", "threads")}
        return [*entry["meta"]["earlier_attempts"], {**last, "host": entry["host"]["hostname"]}]
    return []


def remove_drafts(folder: Path) -> None:
    """Free the space of files that a kill left half written."""
    for draft in (*folder.glob(".*.draft"), *folder.glob(f"{MODELS}/.*.draft")):
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()


def kept_replay(folder: Path) -> Path | None:
    """The dataset that `medium_winrate` made a run write, if any. It is named for its step."""
    return min((folder / REPLAY).glob("[0-9]*"), default=None)
