"""Means, deviations and bootstrap intervals over seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

RESAMPLES = 10_000
MEANS = ("source", "unseen", "overall")
_DRAWS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Estimate:
    """In percent. One seed gives neither a deviation nor an interval."""

    mean: float
    deviation: float | None = None
    interval: tuple[float, float] | None = None


def role_means(rates: Mapping[str, float], roles: Mapping[str, str]) -> dict[str, float]:
    """Each of `MEANS` that has tasks, and a rate for all of them. Tasks have equal weight."""
    tasks = {name: [task for task in roles if name in (roles[task], "overall")] for name in MEANS}
    return {
        name: fmean(rates[task] for task in members)
        for name, members in tasks.items()
        if members and rates.keys() >= set(members)
    }


def estimate(samples: Sequence[Sequence[float]]) -> list[Estimate]:
    """One estimate per column of `samples`, [seed, figure]. Always the same for the same samples.

    The interval holds the middle 95% of the means of seeds drawn with replacement.
    """
    values = np.array(samples, np.float64)
    seeds = len(values)
    if seeds == 1:
        return [Estimate(each) for each in values[0].tolist()]
    rng = np.random.default_rng(0)
    at_once = max(1, _DRAWS_AT_ONCE // values.size)
    resampled = [
        values[rng.integers(seeds, size=(seeds, min(at_once, RESAMPLES - done)))].mean(axis=0)
        for done in range(0, RESAMPLES, at_once)
    ]
    low, high = np.percentile(np.concatenate(resampled), [2.5, 97.5], axis=0).tolist()
    means, deviations = values.mean(axis=0).tolist(), values.std(axis=0, ddof=1).tolist()
    return list(map(Estimate, means, deviations, zip(low, high, strict=True)))
