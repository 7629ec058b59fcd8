"""One run of a sweep, and the run directory that it may have already.

There is no list of a sweep's runs to fall out of date: a directory is a run's if it started with
the same settings, engine and place of data, whichever command started it.
"""

import hashlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sd_cql.runs.directory import START, Start, read_start, state_of
from sd_cql.runs.identity import run_settings
from sd_cql.utils.errors import InputError
from sd_cql.utils.formats import Stored

WORKER_FLAG = "--run-ticket"
BUSY_STATUS = 75  # of a worker whose run another process has

_BEST_FIRST = ("finished", "running", "stopped", "failed")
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
        key = _key(self.settings, self.simulator_version) + str(self.data_folder)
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
        self._by_key: dict[str, list[tuple[Path, Start]]] = defaultdict(list)

    def progress(self, runs: Sequence[PlannedRun]) -> list[Progress]:
        """How far each run is now."""
        for folder in sorted(self._runs.iterdir()) if self._runs.is_dir() else ():
            if folder.name not in self._seen:
                with suppress(InputError):  # no run, or one that cannot be resumed
                    start = read_start(folder)
                    key = _key(start.settings | {"engine": start.engine}, start.simulator_version)
                    self._by_key[key].append((folder, start))
                    self._seen.add(folder.name)
        return [self._progress(run) for run in runs]

    def _progress(self, run: PlannedRun) -> Progress:
        found = [
            Progress(state_of(folder), folder)
            for folder, start in self._by_key[_key(run.settings, run.simulator_version)]
            if _same_data(run, start) and (folder / START).exists()
        ]
        return min(found, key=lambda each: _BEST_FIRST.index(each.state), default=Progress("new"))


def _key(settings: Mapping[str, Any], simulator_version: int | None) -> str:
    return json.dumps([run_settings(settings), simulator_version], sort_keys=True)


def _same_data(run: PlannedRun, start: Start) -> bool:
    """The same folder; or the same spelling of it, as when the whole project has moved."""
    if run.data_folder is None or start.data_folder is None:
        return run.data_folder == start.data_folder
    spelt_alike = run.settings["offline_data_folder"] == start.settings.get("offline_data_folder")
    return run.data_folder == start.data_folder or spelt_alike
