"""Sacred's observers: the run directory's own, and those that -F and -m add."""

import importlib.util
import pkgutil
import shutil
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sd_cql.config.schema import Config
from sd_cql.experiment.jobs import Job
from sd_cql.runs.directory import LOCK, Start, write_start
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.files import atomic, can_write_in
from sd_cql.utils.locks import locked

if not hasattr(pkgutil, "find_loader"):  # Sacred calls it, and Python 3.14 drops it
    vars(pkgutil)["find_loader"] = importlib.util.find_spec

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*pkg_resources")
    import sacred as sacred
    from sacred.observers import FileStorageObserver
    from sacred.observers.mongo import MongoObserver, parse_mongo_db_arg

MONGO_MILLISECONDS = 5000  # the longest wait for the database


class OwnObserver(FileStorageObserver):  # type: ignore[misc]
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
        self.cout = transcript_text(self._transcript)
        super().save_cout()

    def save_json(self, obj: Any, filename: str) -> None:
        with self._writing, atomic(Path(self.dir, filename)) as draft:
            super().save_json(obj, draft.name)


class _Mongo(MongoObserver):  # type: ignore[misc]
    def final_save(self, attempts: int) -> None:
        """Sacred's own tries ten times, and then gives no cause."""
        self.runs.update_one({"_id": self.run_entry["_id"]}, {"$set": self.run_entry}, upsert=True)


class AddedObserver:
    """An observer whose first fault is kept, where Sacred would only log it."""

    def __init__(self, flag: str, observer: Any) -> None:
        self.flag, self._observer = flag, observer
        self.fault: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._observer, name)

        def watched(**arguments: Any) -> Any:
            try:
                return member(**arguments)
            except Exception as error:
                self.fault = self.fault or error
                raise

        return watched if callable(member) else member


def added_observers(flags: Mapping[str, str], config: Config) -> list[AddedObserver]:
    """What Sacred's -F and -m add, once it is known that they can write."""
    observers = []
    if "--file_storage" in flags:
        folder = Path(flags["--file_storage"]).expanduser()
        if not can_write_in(folder):
            raise InputError(f"cannot write to {folder}; point -F to a writable folder")
        if folder.resolve() != (config.local_results_path / "sacred").resolve():
            observers.append(AddedObserver("-F", FileStorageObserver(str(folder))))
    if "--mongo_db" in flags:
        pymongo = import_extra("pymongo", "mongo", "-m")
        waits = dict.fromkeys(("serverSelectionTimeoutMS", "timeoutMS"), MONGO_MILLISECONDS)
        try:
            mongo = _Mongo(**parse_mongo_db_arg(flags["--mongo_db"]), **waits)
            mongo.runs.find_one()
        # Sacred raises AttributeError for an address that it cannot parse.
        except (AttributeError, ValueError, pymongo.errors.PyMongoError) as error:
            raise InputError(
                "-m cannot use that database; start it, or correct the address, as in "
                "-m HOST:PORT:DB"
            ) from error
        observers.append(AddedObserver("-m", mongo))
    return observers


def transcript_text(lines: Sequence[str]) -> str:
    """A path may be no Unicode."""
    return "".join(f"{line}\n" for line in lines).encode(errors="replace").decode()
