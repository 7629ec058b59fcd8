"""Writing new datasets of one task into a folder of ODIS's layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.footprint import check_memory, row_bytes, usual_rows
from sd_cql.datasets.formats.reading import Selection, select_run
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.base import Engine, Task
from sd_cql.envs.behaviour import Behaviour
from sd_cql.envs.lookup import engine_label
from sd_cql.experiment.data.drafts import drafted, rivals
from sd_cql.experiment.data.generate import play_dataset
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import can_write_in


@dataclass(frozen=True)
class Collection:
    """What to collect, and where. Each quality goes to `<root>/<task>/<quality>/<name>`."""

    task: Task
    qualities: Sequence[str]
    episodes: int
    seed: int
    root: Path
    name: str
    say: Callable[[str], None]

    def folder(self, quality: str) -> Path:
        return self.root / self.task.name / quality / self.name

    def check(self) -> None:
        """Refuse now what would otherwise be refused after the work is done."""
        rows = self.episodes * usual_rows(self.task)
        check_memory(rows * row_bytes(self.task.layout), "the episodes", "--episodes")
        for folder in map(self.folder, self.qualities):
            if folder.exists():
                raise InputError(f"{folder} already exists; choose another --name, or remove it")
            if not (can_write_in(folder) and can_write_in(self.root)):
                raise InputError(f"cannot write to {folder}; point --out to a writable folder")

    def play(self, quality: str, behaviour: Behaviour, engine: Engine) -> None:
        played = play_dataset(behaviour, engine, self.task, quality, self.episodes, self.seed)
        self._write(
            quality, *played, behaviour.label(quality), engine.name, engine.simulator_version
        )

    def copy_replay(self, replay: Path) -> None:
        """Write the replay buffer that a run kept as the medium-replay data."""
        run = select_run(replay, self.task)
        if (metadata := run.metadata) is None:
            raise InputError(f"{replay} has lost its metadata; restore it, or remove that folder")
        replace(self, seed=metadata.seed or 0)._write(
            "medium-replay",
            Selection(self.task, [run]).read(),
            metadata.win_rate,
            metadata.policy,
            metadata.engine,
            metadata.simulator_version,
        )

    def _write(
        self,
        quality: str,
        episodes: Episodes,
        win_rate: float | None,
        policy: str,
        engine: str,
        simulator_version: int | None,
    ) -> None:
        folder = self.folder(quality)
        self.root.mkdir(parents=True, exist_ok=True)
        with drafted(folder, self.root) as draft:
            metadata = write_dataset(
                draft,
                self.task,
                episodes,
                engine=engine,
                simulator_version=simulator_version,
                policy=policy,
                seed=self.seed,
                win_rate=win_rate,
            )
        self.say(
            f"{folder}: {metadata.episodes:,} episodes, mean return {metadata.return_mean:.2f}, "
            + ("played" if win_rate is None else f"{win_rate:.0%} won")
            + f" in {engine_label(engine, simulator_version)} ({policy})"
        )
        for line in rivals(folder):
            self.say(f"  {line}")
