"""Whole episodes of one task, stored end to end without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Layout

ROW_FIELDS = ("obs", "state", "avail_actions", "actions", "reward", "terminated")


@dataclass(frozen=True, eq=False)
class Episodes:
    """An episode of L steps fills L + 1 rows.

    Its last row holds the final observation, state and availability; the action there was
    never played, and the reward is 0. `terminated` is set on the row before, unless the episode
    was cut short.
    """

    layout: Layout
    lengths: NDArray[np.int64]  # [episode], in steps
    obs: NDArray[np.float32]  # [row, agent, feature]
    state: NDArray[np.float32]  # [row, feature]
    avail_actions: NDArray[np.bool_]  # [row, agent, action]
    actions: NDArray[np.int64]  # [row, agent]
    reward: NDArray[np.float32]  # [row]
    terminated: NDArray[np.bool_]  # [row]

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The first row of each episode."""
        return np.cumsum(self.lengths + 1) - (self.lengths + 1)

    @property
    def step_rows(self) -> NDArray[np.int64]:
        """The rows whose action was played."""
        return np.delete(np.arange(len(self.reward)), self.starts + self.lengths)

    @property
    def returns(self) -> NDArray[np.float64]:
        """The undiscounted return of each episode."""
        return np.add.reduceat(self.reward.astype(np.float64), self.starts)

    @cached_property
    def returns_to_go(self) -> NDArray[np.float64]:
        """The undiscounted sum of each row's reward and those after it in its episode."""
        sums = self.reward.cumsum(dtype=np.float64)
        totals: NDArray[np.float64] = np.repeat(sums[self.starts + self.lengths], self.lengths + 1)
        return totals - sums + self.reward

    def rows(self, episodes: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows of the given episodes, end to end."""
        return ranges(self.starts[episodes], self.lengths[episodes] + 1)

    def select(self, episodes: NDArray[np.int64]) -> "Episodes":
        """A copy that holds the given episodes, in that order."""
        rows = self.rows(episodes)
        fields = {name: getattr(self, name)[rows] for name in ROW_FIELDS}
        return Episodes(self.layout, self.lengths[episodes], **fields)

    @staticmethod
    def concatenate(parts: Sequence["Episodes"]) -> "Episodes":
        """Join episodes of one task."""
        fields = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("lengths", *ROW_FIELDS)
        }
        return Episodes(parts[0].layout, **fields)


def ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """`counts[i]` consecutive numbers from each `starts[i]`, end to end."""
    shift = starts - (np.cumsum(counts) - counts)
    numbers: NDArray[np.int64] = np.repeat(shift, counts) + np.arange(counts.sum())
    return numbers
