"""Sampling batches from episodes held on a device."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import ROW_FIELDS, Episodes, ranges
from sd_cql.components.packing import blank_tokens
from sd_cql.components.tensors import NO_ACTION, upload
from sd_cql.datasets.rewards import opening_returns

# Tokens in one forward and backward pass. A CPU is fastest when they fit its cache.
TOKENS_AT_ONCE = {"cpu": 24_000, "cuda": 1_000_000}
_ROWS_AT_ONCE = 4096


class OfflineBuffer:
    """One task's episodes, unpadded. On the CPU they are shared with `episodes`, not copied."""

    def __init__(self, episodes: Episodes, device: torch.device) -> None:
        self.episodes = episodes
        self._device = device
        previous_actions = np.roll(episodes.actions, 1, axis=0)
        previous_actions[episodes.starts] = NO_ACTION
        fields = {name: getattr(episodes, name) for name in ROW_FIELDS}
        fields["previous_actions"] = previous_actions
        fields |= {} if episodes.alive is None else {"alive": episodes.alive}
        self._fields: dict[str, Any] = {
            k: torch.from_numpy(v).to(device) for k, v in fields.items()
        }

        finals = episodes.starts + episodes.lengths
        self._active = episodes.living
        self._active[finals[episodes.terminated[finals - 1]]] = False
        living = self._active.sum(1)
        living[finals] = 0
        self._decisions_before = np.cumsum(living) - living  # [row]
        chunks = [slice(row, row + _ROWS_AT_ONCE) for row in range(0, len(living), _ROWS_AT_ONCE)]
        self._blank = np.concatenate(
            [blank_tokens(episodes.layout, episodes.obs[c], previous_actions[c]) for c in chunks]
        )

    def attach_advantages(self, advantages: NDArray[np.float32]) -> None:
        """Give later batches this number for each row."""
        self._fields["advantages"] = torch.from_numpy(advantages).to(self._device)

    def sample(
        self, generator: np.random.Generator, size: int, weighting: float = 0
    ) -> NDArray[np.int64]:
        """`size` episodes without replacement, or all of them if there are fewer."""
        count = len(self.episodes)
        chances = _chances(self._shortfalls, weighting) if weighting else None
        return generator.choice(count, min(size, count), replace=False, p=chances)

    def _scores(self) -> NDArray[np.float64]:
        """How good each episode is."""
        return self.episodes.returns

    @cached_property
    def _shortfalls(self) -> NDArray[np.float64]:
        """By how many deviations each episode's score lies below the upper quartile.

        The best quarter all have 0, so that a few lucky episodes never take over the samples.
        """
        returns = self._scores()
        gaps = np.maximum(np.quantile(returns, 0.75) - returns, 0)
        deviation = max(returns.std(), abs(returns).max() / 100)  # never mere rounding error
        shortfalls: NDArray[np.float64] = gaps / (deviation or 1)
        return shortfalls

    def batches(self, sampled: NDArray[np.int64], token_limit: int | None = None) -> list[Batch]:
        """The sampled episodes, in order, as equal batches of about `token_limit` tokens or fewer.

        The batches' losses add up to the loss of the whole sample.
        """
        layout = self.episodes.layout
        starts, lengths = self._spans(sampled)
        decisions = self._decisions_before[starts + lengths] - self._decisions_before[starts]
        tokens = np.cumsum(decisions) * (layout.n_agents + layout.n_enemies)
        count = 1 if token_limit is None else int(tokens[-1] // token_limit) + 1
        cuts = np.searchsorted(tokens, tokens[-1] * np.arange(1, count) / count, side="right")
        totals = int(lengths.sum()), int(decisions.sum())
        return [
            self._gather(ranges(starts[group], lengths[group] + 1), lengths[group], *totals)
            for group in np.split(np.arange(len(sampled)), cuts)
            if len(group)
        ]

    def _spans(self, sampled: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first row and the number of steps of each thing sampled."""
        return self.episodes.starts[sampled], self.episodes.lengths[sampled]

    def _gather(
        self, rows: NDArray[np.int64], lengths: NDArray[np.int64], steps: int, decisions: int
    ) -> Batch:
        index = upload(rows, self._device)
        return Batch(
            self.episodes.layout,
            **{name: field.index_select(0, index) for name, field in self._fields.items()},
            lengths=lengths,
            active=self._active[rows],
            blank=self._blank[rows],
            total_steps=steps,
            total_decisions=decisions,
        )


class WindowBuffer(OfflineBuffer):
    """Samples windows of `length` steps, with replacement. A batch holds each as an episode.

    A window may overhang either end of its episode, and is then shorter. So every step lies in
    `length` windows, and openings and endings are trained on as often as any other step.
    """

    def __init__(self, episodes: Episodes, device: torch.device, length: int) -> None:
        super().__init__(episodes, device)
        self._length = length
        self._counts = episodes.lengths + length - 1  # windows of each episode

    def sample(
        self, generator: np.random.Generator, size: int, weighting: float = 0
    ) -> NDArray[np.int64]:
        """`size` windows, [window, 2]: the episode, and the step after the window's last."""
        chances = _chances(self._shortfalls, weighting) * self._counts
        episodes = generator.choice(len(chances), size, p=chances / chances.sum())
        return np.stack([episodes, 1 + generator.integers(self._counts[episodes])], axis=1)

    def _spans(self, sampled: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        episodes, stops = sampled.T
        firsts = np.maximum(stops - self._length, 0)
        stops = np.minimum(stops, self.episodes.lengths[episodes])
        return self.episodes.starts[episodes] + firsts, stops - firsts

    def _gather(
        self, rows: NDArray[np.int64], lengths: NDArray[np.int64], steps: int, decisions: int
    ) -> Batch:
        batch = super()._gather(rows, lengths, steps, decisions)
        finals = np.cumsum(lengths + 1) - 1
        later = self.episodes.returns_to_go[rows[finals]].astype(np.float32)
        batch.reward.index_copy_(0, batch.upload(finals), batch.upload(later))
        return batch


class DecisionBuffer(WindowBuffer):
    """Samples single steps for a learner that never looks at the next one, and skips its agents.

    `opening_share` of an episode's score is the mean return of the episodes that open like it.
    """

    def __init__(self, episodes: Episodes, device: torch.device, opening_share: float = 0) -> None:
        super().__init__(episodes, device, 1)
        self._opening_share = opening_share

    def spread(self, size: int) -> NDArray[np.int64]:
        """As `sample`, but every step once, or `size` of them evenly spaced."""
        lengths = self.episodes.lengths
        every = np.stack(
            [np.arange(len(lengths)).repeat(lengths), ranges(np.ones_like(lengths), lengths)]
        )
        return np.asarray(every.T[np.unique(np.arange(size) * lengths.sum() // size)])

    def _scores(self) -> NDArray[np.float64]:
        share = self._opening_share
        return (1 - share) * self.episodes.returns + share * opening_returns(self.episodes)

    def _gather(
        self, rows: NDArray[np.int64], lengths: NDArray[np.int64], steps: int, decisions: int
    ) -> Batch:
        batch = super()._gather(rows, lengths, steps, decisions)
        batch.active[1::2] = False
        return batch


class StepBuffer(OfflineBuffer):
    """Samples single steps, with replacement. A batch holds each as an episode of one step.

    If `distinct`, steps with the same observations and actions count once.
    """

    def __init__(self, episodes: Episodes, device: torch.device, distinct: bool = False) -> None:
        super().__init__(episodes, device)
        self._steps = episodes.step_rows
        if distinct:
            keys = (episodes.obs[r].tobytes() + episodes.actions[r].tobytes() for r in self._steps)
            self._steps = np.sort([*dict(zip(keys, self._steps, strict=True)).values()])

    def sample(
        self, generator: np.random.Generator, size: int, weighting: float = 0
    ) -> NDArray[np.int64]:
        """The rows of `size` steps."""
        if weighting:
            shortfalls = np.repeat(self._shortfalls, self.episodes.lengths + 1)[self._steps]
            chances = _chances(shortfalls, weighting)
            return generator.choice(self._steps, size, p=chances)
        return self._steps[generator.integers(len(self._steps), size=size)]

    def batches(self, sampled: NDArray[np.int64], token_limit: int | None = None) -> list[Batch]:
        rows = (sampled[:, None] + (0, 1)).ravel()
        lengths, decisions = np.ones_like(sampled), int(self._active[sampled].sum())
        batch = self._gather(rows, lengths, len(sampled), decisions)
        batch.reward[1::2] = batch.terminated[1::2] = 0  # as in any episode's final row
        return [batch]


def _chances(shortfalls: NDArray[np.float64], weighting: float) -> NDArray[np.float64]:
    """Proportional to exp(-weighting * shortfall), and never quite 0."""
    weights: NDArray[np.float64] = np.exp(-np.minimum(weighting * shortfalls, 30))
    return weights / float(weights.sum())
