"""Running a sweep in processes of this machine."""

import itertools
import os
import subprocess
import time
from collections import deque
from collections.abc import Callable, Sequence

from sd_cql.experiment.sweeps.runs import PlannedRun
from sd_cql.utils.signals import signals_raise, signals_wait

_POLL_SECONDS = 0.1


def run_locally(
    runs: Sequence[PlannedRun],
    jobs: int,
    started: Callable[[PlannedRun], None],
    ended: Callable[[PlannedRun, int], None],
) -> None:
    """Run `jobs` at a time. `ended` gets the exit status. A signal stops them all, saved."""
    waiting = deque(runs)
    slots = slot_environments(min(jobs, len(runs)))
    active: dict[int, tuple[PlannedRun, subprocess.Popen[bytes]]] = {}
    with signals_raise():
        try:
            while waiting or active:
                with signals_wait():
                    for slot, (run, process) in list(active.items()):
                        if process.poll() is not None:
                            del active[slot]
                            ended(run, process.returncode)
                    for slot, environment in enumerate(slots):
                        if waiting and slot not in active:
                            run = waiting.popleft()
                            active[slot] = run, _start(run, environment)
                            started(run)
                time.sleep(_POLL_SECONDS)
        finally:
            for _, process in active.values():
                process.terminate()
            for _, process in active.values():
                process.wait()


def slot_environments(count: int) -> list[dict[str, str]]:
    """Variables that share out the GPUs that CUDA_VISIBLE_DEVICES lists."""
    slots = [dict(os.environ) for _ in range(count)]
    if count > 1:
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        for slot, gpu in zip(slots, itertools.cycle(gpus)):
            if len(gpus) > 1:
                slot["CUDA_VISIBLE_DEVICES"] = gpu.strip()
    return slots


def _start(run: PlannedRun, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    command = run.command()
    with run.file("log").open("ab") as log:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        )
