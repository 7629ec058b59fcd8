"""Finishing a stopped run in its own directory, as if it had never stopped."""

import math
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from sd_cql.config.values import convert
from sd_cql.experiment.data.place import GENERATED
from sd_cql.experiment.jobs import Job
from sd_cql.experiment.launch import prepared
from sd_cql.runs.checkpoints import find_checkpoint, last_intact, set_aside
from sd_cql.runs.directory import (
    CONFIG,
    LOCK,
    MODELS,
    ORIGIN,
    START,
    SUMMARY,
    Start,
    damaged_files,
    enclosing_run,
    optional_json,
    read_settings,
    read_start,
    remove_drafts,
    state_of,
)
from sd_cql.runs.identity import changeable_keys
from sd_cql.runs.inputs import inputs_of
from sd_cql.runs.logger import incomplete_logs, rewind, set_tests_aside
from sd_cql.runs.settings import stored_config
from sd_cql.utils.console import Console
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import write_json
from sd_cql.utils.locks import locked


def resume(path: Path, overrides: Mapping[str, Any]) -> None:
    """Every check comes before anything in the directory changes."""
    folder, console, changes = enclosing_run(path), Console(), dict(overrides)
    if fixed := sorted(changes.keys() - set(changeable_keys())):
        raise InputError(
            f"resume can change only {', '.join(changeable_keys())}; to set {fixed[0]}, "
            f"{_new_run(folder)}"
        )
    if data := convert("offline_data_folder", changes.get("offline_data_folder"), Path | None):
        changes["offline_data_folder"] = data if data == Path(GENERATED) else data.absolute()
    if state_of(folder) != "finished":
        start = read_start(folder)
        with locked(folder / LOCK, f"{folder} is still running; wait for it, or stop it first"):
            if state_of(folder) != "finished":  # it may have, while we waited for the lock
                home = Path(start.working_directory)  # relative paths in the settings start there
                with chdir(home if home.is_dir() else Path.cwd()):
                    return _resume(folder, start, changes, console)
    for name in damaged_files(folder):
        if rebuilt := name == CONFIG and read_settings(folder):
            write_json(folder / CONFIG, rebuilt)
        console.say(
            f"Warning: {folder / name} {'was rebuilt' if rebuilt else 'is missing or damaged'}"
        )
    return console.say(f"{folder} has finished already; its results are in {SUMMARY}")


def _resume(folder: Path, start: Start, changes: dict[str, Any], console: Console) -> None:
    config = stored_config(
        start.settings | {"engine": start.engine, "threads": start.threads} | changes
    )
    own, damaged = last_intact(folder / MODELS)
    task, path = config.train_tasks[0], start.checkpoint
    origin = own or (find_checkpoint(Path(path), task=task) if path else None)
    with prepared(config, origin, console, resumed=bool(own), earlier=start.data) as job:
        from sd_cql.experiment.sacred_run import run_under_sacred  # slow to import

        _compare(job, start, folder)
        for each in damaged:
            console.say(f"Warning: {each} is damaged; moved to {set_aside(each).name}")
        if not own:
            console.say(f"{folder} has no checkpoint of its own, so it starts again")
        for name in incomplete_logs(folder, own.step, config) if own else ():
            console.say(f"Warning: {folder / name} has lost its earlier lines, and will have a gap")
        if start.checkpoint and not optional_json(folder / ORIGIN):
            console.say(f"Warning: {folder / ORIGIN} is missing or damaged")
        remove_drafts(folder)
        (folder / SUMMARY).unlink(missing_ok=True)
        rewind(folder, own.step if own else -math.inf)
        if (version := job.engine.simulator_version) != start.simulator_version:
            if kept := set_tests_aside(folder, f"simulator-{start.simulator_version}"):
                console.say(
                    f"Its earlier tests were played in version {start.simulator_version} of the "
                    f"simulator, not {version}, so they leave the curve; {kept} keeps them"
                )
            start = start.model_copy(update={"simulator_version": version})
            start.write(folder / START)
        run_under_sacred(job, start, folder)


def _new_run(folder: Path) -> str:
    return f"go on in a new run with checkpoint_path={folder}"


def _compare(job: Job, start: Start, folder: Path) -> None:
    """Refuse a job that would put the results of two experiments in one directory."""
    new_run = _new_run(folder)
    if changed := inputs_of(job.config, None).changes_since(start.inputs):
        raise InputError(
            f"{changed[0]} has changed since {folder} started; put it back, or {new_run}"
        )
    if job.config.online and job.engine.simulator_version != start.simulator_version:
        raise InputError(
            f"{folder} was trained in version {start.simulator_version} of the simulator, but this "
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
