"""Behaviour policies: whoever plays the episodes of a dataset that the package makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.config.schema import TestPolicy
from sd_cql.envs.base import Policy, Task

BATCH_EPISODES = 500  # played side by side


class Weights(NamedTuple):
    """A registered agent as plain data."""

    agent: str
    settings: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]  # its state_dict


class Snapshot(NamedTuple):
    """A network as it stood at one step of its training."""

    step: int
    load: Callable[[], Any]  # gives an Agent, or its Weights
    epsilon: float = 0  # the chance of a random action
    test_policy: TestPolicy = "greedy"  # how it plays when it does not explore


class RolloutBatch(NamedTuple):
    episodes: int
    policy: Callable[[int], Policy] | Snapshot  # from a seed


class Behaviour(ABC):
    description: str  # completes "episodes of ..."

    @abstractmethod
    def batches(self, task: Task, quality: str, count: int) -> Iterator[RolloutBatch]:
        """The batches that make `count` episodes of this quality, in order."""

    @abstractmethod
    def label(self, quality: str) -> str:
        """The policy, for a dataset's metadata. Cached data is kept for as long as this holds."""


@dataclass(frozen=True)
class Script(Behaviour):
    """A scripted policy whose quality is set by its noise."""

    policy: Callable[[NDArray[np.float64], int], Policy]  # from each episode's noise, and a seed
    noise: Callable[[Task, str, int], NDArray[np.float64]]  # from a quality and a count
    version: str  # must change whenever its episodes do
    description: str = "a scripted team"

    def batches(self, task: Task, quality: str, count: int) -> Iterator[RolloutBatch]:
        ends = np.cumsum(_batch_sizes(count))
        for levels in np.split(self.noise(task, quality, count), ends[:-1]):
            yield RolloutBatch(len(levels), partial(self.policy, levels))

    def label(self, quality: str) -> str:
        return f"script {self.version}: {quality}"


@dataclass(frozen=True)
class Snapshots(Behaviour):
    """Each quality's episodes are shared evenly among its snapshots, in their order."""

    description: str
    origin: str  # tells these weights from all others
    by_quality: Mapping[str, Sequence[Snapshot]]

    def batches(self, task: Task, quality: str, count: int) -> Iterator[RolloutBatch]:
        snapshots = self.by_quality[quality]
        for index, snapshot in enumerate(snapshots):
            for size in _batch_sizes((count + index) // len(snapshots)):
                yield RolloutBatch(size, snapshot)

    def label(self, quality: str) -> str:
        steps = ", ".join(str(each.step) for each in self.by_quality[quality])
        if quality == "medium-replay":
            return f"{self.origin}: a replay buffer approximated from steps {steps}"
        return f"{self.origin}: {quality}, step {steps}"


def _batch_sizes(count: int) -> list[int]:
    return [min(BATCH_EPISODES, count - first) for first in range(0, count, BATCH_EPISODES)]
