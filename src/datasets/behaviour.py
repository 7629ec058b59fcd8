"""Whoever plays the episodes of a dataset that the package makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sd_cql.envs.base import Task, Team

BATCH_EPISODES = 500  # played side by side


class Shift(NamedTuple):
    """Some episodes, and the team that plays them as one batch."""

    episodes: int
    team: Callable[[int], Team]  # from a seed


class Behaviour(ABC):
    description: str  # completes "episodes of ..."

    @abstractmethod
    def shifts(self, task: Task, quality: str, count: int) -> Iterator[Shift]:
        """The batches that make `count` episodes of this quality, in order."""

    @abstractmethod
    def label(self, quality: str) -> str:
        """The policy, for a dataset's card. Cached data is kept for as long as this holds."""


def batch_sizes(count: int) -> list[int]:
    return [min(BATCH_EPISODES, count - first) for first in range(0, count, BATCH_EPISODES)]
