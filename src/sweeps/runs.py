"""One run of a sweep, and the run directory that it may have already.

There is no list of a sweep's runs to fall out of date: a directory is a run's if it started with
the same settings, engine and place of data, whichever command started it.
"""

import dataclasses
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

from sd_cql.components.errors import InputError
from sd_cql.components.files import write_json
from sd_cql.config.schema import added_settings
from sd_cql.runners.run_directory import START, Start, read_start, state_of

FORMAT = 1
MACHINE_SETTINGS = (
    "local_results_path",
    "use_cuda",
    "threads",
    "game_processes",
    "use_tensorboard",
)
WORKER_FLAG = "--run-ticket"
BUSY_STATUS = 75  # of a worker whose run another process has

_BEST_FIRST = ("finished", "running", "stopped", "failed")
_PROGRAM = Path(__file__).resolve().parents[1] / "main.py"


@dataclass(frozen=True)
class PlannedRun:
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
        """The sweep's own files for this run: its ticket, log, lock and Slurm job."""
        return self.results / "sweeps" / f"{self.name}.{suffix}"

    def command(self) -> list[str]:
        """Write the ticket, and return a command that starts, resumes or skips its run."""
        write_json(self.file("json"), {"format": FORMAT, **dataclasses.asdict(self)})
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


def read_ticket(path: Path) -> PlannedRun:
    with suppress(OSError, ValueError, KeyError, TypeError):
        content = dict(json.loads(path.read_bytes()))
        if content.pop("format") == FORMAT:
            return PlannedRun(**content)
    raise InputError(f"{path} is damaged or from another release; run the sweep again")


class Results:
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
    """Added settings count only away from their defaults, so a run keeps its name in a release."""
    unchanged = (k for k, default in added_settings(settings).items() if settings.get(k) == default)
    ignored = (*MACHINE_SETTINGS, "offline_data_folder", *unchanged)
    deciding = {key: value for key, value in settings.items() if key not in ignored}
    return json.dumps([deciding, simulator_version], sort_keys=True)


def _same_data(run: PlannedRun, start: Start) -> bool:
    """The same folder; or the same spelling of it, as when the whole project has moved."""
    if run.data_folder is None or start.data_folder is None:
        return run.data_folder == start.data_folder
    spelt_alike = run.settings["offline_data_folder"] == start.settings.get("offline_data_folder")
    return run.data_folder == start.data_folder or spelt_alike
