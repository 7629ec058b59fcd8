"""Running a sweep as Slurm job arrays, through submitit. It asks squeue, and needs no sacct."""

import io
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

from sd_cql.experiment.sweeps.runs import PlannedRun
from sd_cql.experiment.sweeps.slurm_options import DEFAULTS, WARNING_SECONDS
from sd_cql.utils.errors import InputError, RunError
from sd_cql.utils.files import atomic
from sd_cql.utils.signals import signals_wait

_MOST_TIME_OUTS = 20
_POLL_SECONDS = 15
_LINGER_SECONDS = 120


class Job:
    """What a node runs: a sweep's worker, which saves when told to stop and resumes by itself."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self._command, self._log = list(command), str(log)

    def __call__(self) -> None:
        import submitit

        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        # Slurm warns every process of a job, so the worker inherits an order to ignore it.
        requeue = signal.signal(warning, signal.SIG_IGN)
        cores = {"OMP_NUM_THREADS": os.environ.get("SLURM_CPUS_PER_TASK", "1")}
        with Path(self._log).open("ab") as log:
            worker = subprocess.Popen(self._command, stdout=log, stderr=log, env=cores | os.environ)
        warned = []

        def stop(number: int, frame: object) -> None:
            warned.append(number)
            worker.terminate()

        signal.signal(warning, stop)
        status = worker.wait()
        signal.signal(warning, requeue)
        if status and warned:
            signal.raise_signal(warning)  # submitit requeues the job, and exits
        if status in (128 + signal.SIGTERM, -signal.SIGTERM):
            time.sleep(_LINGER_SECONDS)  # a job that ends by itself may not be requeued
        if status:
            raise RunError(f"the run ended with status {status}; see {self._log}")

    def checkpoint(self) -> Any:
        """What submitit puts back in the queue: the same job."""
        import submitit

        return submitit.helpers.DelayedSubmission(self)


def check_slurm(results: Path) -> None:
    try:
        import submitit  # noqa: F401
    except ImportError:
        raise InputError(
            "--slurm needs submitit; in the project's folder, run: pip install '.[slurm]'"
        ) from None
    for program in ("sbatch", "squeue", "srun"):
        if not shutil.which(program):
            raise InputError(f"--slurm needs {program}; run on a login node, or leave --slurm out")
    if set(str(results)) & set("%\\") or not str(results).isprintable():
        raise InputError(
            f"Slurm cannot write logs under {str(results)!r}; "
            "choose a local_results_path without %, \\ or line breaks"
        )


def queued(runs: Sequence[PlannedRun]) -> dict[str, str]:
    """The job id, by run name, of each run that waits or runs in Slurm now."""
    jobs = {}
    for run in runs:
        with suppress(OSError):
            jobs[run.name] = run.file("job").read_text(errors="replace").strip()
    if not jobs or not shutil.which("squeue"):
        return {}
    answer = subprocess.run(
        ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"],
        env={key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")},
        capture_output=True,
        text=True,
    )
    if answer.returncode:
        raise RunError(f"squeue failed ({answer.stderr.strip()}); try again when Slurm answers")
    alive = set(answer.stdout.split())
    return {name: job for name, job in jobs.items() if job in alive}


def submit(runs: Sequence[PlannedRun], options: Mapping[str, Any], jobs: int | None) -> list[str]:
    """Queue the runs, at most `jobs` of an array at a time. Returns the ids of the arrays."""
    import submitit

    options = {**DEFAULTS, **options}
    size = options.pop("array-size")
    executor = submitit.SlurmExecutor(runs[0].results / "sweeps" / "slurm", _MOST_TIME_OUTS)
    executor.update_parameters(
        job_name="sd-cql",
        time=options.pop("time"),
        signal_delay_s=WARNING_SECONDS,
        array_parallelism=jobs or size,
        stderr_to_stdout=True,
        wckey=options.pop("wckey", None),
        # Since Slurm 22.05, srun does not take the job's cores unless told to.
        srun_args=[f"--cpus-per-task={options['cpus-per-task']}"],
        additional_parameters={**options, "ntasks": 1, "requeue": True},
    )
    arrays = []
    for first in range(0, len(runs), size):
        group = runs[first : first + size]
        # A job whose id was not kept would be queued again. submitit prints what it raises.
        with signals_wait(), redirect_stderr(io.StringIO()), _outside_any_job():
            try:
                handles = executor.submit_array([Job(r.command(), r.file("log")) for r in group])
            except submitit.core.utils.FailedJobError as error:
                raise RunError(
                    f"Slurm refused the jobs ({error}); check the --sbatch options"
                ) from None
            for run, handle in zip(group, handles, strict=True):
                with atomic(run.file("job")) as draft:
                    draft.write_text(f"{handle.job_id}\n")
        arrays.append(handles[0].job_id.partition("_")[0])
    return arrays


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Without the variables of an allocation, which new jobs would take for their own."""
    import submitit

    own = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_") or name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
    }
    with submitit.helpers.clean_env():
        os.environ.update(own)
        yield


def wait(runs: Sequence[PlannedRun], ended: Callable[[PlannedRun], None]) -> None:
    """Return once every run's job has left the queue."""
    while runs:
        time.sleep(_POLL_SECONDS)
        with suppress(RunError):  # a busy controller answers next time
            alive = queued(runs)
            for run in runs:
                if run.name not in alive:
                    ended(run)
            runs = [run for run in runs if run.name in alive]
