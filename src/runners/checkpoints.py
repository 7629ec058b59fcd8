"""Checkpoints: `models/<step>/` with a JSON card, the agent's weights and the training state.

Finding one and reading its card do not import torch.
"""

import dataclasses
import io
import json
import re
import uuid
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sd_cql.components.errors import InputError
from sd_cql.components.files import atomic, write_json
from sd_cql.components.layout import Family
from sd_cql.config.parts import Part
from sd_cql.config.schema import completed, read_part

if TYPE_CHECKING:
    from sd_cql.learners.base import Learner
    from sd_cql.modules.agents.base import Agent

FORMAT = 1
CARD, AGENT, TRAINING = "checkpoint.json", "agent.pt", "training.pt"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    settings: dict[str, Any]  # Config.to_dict()
    family: Family
    data: dict[str, Any]  # what it was trained on, as in summary.json
    unlogged: list[dict[str, float]]  # figures of the updates since the last line of metrics.jsonl

    def agent_part(self, settings: dict[str, Any] | None = None) -> Part:
        return read_part("agent", settings or self.settings)

    def load_agent(self, settings: dict[str, Any] | None = None) -> "Agent":
        agent: Agent = self.agent_part(settings).build(self.family)
        self._load(AGENT, agent.load_state_dict)
        return agent

    def restore(self, learner: "Learner") -> None:
        self._load(TRAINING, learner.restore)

    def _load(self, name: str, receive: Any) -> None:
        import torch

        path = self.folder / name
        _check_archive(path)
        try:
            receive(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # torch has no one error for a file that it cannot use
            raise _damaged(path) from error


class DamagedError(InputError):
    """A file of a checkpoint is missing or unreadable."""


def save_checkpoint(
    models: Path,
    learner: "Learner",
    family: Family,
    data: dict[str, Any],
    unlogged: Sequence[dict[str, float]] = (),
) -> Path:
    """Write the learner's checkpoint under `models`, whole or not at all."""
    import torch

    folder = models / str(learner.step)
    card = {
        "format": FORMAT,
        "step": learner.step,
        "settings": learner.config.to_dict(),
        "family": dataclasses.asdict(family),
        "data": data,
        "unlogged": list(unlogged),
    }
    with atomic(folder) as draft:
        write_json(draft / CARD, card)
        for name, state in (
            (AGENT, learner.agent.state_dict()),
            (TRAINING, learner.training_state()),
        ):
            content = io.BytesIO()  # torch would report a full disk as a fault of its own
            torch.save(state, content)
            (draft / name).write_bytes(content.getbuffer())
    return folder


def find_checkpoint(path: Path, step: int = 0) -> Checkpoint:
    """The checkpoint of a step (0 for the latest) in a run directory, its `models`, or itself."""
    folders = _folders(path)
    if step and step not in folders:
        steps = ", ".join(map(str, sorted(folders)))
        raise InputError(f"{path} has no checkpoint at load_step={step}; choose from {steps}")
    return _read_card(folders[step or max(folders)])


def all_checkpoints(path: Path) -> list[Checkpoint]:
    """Every checkpoint that `find_checkpoint` could give, earliest first."""
    return [_read_card(folder) for _, folder in sorted(_folders(path).items())]


def _folders(path: Path) -> dict[int, Path]:
    if path.is_file() and path.name in (CARD, AGENT, TRAINING):
        path = path.parent
    if not path.is_dir():
        raise InputError(
            f"checkpoint_path {path} is not a folder; give a run directory such as results/sacred/1"
        )
    if any((path / name).exists() for name in (CARD, AGENT)):
        only = _read_card(path)
        folders = {only.step: path}
    else:
        folders = _by_step(path / "models" if (path / "models").is_dir() else path)
    if not folders:
        raise InputError(
            f"checkpoint_path {path} holds no checkpoint; "
            "give a run directory with models/<step>/, such as results/sacred/1"
        )
    return folders


def last_intact(models: Path) -> tuple[Checkpoint | None, list[Path]]:
    """The latest checkpoint whose files are whole, and the folders of damaged ones after it."""
    damaged: list[Path] = []
    for _, folder in sorted(_by_step(models, also_empty=True).items(), reverse=True):
        try:
            checkpoint = _read_card(folder)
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
        and (also_empty or any((each / name).exists() for name in (CARD, AGENT)))
    }


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself skips the checksums
            if archive.testzip():
                raise zipfile.BadZipFile
    except Exception as error:  # a damaged archive can raise almost anything
        raise _damaged(path) from error


def _read_card(folder: Path) -> Checkpoint:
    path = folder / CARD
    try:
        card = json.loads(path.read_bytes())
        if card["format"] <= FORMAT:
            family, settings = Family.from_dict(card["family"]), dict(card["settings"])
            if {"name", "seed", "train_tasks", "train_tasks_data_quality"} - settings.keys():
                raise KeyError
            unlogged = [dict(each) for each in card.get("unlogged", ())]
            step = int(card["step"])
            return Checkpoint(folder, step, completed(settings), family, card["data"], unlogged)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    raise InputError(f"{path} has format {card['format']}, from a newer release; upgrade sd-cql")


def _damaged(path: Path) -> DamagedError:
    return DamagedError(f"{path} is missing or damaged; copy it again, or choose another load_step")
