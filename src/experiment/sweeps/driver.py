"""Taking a sweep's runs from where they stand to their end, and saying how each went."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sd_cql.experiment.sweeps import slurm
from sd_cql.experiment.sweeps.local import run_locally
from sd_cql.experiment.sweeps.runs import BUSY_STATUS, PlannedRun, Progress, RunIndex
from sd_cql.utils.errors import RunError
from sd_cql.utils.locks import is_locked
from sd_cql.utils.signals import signals_raise

_TO_DO = ("new", "stopped", "failed")


class Driver:
    def __init__(self, runs: Sequence[PlannedRun], say: Callable[[str], None]) -> None:
        self._runs, self._say = runs, say
        self._results = RunIndex(runs[0].results)
        self._progress = self._survey()
        self._to_do = [run for run in runs if self._progress[run.name].state in _TO_DO]
        self._ended, self._expected = 0, len(self._to_do)

    def list_runs(self) -> None:
        for run in self._runs:
            progress = self._progress[run.name]
            self._say(f"{progress.state:<8}  {run.label}{_where(progress.folder)}")

    def describe(self) -> None:
        for cause in self._results.unreadable.values():
            self._say(f"Warning: a run is passed over: {cause}")
        engines = " and ".join(sorted({run.settings["engine"] for run in self._runs}))
        lacking = sum(run.reads_data and not run.data_folder for run in self._runs)
        default = f"; {lacking:,} with no dataset, so on generated data or a suite's recordings"
        self._say(
            f"Runs in {_short(self._runs[0].results)} (engine={engines}): {self._tally()}"
            + (default if lacking else "")
        )

    def run_locally(self, jobs: int) -> None:
        try:
            run_locally(
                self._to_do, jobs, lambda run: self._say(f"Started {run.label}"), self._say_ended
            )
        except KeyboardInterrupt:
            self._say("Stopped. The same command goes on from here.")
            raise
        self._conclude()

    def run_on_slurm(self, options: Mapping[str, Any], jobs: int | None, wait: bool) -> None:
        if self._to_do:
            arrays = slurm.submit(self._to_do, options, jobs)
            self._say(f"Queued {len(self._to_do):,} as Slurm job {', '.join(arrays)}")
        if not wait:
            return
        awaited = [run for run in self._runs if self._progress[run.name].state == "queued"]
        awaited += self._to_do
        self._expected = len(awaited)
        try:
            with signals_raise():
                slurm.wait(awaited, self._say_ended)
        except KeyboardInterrupt:
            self._say("The jobs go on, and the same command waits for them. scancel ends them.")
            raise
        self._conclude()

    def _survey(self) -> dict[str, Progress]:
        in_slurm = slurm.queued(self._runs)  # asked first, as a job may finish meanwhile
        survey = {}
        for run, found in zip(self._runs, self._results.progress(self._runs), strict=True):
            state = found.state
            if state != "finished" and run.name in in_slurm:
                state = "queued"
            elif state in _TO_DO and is_locked(run.file("lock")):  # its worker is starting up
                state = "running"
            survey[run.name] = Progress(state, found.folder)
        return survey

    def _say_ended(self, run: PlannedRun, status: int | None = None) -> None:
        (progress,) = self._results.progress([run])
        self._ended += 1
        count = f"[{self._ended}/{self._expected}]"
        if progress.state == "finished":
            self._say(f"{count} Finished {run.label}{_where(progress.folder)}")
        elif progress.state == "running" or status == BUSY_STATUS:
            self._say(f"{count} Another process has {run.label}")
        else:
            cause = f"killed by signal {-status}" if status and status < 0 else run.last_words()
            self._say(f"{count} FAILED {run.label}: {cause} (log: {_short(run.file('log'))})")

    def _tally(self) -> str:
        states = Counter(each.state for each in self._progress.values())
        return ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))

    def _conclude(self) -> None:
        self._progress = self._survey()
        if any(each.state != "finished" for each in self._progress.values()):
            raise RunError(
                f"not every run has finished ({self._tally()}); "
                "the same command goes on with them, and --dry-run lists them"
            )
        results = shlex.quote(_short(self._runs[0].results))
        self._say(f"All finished. For tables and curves: sd-cql report {results}")


def _where(folder: Path | None) -> str:
    return f" in {_short(folder)}" if folder else ""


def _short(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
