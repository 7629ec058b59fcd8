"""One run of a sweep, and the run directory that it may have already.

There is no list of a sweep's runs to fall out of date: a directory is a run's if it started with
the same settings, engine, data and checkpoint, whichever command started it.
"""

import hashlib
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sd_cql.experiment.data.find import sources_of
from sd_cql.experiment.sweeps.definition import WORKER_FLAG
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.runs.directory import (
    CHECKPOINT,
    ORIGIN,
    STATUS,
    Start,
    optional_json,
    read_start,
    state_of,
)
from sd_cql.runs.identity import run_settings
from sd_cql.runs.settings import stored_config
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import Stored

BUSY_STATUS = 75  # of a worker whose run another process has

_BEST_FIRST = ("finished", "running", "stopped", "failed")
_STARTING_PATHS = ("checkpoint_path", "init_from")
_SPELLINGS = ("load_step", "offline_data_name", "offline_data_quality")
_PROGRAM = Path(__file__).resolve().parents[2] / "main.py"


class PlannedRun(Stored, frozen=True):
    label: str
    settings: dict[str, Any]  # Config.to_dict(), with `engine` decided
    simulator_version: int | None
    data_folder: str | None
    working_directory: str

    @cached_property
    def name(self) -> str:
        """Fit for a file, and the same for the same run in any sweep."""
        words = (self.settings["name"], Path(self.settings["task_set"]).stem, self.settings["seed"])
        readable = "-".join(re.sub(r"[^\w-]", "_", str(each), flags=re.A)[:40] for each in words)
        key = json.dumps([run_settings(self.settings), self.simulator_version], sort_keys=True)
        key += str(self.data_folder)
        return f"{readable}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:10]}"

    @property
    def results(self) -> Path:
        return Path(self.working_directory, self.settings["local_results_path"])

    def file(self, suffix: str) -> Path:
        """The sweep's own files for this run: its job file, log, lock and Slurm job."""
        return self.results / "sweeps" / f"{self.name}.{suffix}"

    def command(self) -> list[str]:
        """Write the job file, and return a command that starts, resumes or skips its run."""
        self.write(self.file("json"))
        return [sys.executable, str(_PROGRAM), "sweep", f"{WORKER_FLAG}={self.file('json')}"]

    def last_words(self) -> str:
        """The last line of the log, which is the error if the run failed."""
        with suppress(OSError, IndexError):
            return self.file("log").read_text("utf-8", "replace").strip().splitlines()[-1]
        return "no output"


@dataclass(frozen=True)
class Progress:
    state: str  # new, or a run directory's state
    folder: Path | None = None


class RunIndex:
    """The run directories of one results folder. Each start.json is read once."""

    def __init__(self, folder: Path) -> None:
        self._runs = folder / "sacred"
        self._seen: set[str] = set()
        self._fingerprints: dict[str, dict[str, str]] = {}
        self.unreadable: dict[Path, str] = {}  # each with the reason
        self._by_key: dict[str, list[tuple[Path, Start]]] = defaultdict(list)

    def progress(self, runs: Sequence[PlannedRun]) -> list[Progress]:
        """How far each run is now."""
        for folder in sorted(self._runs.iterdir()) if self._runs.is_dir() else ():
            if folder.name not in self._seen:
                try:
                    start = read_start(folder)
                    key = _key(start.settings | {"engine": start.engine}, start.simulator_version)
                except InputError as error:
                    if (folder / STATUS).exists():
                        self.unreadable[folder] = str(error)
                    continue
                self._by_key[key].append((folder, start))
                self._seen.add(folder.name)
        return [self._progress(run) for run in runs]

    def _progress(self, run: PlannedRun) -> Progress:
        found = [
            Progress(state_of(folder), folder)
            for folder, start in self._by_key[_key(run.settings, run.simulator_version)]
            if folder.is_dir() and self._same_inputs(run, folder, start)
        ]
        return min(found, key=lambda each: _BEST_FIRST.index(each.state), default=Progress("new"))

    def _same_inputs(self, run: PlannedRun, folder: Path, start: Start) -> bool:
        """Whether the directory's run began with the checkpoint and data that `run` would get."""
        path = run.settings.get("checkpoint_path") or run.settings.get("init_from")
        if path:
            with chdir(run.working_directory):
                now = find_checkpoint(Path(path), run.settings["load_step"])
                if optional_json(now.folder / CHECKPOINT) != optional_json(folder / ORIGIN):
                    return False
        if run.settings.get("evaluate") or not (run.data_folder or start.data_folder):
            return True
        stored = {task: each.get("fingerprint") for task, each in start.data.items()}
        return stored == self._data_fingerprints(run)

    def _data_fingerprints(self, run: PlannedRun) -> dict[str, str]:
        settings = run.settings
        keys = [key for key in settings if key.startswith(("offline_data_", "train_tasks"))]
        keys += ["seed"] * settings["offline_data_shuffle"]
        request = repr([run.data_folder, *(settings[key] for key in keys)])
        if request not in self._fingerprints:
            with chdir(run.working_directory):
                sources = sources_of(stored_config(settings), lambda line: None)
            self._fingerprints[request] = {each.task.name: each.fingerprint for each in sources}
        return self._fingerprints[request]


def _key(settings: Mapping[str, Any], simulator_version: int | None) -> str:
    """Without the spelling of what `_same_inputs` compares."""
    key = {k: v for k, v in run_settings(settings).items() if k not in _SPELLINGS}
    key |= {name: bool(key[name]) for name in _STARTING_PATHS}
    key["task_set"] = os.path.normpath(key["task_set"])
    return json.dumps([key, simulator_version], sort_keys=True)
