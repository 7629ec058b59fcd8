"""What a run directory says of its run: how it started, and how far it got. Imports no torch."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from sd_cql.components.errors import InputError
from sd_cql.components.files import write_json
from sd_cql.config.family import FAMILY_KEY, parse_family
from sd_cql.config.parts import REGISTRY
from sd_cql.config.schema import (
    QUALITY_KEY,
    Config,
    EngineChoice,
    EnvArguments,
    completed,
    read_part,
    read_settings,
)
from sd_cql.config.yaml_files import read_shipped
from sd_cql.runners.checkpoints import CARD
from sd_cql.runners.locks import is_locked

FORMAT = 1
START, SUMMARY, LOCK = "start.json", "summary.json", ".lock"

State = Literal["finished", "running", "stopped", "failed"]


@dataclass(frozen=True)
class Start:
    """The content of start.json: all that going on with a run needs, but for its checkpoints."""

    settings: dict[str, Any]  # Config.to_dict()
    working_directory: str
    checkpoint: str | None  # the one that checkpoint_path and load_step named then
    engine: str
    simulator_version: int | None
    data_folder: str | None  # None if the data was generated, or none was read
    data: dict[str, Any]  # as in summary.json
    device: str
    threads: int

    def write(self, folder: Path) -> None:
        write_json(folder / START, {"format": FORMAT, **dataclasses.asdict(self)})
        if self.checkpoint:  # so that a report knows how that policy was trained
            write_json(folder / "origin.json", json.loads(Path(self.checkpoint, CARD).read_bytes()))


def read_start(folder: Path) -> Start:
    path = folder / START
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT:
            start = Start(**{each.name: content[each.name] for each in dataclasses.fields(Start)})
            settings = completed(dict(start.settings))
            return dataclasses.replace(start, settings=settings, data=dict(start.data))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or damaged; copy it again, or go on in a new run with "
            f"checkpoint_path={folder}"
        ) from error
    raise InputError(f"{path} has format {content['format']}, from a newer release; upgrade sd-cql")


def state_of(folder: Path) -> State:
    """Sacred's status, corrected: a killed run says RUNNING for ever, but holds no lock."""
    running = is_locked(folder / LOCK)  # asked first, as the run may finish meanwhile
    try:
        status = json.loads((folder / "run.json").read_bytes())["status"]
    except (OSError, ValueError, KeyError, TypeError):
        status = None
    if status == "COMPLETED" and (folder / SUMMARY).is_file():
        return "finished"
    if running:
        return "running"
    return "failed" if status == "FAILED" else "stopped"


def stored_config(settings: Mapping[str, Any]) -> Config:
    """The inverse of `Config.to_dict`. It reads no file of the user, which may have changed."""
    values = {**read_shipped("default.yaml"), **settings}  # for settings added by later releases
    if values["engine"] not in get_args(EngineChoice):  # the only engine of its tasks, by name
        values["engine"] = "auto"
    return read_settings(
        Config,
        values,
        env_args=read_settings(EnvArguments, values["env_args"]),
        train_tasks_data_quality=values[QUALITY_KEY],
        parts={role: read_part(role, values) for role in REGISTRY if values.get(role)},
        family=parse_family(values.get(FAMILY_KEY)),
    )


def data_folder(config: Config) -> Path | None:
    """Where the run reads its episodes; None if it generates them, or needs none."""
    from sd_cql.runners.source_data import choose_folder  # imports h5py

    if config.evaluate or config.online:
        return None
    sources = config.train_tasks_data_quality.items()
    folder = choose_folder(sources, config.offline_data_folder, config.offline_data_size)
    return folder.resolve() if folder else None
