"""Intervals, and the summaries over task sets."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu, trim_mean

from sd_cql.reports import estimates
from sd_cql.reports.estimates import (
    estimate,
    interquartile_mean,
    mean_over_sets,
    probability_of_improvement,
)
from sd_cql.reports.tables import lay_out
from tests.reports.samples import report_of, write_run


def coverage(found, truth):
    return np.mean([each.interval[0] <= truth <= each.interval[1] for each in found])


@pytest.mark.parametrize("seeds", [3, 5])
def test_each_interval_covers_93_to_97_percent(seeds, monkeypatch):
    generator = np.random.default_rng(seeds)
    assert 0.93 <= coverage(estimate(generator.normal(60, 8, (seeds, 4000))), 60) <= 0.97
    monkeypatch.setattr(estimates, "_RESAMPLES", 200)
    means, deviations = np.array([[30.0, 50, 55, 60, 75, 90], [4, 8, 12, 6, 8, 3]])[..., None]
    studies = generator.normal(means, deviations, (1500, 6, seeds))
    middle = trim_mean(generator.normal(means, deviations, (6, 10**5)), 0.25, axis=None)
    assert 0.93 <= coverage(map(mean_over_sets, studies), means.mean()) <= 0.97
    assert 0.93 <= coverage(map(interquartile_mean, studies), middle) <= 0.97


def test_an_interval_by_hand():
    (found,) = estimate([[40], [50], [60]])
    assert found.interval == pytest.approx(
        (50 - 4.3027 * 10 / 3**0.5, 50 + 4.3027 * 10 / 3**0.5), 1e-4
    )


def test_the_summaries_are_those_of_rliable():
    ours, theirs = np.random.default_rng(0).integers(10, size=(2, 4, 5)).astype(float)
    assert interquartile_mean(ours).mean == pytest.approx(trim_mean(ours, 0.25, axis=None))
    chance = mannwhitneyu(ours, theirs, axis=1).statistic.mean() / 25
    assert probability_of_improvement(ours, theirs) == pytest.approx(chance)
    assert interquartile_mean([[0] * 9, [8]]).mean == pytest.approx(4)


@pytest.mark.parametrize("shape", [(2, 1), (2, 3), (3, 3), (5, 3), (14, 5)])
def test_the_interquartile_mean_cuts_whole_runs(shape):
    scores = np.random.default_rng(1).exponential(20, shape)
    assert interquartile_mean(scores).mean == pytest.approx(trim_mean(scores, 0.25, axis=None))


def test_only_a_mean_that_is_clear_of_the_others_is_bold(tmp_path):
    for seed in (1, 2, 3):
        write_run(tmp_path, seed, [0.9 + seed / 100, 0.5 + seed / 10, 0.1])
        write_run(tmp_path, seed, [0.5, 0.5, 0.3], algorithm="bc_t")
    (table,) = lay_out(report_of(tmp_path), task_intervals=False)
    assert [row.best for row in table.blocks[0]] == [{1}, set(), {0}]
    write_run(tmp_path, 1, 0.0, algorithm="odis")  # one seed has no interval to be clear of
    (table,) = lay_out(report_of(tmp_path), task_intervals=False)
    assert not any(row.best for row in table.blocks[0])
