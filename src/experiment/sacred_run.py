"""Running a job as a Sacred experiment. Sacred records the settings; it does not parse them."""

import logging
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sd_cql.experiment.jobs import Job
from sd_cql.experiment.observers import AddedObserver, OwnObserver, sacred, transcript_text
from sd_cql.runs.directory import EVENTS, Start, earlier_attempts
from sd_cql.runs.logger import Logger
from sd_cql.utils.text import plain

_PACKAGE = Path(__file__).resolve().parents[1]


def run_under_sacred(
    job: Job, start: Start, resumed: Path | None = None, added: Sequence[AddedObserver] = ()
) -> tuple[Path, dict[str, Any]]:
    """Run the job in a new `sacred/<id>` folder, or in `resumed`, which the caller has locked.

    Returns the folder and the summary.
    """
    config, console, device = job.config, job.console, job.device
    held = ExitStack()
    observer = OwnObserver(job, start, resumed, held)
    experiment = _experiment(config.name)
    experiment.observers += [*added, observer]
    experiment.captured_out_filter = lambda _: transcript_text(console.transcript)
    experiment.add_config(start.settings)
    commit = _commit()
    attempt: dict[str, Any] = {"commit": commit, "device": device.type, "threads": job.threads}
    attempt |= {"earlier_attempts": earlier_attempts(resumed) if resumed else []}
    summary: dict[str, Any] = {}
    jobs = [job]  # Sacred keeps `main` for good, and would keep the data with it
    del job

    def main(_run: Any) -> float | None:
        _run.info["commit"], began = commit, time.process_time()
        logger = Logger(Path(observer.dir), _run.log_scalar, config.use_tensorboard)
        try:
            summary.update(jobs.pop().run(logger))
        finally:
            fault = logger.close()
        if fault:
            console.say(f"Warning: {logger.folder / EVENTS} is incomplete ({fault})")
        _run.info["summary"] = summary
        # A killed attempt leaves no record of its time.
        _run.info["cpu_seconds"] = None if resumed else round(time.process_time() - began, 2)
        means = summary["mean_win_rate" if summary.get("has_wins", True) else "mean_return"]
        result: float | None = means.get("overall")
        return result

    experiment.main(main)
    try:
        with held, _seeded(config.seed, device):
            experiment.run(options={"--capture": "no"}, meta_info=attempt)
    finally:
        for each in (each for each in added if each.fault):
            cause = plain(f"{type(each.fault).__name__}: {each.fault}")[:120]
            console.say(
                f"Warning: the copy that {each.flag} keeps is incomplete ({cause}); "
                f"{observer.dir} has the whole record"
            )
    return Path(observer.dir), summary


def _experiment(name: str) -> Any:
    sacred.SETTINGS.DISCOVER_SOURCES = "none"
    sacred.SETTINGS.HOST_INFO.INCLUDE_CPU_INFO = False  # takes seconds
    sacred.SETTINGS.HOST_INFO.INCLUDE_GPU_INFO = False  # fails where the driver is broken
    # Sacred's own git look-up fails without git, and in a repository without a commit.
    experiment = sacred.Experiment(name, interactive=True, save_git_info=False)
    experiment.logger = logging.getLogger(__name__)
    experiment.logger.handlers = [logging.NullHandler()]  # errors are reported in one line
    experiment.logger.propagate = False
    return experiment


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, and give the caller's states back afterwards.

    Sacred's own seeding is turned off: it starts CUDA even for a run on the CPU, after which a
    forked process cannot use it.
    """
    states, sacreds = (random.getstate(), np.random.get_state()), sacred.run.set_global_seed
    gpus = [torch.cuda.current_device()] if device.type == "cuda" else []
    sacred.run.set_global_seed = lambda _: None
    try:
        with torch.random.fork_rng(gpus):
            for seed_one in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                seed_one(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield
    finally:
        sacred.run.set_global_seed = sacreds
        random.setstate(states[0])
        np.random.set_state(states[1])


def _commit() -> str | None:
    """The commit of the checkout that this code runs from, if it runs from one."""
    if not (_PACKAGE.parent / ".git").exists():
        return None
    command = ["git", "-C", str(_PACKAGE), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
