"""Means, deviations and 95% intervals over seeds, and rliable's summaries over task sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

MEANS = ("source", "unseen", "overall")
_RESAMPLES = 2000
_UNBOUNDED = (-math.inf, math.inf)

Bounds = tuple[float, float]
Strata = Sequence[Sequence[float]]  # for each task set, each seed's score


@dataclass(frozen=True)
class Estimate:
    """One seed gives neither a deviation nor an interval."""

    mean: float
    deviation: float | None = None
    interval: Bounds | None = None


def role_means(scores: Mapping[str, float], roles: Mapping[str, str]) -> dict[str, float]:
    """Each of `MEANS` that has tasks, and a score for all of them. Tasks have equal weight."""
    tasks = {name: [task for task in roles if name in (roles[task], "overall")] for name in MEANS}
    return {
        name: fmean(scores[task] for task in members)
        for name, members in tasks.items()
        if members and scores.keys() >= set(members)
    }


def estimate(samples: ArrayLike, bounds: Bounds = _UNBOUNDED) -> list[Estimate]:
    """One estimate per column of `samples`, [seed, figure], with Student's t interval."""
    values = np.array(samples, np.float64)
    seeds = len(values)
    if seeds == 1:
        return [Estimate(each) for each in values[0].tolist()]
    pairs = zip(values.mean(axis=0).tolist(), values.std(axis=0, ddof=1).tolist(), strict=True)
    return [
        Estimate(mean, deviation, _interval(mean, deviation / seeds**0.5, seeds - 1, bounds))
        for mean, deviation in pairs
    ]


def mean_over_sets(strata: Strata, bounds: Bounds = _UNBOUNDED) -> Estimate:
    """Each task set has equal weight. The interval is Welch's."""
    mean = fmean(map(fmean, strata))
    if min(map(len, strata)) == 1:
        return Estimate(mean)
    variances = np.array([np.var(each, ddof=1) / len(each) for each in strata]) / len(strata) ** 2
    freedom = _degrees_of_freedom(variances, strata)
    return Estimate(mean, None, _interval(mean, variances.sum() ** 0.5, freedom, bounds))


def interquartile_mean(strata: Strata, bounds: Bounds = _UNBOUNDED) -> Estimate:
    """The mean of the middle half of all runs, where each task set has equal weight.

    As in rliable, a whole number of runs is cut from each end: a quarter, rounded down.
    Its standard error is from a bootstrap within task sets, each widened by sqrt(n / (n - 1)).
    """
    n_runs = sum(map(len, strata))
    middle = partial(_trimmed_mean, cut=n_runs // 4 / n_runs)
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in strata]) / len(strata)
    mean = float(middle(np.concatenate(strata)[None], weights)[0])
    if min(map(len, strata)) == 1:
        return Estimate(mean)
    generator, draws = np.random.default_rng(0), []
    for each in map(np.array, strata):
        widened = each.mean() + (each - each.mean()) * (len(each) / (len(each) - 1)) ** 0.5
        draws.append(generator.choice(widened, (_RESAMPLES, len(each))))
    error = float(middle(np.hstack(draws), weights).std())
    variances = np.array([np.var(each, ddof=1) / len(each) for each in strata])
    freedom = _degrees_of_freedom(variances, strata)
    return Estimate(mean, None, _interval(mean, error, freedom, bounds))


def probability_of_improvement(ours: Strata, theirs: Strata) -> float:
    """That a run of ours scores more than one of theirs on a random task set. A tie counts half."""
    pairs = zip(ours, theirs, strict=True)
    return fmean((np.sign(np.subtract.outer(a, b)).mean() + 1) / 2 for a, b in pairs)


def _trimmed_mean(
    scores: NDArray[np.float64], weights: NDArray[np.float64], cut: float
) -> NDArray[np.float64]:
    """From [draw, run] to [draw], without this share of the weight at each end."""
    order = scores.argsort(axis=1)
    ends = weights[order].cumsum(axis=1).clip(cut, 1 - cut)
    shares = np.diff(ends, axis=1, prepend=cut) / (1 - 2 * cut)
    return np.asarray((np.take_along_axis(scores, order, 1) * shares).sum(axis=1))


def _degrees_of_freedom(variances: NDArray[np.float64], strata: Strata) -> float:
    spread = sum(v**2 / (len(each) - 1) for v, each in zip(variances, strata, strict=True))
    return float(variances.sum() ** 2 / spread) if spread else 1


def _interval(mean: float, error: float, freedom: float, bounds: Bounds) -> Bounds:
    margin = float(stdtrit(freedom, 0.975) * error)
    return max(mean - margin, bounds[0]), min(mean + margin, bounds[1])
