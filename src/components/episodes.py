"""Whole episodes of one task, stored end to end without padding."""

from collections.abc import Iterable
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
    never played, and the reward is 0, or that of a last step whose outcome was not logged.
    `terminated` is set on the row before, unless the episode was cut short. If the final
    observation was not logged, the last row repeats the one before, and has no available action.
    """

    layout: Layout
    lengths: NDArray[np.int64]  # [episode], in steps
    obs: NDArray[np.float32]  # [row, agent, feature]
    state: NDArray[np.float32]  # [row, feature]
    avail_actions: NDArray[np.bool_]  # [row, agent, action]
    actions: NDArray[np.int64]  # [row, agent]
    reward: NDArray[np.float32]  # [row]
    terminated: NDArray[np.bool_]  # [row]
    alive: NDArray[np.bool_] | None = None  # [row, agent], if the source says; see `living`

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The first row of each episode."""
        return np.cumsum(self.lengths + 1) - (self.lengths + 1)

    @property
    def living(self) -> NDArray[np.bool_]:
        """Which agents are in play, [row, agent]. The others are in no loss."""
        return living_agents(self.alive, self.avail_actions)

    @property
    def has_final(self) -> NDArray[np.bool_]:
        """Whether each episode's final observation is known."""
        return np.asarray(self.avail_actions[self.starts + self.lengths].any(axis=(1, 2)))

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
        totals -= sums
        totals += self.reward
        return totals

    def rows(self, episodes: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows of the given episodes, end to end."""
        return ranges(self.starts[episodes], self.lengths[episodes] + 1)

    def select(self, episodes: NDArray[np.int64]) -> "Episodes":
        """A copy that holds the given episodes, in that order."""
        rows = self.rows(episodes)
        fields = {name: getattr(self, name)[rows] for name in ROW_FIELDS}
        alive = None if self.alive is None else self.alive[rows]
        return Episodes(self.layout, self.lengths[episodes], **fields, alive=alive)

    @staticmethod
    def concatenate(parts: Iterable["Episodes"]) -> "Episodes":
        """Join episodes of one task. Parts from an iterator are freed one by one, once copied."""
        waiting = list(parts)
        if len(waiting) == 1:
            return waiting[0]
        layout, lengths = waiting[0].layout, np.concatenate([each.lengths for each in waiting])
        is_stated = any(each.alive is not None for each in waiting)
        alive = np.concatenate([each.living for each in waiting]) if is_stated else None
        stop = int((lengths + 1).sum())
        fields = {
            name: np.empty_like(array, shape=(stop, *array.shape[1:]))
            for name in ROW_FIELDS
            for array in [getattr(waiting[0], name)]
        }
        while waiting:
            start = stop - len(waiting[-1].reward)
            for name, array in fields.items():
                array[start:stop] = getattr(waiting[-1], name)
            del waiting[-1]
            stop = start
        return Episodes(layout, lengths, **fields, alive=alive)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """How each episode ended. An attempt lost to a crash counts for nothing."""

    returns: NDArray[np.float64]  # [episode]
    lengths: NDArray[np.int64]  # [episode], in steps
    won: NDArray[np.bool_]  # [episode]
    truncated: NDArray[np.bool_] | None = None  # [episode], if the environment says


def living_agents(
    alive: NDArray[np.bool_] | None, avail_actions: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """`alive` if it is given. Otherwise an agent with only the first action is out of play."""
    return np.asarray(avail_actions[..., 1:].any(-1)) if alive is None else alive.copy()


def without_absent_targets(
    layout: Layout, obs: NDArray[np.float32], avail_actions: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """No action may aim at an absent entity, unless the agent has no other. Both are [..., n]."""
    family = layout.family
    if (column := family.target_presence) is None:
        return avail_actions
    columns = layout.obs_columns("enemy")[column :: family.observed_features("enemy")]
    narrowed = avail_actions.astype(np.bool_)
    narrowed[..., len(family.fixed_actions) :] &= obs[..., columns] > 0
    return np.where(narrowed.any(-1, keepdims=True), narrowed, avail_actions)


def ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """`counts[i]` consecutive numbers from each `starts[i]`, end to end."""
    shift = starts - (np.cumsum(counts) - counts)
    numbers: NDArray[np.int64] = np.repeat(shift, counts) + np.arange(counts.sum())
    return numbers
