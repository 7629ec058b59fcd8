"""Planned runs whose workers are a few lines of Python."""

import sys
from pathlib import Path

from sd_cql.experiment.sweeps.runs import PlannedRun

# Leaves on SIGTERM as a real worker does.
SAVES_ON_SIGTERM = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (print("saved"), sys.exit(143)))
print("ready", flush=True)
{then}
time.sleep(60)
"""


class Scripted(PlannedRun):
    """Runs its label."""

    def command(self):
        self.file("log").parent.mkdir(parents=True, exist_ok=True)
        return [sys.executable, "-S", "-c", self.label]


def scripted(folder: Path, *programs: str):
    settings = {"name": "a", "task_set": "b", "local_results_path": "results"}
    place = {"simulator_version": 1, "data_folder": None, "working_directory": str(folder)}
    return [
        Scripted(label=program, settings=settings | {"seed": seed}, **place)
        for seed, program in enumerate(programs)
    ]
