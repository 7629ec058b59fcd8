"""Checkpoints: `models/<step>/` with JSON metadata, the agent's weights and the training state.

Finding one and reading its metadata do not import torch.
"""

import io
import re
import uuid
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from sd_cql.components.layout import Family
from sd_cql.config.schema import QUALITY_KEY, Component
from sd_cql.runs.directory import CHECKPOINT, MODELS, StoredSettings
from sd_cql.runs.settings import component
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.formats import DamagedError, Stored, read_json

if TYPE_CHECKING:
    from sd_cql.learners.base import Learner
    from sd_cql.modules.agents.base import Agent

AGENT, TRAINING = "agent.pt", "training.pt"
_FIX = "copy it again, or choose another load_step"


class Checkpoint(Stored, frozen=True):
    folder: Path = Field(exclude=True)
    step: int
    settings: StoredSettings
    family: Family
    data: dict[str, Any]  # what it was trained on, as in summary.json
    unlogged: Sequence[dict[str, float]] = ()  # metrics since the last line of metrics.jsonl

    @field_validator("settings", mode="before")
    @classmethod
    def _is_whole(cls, settings: Any) -> Any:
        if not (
            isinstance(settings, dict)
            and {"name", "seed", "train_tasks", QUALITY_KEY} <= {*settings}
        ):
            raise ValueError
        return settings

    @property
    def trained_on(self) -> list[str]:
        """Every task that this policy has seen, in its own run or an earlier one."""
        return [*self.settings.get("earlier_tasks", ()), *self.settings["train_tasks"]]

    def agent(self, settings: dict[str, Any] | None = None) -> Component:
        return component("agent", settings or self.settings)

    def load_agent(self, settings: dict[str, Any] | None = None) -> "Agent":
        agent: Agent = self.agent(settings).build(self.family)
        self._load(AGENT, agent.load_state_dict)
        return agent

    def restore(self, learner: "Learner") -> None:
        self._load(TRAINING, learner.restore)

    def _load(self, name: str, receive: Callable[[Any], object]) -> None:
        import torch

        path = self.folder / name
        _check_archive(path)
        try:
            receive(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # torch has no one error for a file that it cannot use
            raise DamagedError(path, "its tensors do not fit", _FIX) from error


def save_checkpoint(
    models: Path,
    learner: "Learner",
    data: dict[str, Any],
    unlogged: Sequence[dict[str, float]] = (),
) -> Path:
    """Write the learner's checkpoint under `models`, whole or not at all."""
    import torch

    checkpoint = Checkpoint(
        folder=models / str(learner.step),
        step=learner.step,
        settings=learner.config.to_dict(),
        family=learner.family,
        data=data,
        unlogged=unlogged,
    )
    states = {AGENT: learner.agent.state_dict(), TRAINING: learner.training_state()}
    with atomic(checkpoint.folder) as draft:
        checkpoint.write(draft / CHECKPOINT)
        for name, state in states.items():
            content = io.BytesIO()  # torch would report a full disk as a fault of its own
            torch.save(state, content)
            (draft / name).write_bytes(content.getbuffer())
    return checkpoint.folder


def find_checkpoint(
    path: Path, step: int = 0, key: str = "checkpoint_path", step_key: str = "load_step"
) -> Checkpoint:
    """The checkpoint of a step (0 for the latest) in a run directory, its `models`, or itself.

    The keys are what the user gave the path and the step as.
    """
    folders = _folders(path, key)
    if step and step not in folders:
        steps = ", ".join(map(str, sorted(folders)))
        raise InputError(f"{path} has no checkpoint at {step_key}={step}; choose from {steps}")
    return _read(folders[step or max(folders)])


def all_checkpoints(path: Path, key: str = "checkpoint_path") -> list[Checkpoint]:
    """Every checkpoint that `find_checkpoint` could give, earliest first."""
    return [_read(folder) for _, folder in sorted(_folders(path, key).items())]


def _folders(path: Path, key: str) -> dict[int, Path]:
    if path.is_file() and path.name in (CHECKPOINT, AGENT, TRAINING):
        path = path.parent
    if any((path / name).exists() for name in (CHECKPOINT, AGENT)):
        return {_read(path).step: path}
    if folders := _by_step(path / MODELS if (path / MODELS).is_dir() else path):
        return folders
    raise InputError(
        f"{key} {path} {'holds no checkpoint' if path.is_dir() else 'is not a folder'}; "
        "give a run directory with models/<step>/, such as results/sacred/1"
    )


def last_intact(models: Path) -> tuple[Checkpoint | None, list[Path]]:
    """The latest checkpoint whose files are whole, and the folders of damaged ones after it."""
    damaged: list[Path] = []
    for _, folder in sorted(_by_step(models, also_empty=True).items(), reverse=True):
        try:
            checkpoint = _read(folder)
            for name in (AGENT, TRAINING):
                _check_archive(folder / name)
            return checkpoint, damaged
        except DamagedError:
            damaged.append(folder)
    return None, damaged


def set_aside(folder: Path) -> Path:
    """Rename a damaged checkpoint, so that its step can be saved anew."""
    return folder.rename(folder.with_name(f"{folder.name}.damaged-{uuid.uuid4().hex[:6]}"))


def _by_step(models: Path, also_empty: bool = False) -> dict[int, Path]:
    return {
        int(each.name): each
        for each in (models.iterdir() if models.is_dir() else ())
        if re.fullmatch("-?[0-9]+", each.name)
        and (also_empty or any((each / name).exists() for name in (CHECKPOINT, AGENT)))
    }


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself skips the checksums
            if archive.testzip():
                raise zipfile.BadZipFile
    except Exception as error:  # a damaged archive can raise almost anything
        raise DamagedError(path, "no whole archive", _FIX) from error


def _read(folder: Path) -> Checkpoint:
    path = folder / CHECKPOINT
    return Checkpoint.parse(read_json(path, _FIX) | {"folder": folder}, path, _FIX)
