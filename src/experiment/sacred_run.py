"""Running a job as a Sacred experiment. Sacred records the settings; it does not parse them."""

import importlib.util
import logging
import pkgutil
import random
import shutil
import subprocess
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sd_cql.config.schema import Config
from sd_cql.experiment.jobs import Job
from sd_cql.runs.directory import LOCK, Start, earlier_attempts, write_start
from sd_cql.runs.logger import Logger, import_tensorboard
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.files import atomic, can_write_in
from sd_cql.utils.locks import locked

if not hasattr(pkgutil, "find_loader"):  # Sacred calls it, and Python 3.14 drops it
    vars(pkgutil)["find_loader"] = importlib.util.find_spec

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*pkg_resources")
    import sacred
    from sacred.observers import FileStorageObserver
    from sacred.observers.mongo import MongoObserver, parse_mongo_db_arg

_PACKAGE = Path(__file__).resolve().parents[1]
_MONGO_SECONDS = 5


class _Observer(FileStorageObserver):  # type: ignore[misc]
    """Sacred's files, written whole or not at all, in a new folder or in a resumed run's."""

    def __init__(self, job: Job, start: Start, resumed: Path | None, held: ExitStack) -> None:
        runs = resumed.parent if resumed else job.config.local_results_path / "sacred"
        # Last in priority, so that any other observer numbers its runs itself.
        super().__init__(str(runs), priority=-1, copy_sources=False)
        self._start, self._resumed, self._held = start, resumed, held
        self._origin, self._transcript = job.origin, job.console.transcript
        self._writing = threading.Lock()  # the heartbeat has a thread of its own

    def _make_run_dir(self, _id: Any) -> None:
        if self._resumed:
            self.dir = str(self._resumed)
            (self._resumed / "metrics.json").unlink(missing_ok=True)  # Logger fills it again
        else:
            super()._make_run_dir(None)
            folder = Path(self.dir)
            self._held.enter_context(locked(folder / LOCK, f"{folder} is in use; run this again"))
            try:
                write_start(folder, self._start, self._origin)
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
                raise

    def save_cout(self) -> None:
        """Sacred's own capture ends before a stopped run's last words."""
        self.cout = _text(self._transcript)
        super().save_cout()

    def save_json(self, obj: Any, filename: str) -> None:
        with self._writing, atomic(Path(self.dir, filename)) as draft:
            super().save_json(obj, draft.name)


def other_observers(flags: Mapping[str, str], config: Config) -> list[Any]:
    """What Sacred's -F and -m add, once it is known that they can write."""
    observers = []
    if "--file_storage" in flags:
        folder = Path(flags["--file_storage"]).expanduser()
        if not can_write_in(folder):
            raise InputError(f"cannot write to {folder}; point -F to a writable folder")
        if folder.resolve() != (config.local_results_path / "sacred").resolve():
            observers.append(FileStorageObserver(str(folder)))
    if "--mongo_db" in flags:
        pymongo = import_extra("pymongo", "mongo", "-m")
        try:
            observers.append(MongoObserver(**parse_mongo_db_arg(flags["--mongo_db"])))
            with pymongo.timeout(_MONGO_SECONDS):
                observers[-1].runs.find_one()
        # Sacred raises AttributeError for an address that it cannot parse.
        except (AttributeError, ValueError, pymongo.errors.PyMongoError) as error:
            raise InputError(
                "-m cannot use that database; start it, or correct the address, as in "
                "-m HOST:PORT:DB"
            ) from error
    return observers


def run_under_sacred(
    job: Job, start: Start, resumed: Path | None = None, others: Sequence[Any] = ()
) -> tuple[Path, dict[str, Any]]:
    """Run the job in a new `sacred/<id>` folder, or in `resumed`, which the caller has locked.

    Returns the folder and the summary.
    """
    config = job.config
    if config.use_tensorboard:
        import_tensorboard()
    sacred.SETTINGS.DISCOVER_SOURCES = "none"
    sacred.SETTINGS.HOST_INFO.INCLUDE_CPU_INFO = False  # takes seconds
    sacred.SETTINGS.HOST_INFO.INCLUDE_GPU_INFO = False  # fails where the driver is broken

    # Sacred's own git look-up fails without git, and in a repository without a commit.
    experiment = sacred.Experiment(config.name, interactive=True, save_git_info=False)
    experiment.logger = logging.getLogger(__name__)
    experiment.logger.handlers = [logging.NullHandler()]  # errors are reported in one line
    experiment.logger.propagate = False
    held = ExitStack()
    observer = _Observer(job, start, resumed, held)
    experiment.observers += [*others, observer]
    transcript = job.console.transcript
    experiment.captured_out_filter = lambda _: _text(transcript)
    experiment.add_config(start.settings)
    earlier = earlier_attempts(resumed) if resumed else []
    summary: dict[str, Any] = {}
    jobs = [job]  # Sacred keeps `main` for good, and would keep the data with it
    del job

    def main(_run: Any) -> float | None:
        _run.info["commit"] = commit
        logger = Logger(Path(observer.dir), _run.log_scalar, config.use_tensorboard)
        with closing(logger):
            summary.update(jobs.pop().run(logger))
        _run.info["summary"] = summary
        means = summary["mean_win_rate" if summary.get("has_wins", True) else "mean_return"]
        result: float | None = means.get("overall")
        return result

    commit = _commit()
    attempt = {"commit": commit, "device": jobs[0].device.type, "threads": jobs[0].threads}
    experiment.main(main)
    with held, _generators_kept():
        experiment.run(
            options={"--capture": "no"}, meta_info={**attempt, "earlier_attempts": earlier}
        )
    return Path(observer.dir), summary


def _text(lines: Sequence[str]) -> str:
    """A path may be no Unicode."""
    return "".join(f"{line}\n" for line in lines).encode(errors="replace").decode()


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Sacred seeds the global generators, which are the caller's."""
    states = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_available() else ()
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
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
