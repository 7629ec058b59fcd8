"""One run of a sweep, and the run directory that it may have already.

There is no list of a sweep's runs to fall out of date: a directory is a run's if it started with
the same settings, engine, plug-in code, files, data and checkpoint, whichever command started it.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sd_cql.envs.lookup import tasks_of
from sd_cql.experiment.data.find import sources_of
from sd_cql.experiment.sweeps.definition import WORKER_FLAG
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.runs.directory import (
    CHECKPOINT,
    ORIGIN,
    STATUS,
    Start,
    StoredSettings,
    optional_json,
    read_start,
    state_of,
    stopped_early,
)
from sd_cql.runs.finished import starts_from
from sd_cql.runs.identity import run_settings
from sd_cql.runs.inputs import Inputs, digest
from sd_cql.runs.migrations.results import PLANNED_RUN
from sd_cql.runs.settings import stored_config
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import Stored

BUSY_STATUS = 75  # of a worker whose run another process has

_BEST_FIRST = ("finished", "running", "stopped", "failed")
_PROGRAM = Path(__file__).resolve().parents[2] / "main.py"


class PlannedRun(Stored, frozen=True):
    FORMAT = PLANNED_RUN

    label: str
    settings: StoredSettings  # Config.to_dict(), with `engine` decided
    inputs: Inputs = Inputs()
    simulator_version: int | None
    data_folder: str | None
    working_directory: str

    @cached_property
    def key(self) -> str:
        """The same for the same run in any sweep."""
        request = _request(self.settings, self.inputs, self.simulator_version)
        data = self.data_folder, self.settings["offline_data_name"]
        return digest([request, self.inputs.weights, data])

    @cached_property
    def name(self) -> str:
        """Fit for a file."""
        words = (self.settings["name"], Path(self.settings["task_set"]).stem, self.settings["seed"])
        readable = "-".join(re.sub(r"[^\w-]", "_", str(each), flags=re.A)[:40] for each in words)
        return f"{readable}-{self.key[:10]}"

    @property
    def reads_data(self) -> bool:
        return not (self.settings["evaluate"] or self.settings["runner"] == "online")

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
        self._runs = folder.absolute() / "sacred"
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
                    settings = start.settings | {"engine": start.engine}
                    key = _request(settings, start.inputs, start.simulator_version)
                except InputError as error:
                    if (folder / STATUS).exists():
                        self.unreadable[folder] = str(error)
                    continue
                self._by_key[key].append((folder, start))
                self._seen.add(folder.name)
        return [self._progress(run) for run in runs]

    def _progress(self, run: PlannedRun) -> Progress:
        alike = self._by_key[_request(run.settings, run.inputs, run.simulator_version)]
        with chdir(run.working_directory):
            found = [
                Progress(state_of(folder), folder)
                for folder, start in alike
                if folder.is_dir()
                and not stopped_early(folder)
                and _same_checkpoint(run, folder, start)
                and self._same_data(run, start)
            ]
        return min(found, key=lambda each: _BEST_FIRST.index(each.state), default=Progress("new"))

    def _same_data(self, run: PlannedRun, start: Start) -> bool:
        """Whether the directory's run read the episodes that `run` would get."""
        if not run.reads_data:
            return True
        settings, config = run.settings, stored_config(run.settings)
        keys = [key for key in settings if key.startswith(("offline_data_", "train_tasks"))]
        keys += ["seed"] * settings["offline_data_shuffle"]
        tasks = tasks_of(config, "train_tasks"), config.suite.settings, run.inputs.code
        request = repr([run.data_folder, tasks, *(settings[key] for key in keys)])
        if request not in self._fingerprints:
            sources = sources_of(config, lambda line: None)
            self._fingerprints[request] = {each.task.name: each.fingerprint for each in sources}
        stored = {task: each.get("fingerprint") for task, each in start.data.items()}
        return stored == self._fingerprints[request]


def _same_checkpoint(run: PlannedRun, folder: Path, start: Start) -> bool:
    """By the weights; or by checkpoint.json, where the directory has no hash of them."""
    if start.inputs.weights or not (path := starts_from(run.settings)):
        return start.inputs.weights == run.inputs.weights
    task = run.settings["train_tasks"][0]
    now = find_checkpoint(Path(str(path)), run.settings["load_step"], task=task)
    return optional_json(now.folder / CHECKPOINT) == optional_json(folder / ORIGIN)


def _request(settings: Mapping[str, Any], inputs: Inputs, simulator_version: int | None) -> str:
    """All that identifies a run, but for its data and its checkpoint."""
    starts = [bool(settings.get(key)) for key in ("checkpoint_path", "init_from")]
    return digest([run_settings(settings, inputs), starts, simulator_version])
