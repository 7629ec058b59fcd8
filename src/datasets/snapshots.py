"""Datasets played by a team as it stood at several points of its training."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from sd_cql.datasets.behaviour import Behaviour, Shift, batch_sizes
from sd_cql.envs.base import Task, Team

if TYPE_CHECKING:
    from sd_cql.modules.agents.base import Agent


@dataclass(frozen=True)
class Snapshot:
    step: int
    load: Callable[[], "Agent"]
    epsilon: float = 0  # the chance of a random action


@dataclass(frozen=True)
class Snapshots(Behaviour):
    """Each quality's episodes are shared evenly among its snapshots, in their order."""

    description: str
    origin: str  # tells these weights from all others
    by_quality: Mapping[str, Sequence[Snapshot]]

    def shifts(self, task: Task, quality: str, count: int) -> Iterator[Shift]:
        snapshots = self.by_quality[quality]
        for index, snapshot in enumerate(snapshots):
            for size in batch_sizes((count + index) // len(snapshots)):
                yield Shift(size, partial(_team, task, snapshot))

    def label(self, quality: str) -> str:
        steps = ", ".join(str(each.step) for each in self.by_quality[quality])
        if quality == "medium-replay":
            return f"{self.origin}: a replay buffer approximated from steps {steps}"
        return f"{self.origin}: {quality}, step {steps}"


def _team(task: Task, snapshot: Snapshot, seed: int) -> Team:
    from sd_cql.controllers.exploration import ExploringPolicy  # imports torch

    return ExploringPolicy(snapshot.load(), task.layout.family, snapshot.epsilon, seed)
