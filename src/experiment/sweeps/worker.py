"""The process of one run of a sweep, on this machine or on a Slurm node."""

import sys
from contextlib import chdir
from pathlib import Path

from sd_cql.experiment.data.find import data_folder
from sd_cql.experiment.launch import run_experiment
from sd_cql.experiment.resume import resume
from sd_cql.experiment.sweeps.runs import BUSY_STATUS, PlannedRun, RunIndex
from sd_cql.runs.identity import changeable_keys
from sd_cql.runs.inputs import inputs_of
from sd_cql.runs.settings import stored_config
from sd_cql.utils.errors import InputError
from sd_cql.utils.locks import BusyError, locked


def work(job_file: Path) -> int:
    """Start, resume or skip the run that the file describes. Returns the exit status."""
    run = PlannedRun.read(job_file, "run the sweep again")
    try:
        with chdir(run.working_directory), locked(run.file("lock"), f"{run.label} is under way"):
            config = stored_config(run.settings)
            if run.data_folder and not data_folder(config):
                raise InputError(f"{run.data_folder} is not on this machine; use a shared disk")
            if changed := inputs_of(config, None).changes_since(run.inputs):
                raise InputError(f"{changed[0]} has changed since the sweep began; run it again")
            (progress,) = RunIndex(run.results).progress([run])
            if progress.folder is None:
                run_experiment(config)
            else:
                changes = {
                    key: run.settings[key] for key in changeable_keys() if key in run.settings
                }
                changes["offline_data_folder"] = run.data_folder
                if not changes["threads"]:  # keep the number that the run started with
                    del changes["threads"]
                resume(progress.folder, changes)
    except BusyError as error:
        print(error, file=sys.stderr)
        return BUSY_STATUS
    return 0
