"""`resume`: finish a stopped run in its own directory, as if it had never stopped."""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sd_cql.cli.arguments import parse_arguments
from sd_cql.cli.experiment import prepared
from sd_cql.cli.parser import CommandParser
from sd_cql.components.errors import InputError
from sd_cql.config.schema import Config, setting_types
from sd_cql.config.values import convert
from sd_cql.envs.registered import UnregisteredError
from sd_cql.runners.checkpoints import find_checkpoint, last_intact, set_aside
from sd_cql.runners.console import Console
from sd_cql.runners.locks import locked
from sd_cql.runners.run_directory import (
    LOCK,
    START,
    SUMMARY,
    Start,
    read_start,
    state_of,
    stored_config,
)

if TYPE_CHECKING:
    from sd_cql.runners.jobs import Job

CHANGEABLE = ("offline_data_folder", "use_cuda", "threads", "game_processes")


def run(words: Sequence[str]) -> int:
    parser = CommandParser(
        "resume",
        "Finish a stopped run in its own directory, with the result of a run never stopped.",
        f"settings that may follow: {', '.join(CHANGEABLE)}\n"
        "To change any other, go on in a new run: sd-cql with checkpoint_path=RUN_DIR KEY=VALUE",
    )
    parser.add_argument("run_dir", metavar="RUN_DIR", help="such as results/sacred/1")
    parser.add_argument("settings", nargs="*", default=[], metavar="with KEY=VALUE")
    arguments = parser.parse_args(words)
    settings = parse_arguments(arguments.settings)
    if settings.algorithm or settings.environment or settings.print_config:
        parser.error("resume takes its algorithm and environment from the run")
    try:
        resume(Path(arguments.run_dir).expanduser(), settings.overrides)
    except UnregisteredError:
        raise InputError(
            f"{arguments.run_dir} is tested in an environment that only your code can register; "
            f"there, go on in a new run with sd_cql.train(checkpoint_path={arguments.run_dir!r})"
        ) from None
    return 0


def resume(path: Path, overrides: Mapping[str, Any]) -> None:
    """Whatever can be refused is, before anything in the directory changes."""
    folder, console = _run_directory(path), Console()
    changes = _changes(overrides, folder)
    if state_of(folder) != "finished":
        start = read_start(folder)
        with locked(folder / LOCK, f"{folder} is still running; wait for it, or stop it first"):
            if state_of(folder) != "finished":  # it may have, while we waited for the lock
                home = Path(start.working_directory)  # relative paths in the settings start there
                with chdir(home if home.is_dir() else Path.cwd()):
                    return _go_on(folder, start, changes, console)
    return console.say(f"{folder} has finished already; its results are in {SUMMARY}")


def _run_directory(path: Path) -> Path:
    """The run directory that `path` is, or that holds it as a file or a checkpoint."""
    if path.exists():
        resolved = path.resolve()
        for folder in (resolved, *resolved.parents[:3]):
            if any((folder / name).is_file() for name in (START, "run.json")):
                return folder
    raise InputError(f"{path} is not a run directory; give one such as results/sacred/1")


def _changes(overrides: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    if fixed := sorted(overrides.keys() - set(CHANGEABLE)):
        raise InputError(
            f"resume can change only {', '.join(CHANGEABLE)}; to set {fixed[0]}, "
            f"go on in a new run with checkpoint_path={folder}"
        )
    types = setting_types(Config)
    values = {key: convert(key, value, types[key]) for key, value in overrides.items()}
    return {
        k: value.absolute() if isinstance(value, Path) else value for k, value in values.items()
    }


def _go_on(folder: Path, start: Start, changes: dict[str, Any], console: Console) -> None:
    chosen_then = {"engine": start.engine, "threads": start.threads}
    config = stored_config({**start.settings, **chosen_then, **changes})
    own, damaged = last_intact(folder / "models")
    origin = own or (find_checkpoint(Path(start.checkpoint)) if start.checkpoint else None)
    with prepared(config, origin, console) as job:
        from sd_cql.cli.sacred_run import run_under_sacred
        from sd_cql.runners.records import rewind

        _compare(job, start, folder)
        for each in damaged:
            console.say(f"Warning: {each} is damaged; moved to {set_aside(each).name}")
        if own:
            job.take_up(own)
        else:
            console.say(f"{folder} has no checkpoint of its own, so it starts again")
        _remove_drafts(folder)
        (folder / SUMMARY).unlink(missing_ok=True)
        rewind(folder, own.step if own else -math.inf)
        run_under_sacred(job, start, folder)


def _compare(job: "Job", start: Start, folder: Path) -> None:
    """Refuse a job that would put the results of two experiments in one directory."""
    new_run = f"go on in a new run with checkpoint_path={folder}"
    if job.engine.simulator_version != start.simulator_version:
        raise InputError(
            f"{folder} was tested in version {start.simulator_version} of the simulator, but this "
            f"is version {job.engine.simulator_version}; use the earlier release, or {new_run}"
        )
    for task, data in job.data.items():
        if data["fingerprint"] != start.data.get(task, {}).get("fingerprint"):
            raise InputError(
                f"the data of {task} is not what {folder} started on "
                f"({start.data_folder or 'generated data'}); put that back, name its new place "
                f"with offline_data_folder, or {new_run}"
            )
    if (job.device.type, job.threads) != (start.device, start.threads):
        job.console.say(
            f"Warning: the run started on {start.device} with threads={start.threads}, "
            "so rounding may differ from that of a run never stopped"
        )


def _remove_drafts(folder: Path) -> None:
    """Free the space of files that a kill left half written."""
    for draft in (*folder.glob(".*.draft"), *folder.glob("models/.*.draft")):
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
