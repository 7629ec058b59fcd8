"""Checkpoints: `models/<step>/` with JSON metadata, the agent's weights and the training state.

Finding one and reading its metadata do not import torch.
"""

import io
import re
import uuid
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, field_validator

from sd_cql.components.layout import Family
from sd_cql.config.schema import QUALITY_KEY, Component
from sd_cql.config.yaml_files import read_own
from sd_cql.datasets.buffers.split import Seen
from sd_cql.envs.lookup import find_task
from sd_cql.runs.directory import CHECKPOINT, MODELS, StoredSettings, lineage
from sd_cql.runs.migrations.checkpoint import CHECKPOINT_FORMAT, TRAINING_FORMAT
from sd_cql.runs.settings import component
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.stored import DamagedError, Stored, read_json
from sd_cql.utils.text import choose

if TYPE_CHECKING:
    from sd_cql.learners.base import Learner
    from sd_cql.modules.agents.base import Agent

AGENT, TRAINING, PYMARL_AGENT = "agent.pt", "training.pt", "agent.th"
SEEN, SOURCE = "seen.json", "source.pt"
POLICIES = Path(__file__).resolve().parents[1] / "config" / "policies"
_SHIPPED = "shipped:"
_SOURCE_BYTES = 2**28  # that a run's earlier checkpoints keep of their replay buffers
_FIX = "copy it again, or choose another load_step"


class Checkpoint(Stored, frozen=True):
    FORMAT = CHECKPOINT_FORMAT

    folder: Path = Field(exclude=True)
    step: int
    settings: StoredSettings
    family: Family
    data: dict[str, Any]  # what it was trained on, as in summary.json
    unlogged: Sequence[dict[str, float]] = ()  # metrics since the last line of metrics.jsonl
    split_by_number: bool = Field(default=False, exclude=True)  # see `trained_on_by_number`
    lineage: dict[str, Any] = Field(default_factory=dict)  # the run's inputs, engine and origin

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

    def metadata(self) -> dict[str, Any]:
        return read_json(self.folder / CHECKPOINT)

    def agent(self, settings: dict[str, Any] | None = None) -> "Component[Agent]":
        return component("agent", settings or self.settings)

    def load_agent(self, settings: dict[str, Any] | None = None) -> "Agent":
        agent: Agent = self.agent(settings).build(self.family)
        agent.score_kind = component("learner", self.settings).cls.score_kind
        self._load(AGENT, agent.load_state_dict)
        return agent

    def check_restorable(self) -> None:
        if self.folder.parent == POLICIES:
            raise InputError(
                f"{_SHIPPED}{self.folder.name} holds only a policy, with no model or training "
                "state; play it, add evaluate=True, or start from it with init_from"
            )

    def restore(self, learner: "Learner") -> None:
        self.check_restorable()

        def receive(state: Any) -> None:
            path = self.folder / TRAINING
            learner.restore(TRAINING_FORMAT.upgraded(state, path, self.settings, fix=_FIX))

        self._load(TRAINING, receive)

    def source_state(self) -> Any:
        """What the batch source saved, such as a replay buffer; None if there is nothing."""
        return self._load(SOURCE, lambda state: state) if (self.folder / SOURCE).exists() else None

    def seen(self) -> Seen | None:
        """The episodes that its policy was trained on, if it lists them."""
        return Seen.read(self.folder / SEEN, _FIX) if (self.folder / SEEN).exists() else None

    def _load(self, name: str, receive: Callable[[Any], object]) -> object:
        import torch

        path = self.folder / name
        _check_archive(path)
        try:
            return receive(torch.load(path, map_location="cpu", weights_only=True))
        except InputError:
            raise
        except Exception as error:  # torch has no one error for a file that it cannot use
            raise DamagedError(path, "its tensors do not fit", _FIX) from error


class PymarlCheckpoint(Checkpoint, frozen=True):
    """A folder with PyMARL's `agent.th`. It does not say what it was trained on; the user does."""

    @classmethod
    def of(cls, folder: Path, task: str | None) -> Self:
        from sd_cql.modules.agents.pymarl import read_agent  # imports torch

        if not task:
            raise InputError(
                f"{folder} is PyMARL's, and does not say which task it plays; name that, as in "
                "evaluate=True env_args.map_name=TASK, collect TASK --checkpoint, "
                "watch --task TASK or load_policy(..., task=TASK)"
            )
        found, path = find_task(task), folder / PYMARL_AGENT
        settings = read_own("foreign.yaml")["checkpoint"] | {"env": found.suite.name}
        settings |= read_agent(path, found)[0]
        settings |= {"task_set": found.name, "train_tasks": [found.name], QUALITY_KEY: {}}
        settings |= {"test_tasks": [found.name], "seed": zlib.crc32(path.read_bytes()) % 10**9}
        family = found.layout.family
        return cls(folder=folder, step=_step_of(folder), settings=settings, family=family, data={})

    def metadata(self) -> dict[str, Any]:
        return self.model_dump()

    def load_agent(self, settings: dict[str, Any] | None = None) -> "Agent":
        agent = super().load_agent(settings)
        agent.score_kind = "logits" if (self.folder / "critic.th").exists() else "values"
        return agent

    def check_restorable(self) -> None:
        raise InputError(
            f"{self.folder} is PyMARL's, so training cannot go on from it; add evaluate=True, or "
            "start from its policy with init_from"
        )

    def _load(self, name: str, receive: Callable[[Any], object]) -> None:
        from sd_cql.modules.agents.pymarl import read_agent

        receive(read_agent(self.folder / PYMARL_AGENT, find_task(self.settings["task_set"]))[1])


def save_checkpoint(
    models: Path,
    learner: "Learner",
    data: dict[str, Any],
    unlogged: Sequence[dict[str, float]] = (),
    source_state: Any = None,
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
        lineage=lineage(models.parent) | {"stages": learner.reports},
    )
    training = learner.training_state() | {"format": TRAINING_FORMAT.version}
    states = {AGENT: learner.agent.state_dict(), TRAINING: training}
    states |= {} if source_state is None else {SOURCE: source_state}
    with atomic(checkpoint.folder) as draft:
        checkpoint.write(draft / CHECKPOINT)
        learner.seen.write(draft / SEEN)
        for name, state in states.items():
            content = io.BytesIO()  # torch would report a full disk as a fault of its own
            torch.save(state, content)
            (draft / name).write_bytes(content.getbuffer())
    _drop_old_source_states(models)
    return checkpoint.folder


def _drop_old_source_states(models: Path) -> None:
    """The latest two checkpoints always keep theirs, since resuming takes one of them."""
    folders = [folder for _, folder in sorted(_by_step(models).items(), reverse=True)]
    total = 0
    for path in filter(Path.exists, (each / SOURCE for each in folders[2:])):
        if (total := total + path.stat().st_size) > _SOURCE_BYTES:
            path.unlink()


def find_checkpoint(
    path: Path,
    step: int = 0,
    key: str = "checkpoint_path",
    step_key: str = "load_step",
    task: str | None = None,
) -> Checkpoint:
    """The checkpoint of a step (0 for the latest) in a run directory, its `models`, or itself.

    The keys are what the user gave the path and the step as. `task` is what PyMARL's would play.
    """
    folders = _folders(path, key)
    if step and step not in folders:
        steps = ", ".join(map(str, sorted(folders)))
        raise InputError(f"{path} has no checkpoint at {step_key}={step}; choose from {steps}")
    return _read(folders[step or max(folders)], task)


def all_checkpoints(
    path: Path, key: str = "checkpoint_path", task: str | None = None
) -> list[Checkpoint]:
    """Every checkpoint that `find_checkpoint` could give, earliest first."""
    return [_read(folder, task) for _, folder in sorted(_folders(path, key).items())]


def is_shipped(path: Path) -> bool:
    """Whether it names a policy that comes with the package, as in shipped:NAME."""
    return str(path).startswith(_SHIPPED)


def _folders(path: Path, key: str) -> dict[int, Path]:
    if is_shipped(path):
        found = {f"{_SHIPPED}{each.name}": each for each in sorted(POLICIES.iterdir())}
        path = found[choose("policy", str(path), found)]
    if path.is_file() and path.name in (CHECKPOINT, AGENT, TRAINING, SEEN, SOURCE, PYMARL_AGENT):
        path = path.parent
    if (path / PYMARL_AGENT).exists():
        return {_step_of(path): path}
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
            checkpoint.seen()
            for name in (AGENT, TRAINING, *[SOURCE] * (folder / SOURCE).exists()):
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
        and (also_empty or any((each / e).exists() for e in (CHECKPOINT, AGENT, PYMARL_AGENT)))
    }


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself skips the checksums
            if archive.testzip():
                raise zipfile.BadZipFile
    except Exception as error:  # a damaged archive can raise almost anything
        raise DamagedError(path, "no whole archive", _FIX) from error


def _step_of(folder: Path) -> int:
    return int(folder.name) if re.fullmatch("[0-9]+", folder.name) else 0


def _read(folder: Path, task: str | None = None) -> Checkpoint:
    if (folder / PYMARL_AGENT).exists():
        return PymarlCheckpoint.of(folder, task)
    path = folder / CHECKPOINT
    return Checkpoint.parse(read_json(path, _FIX) | {"folder": folder}, path, _FIX)
