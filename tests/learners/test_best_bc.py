"""Cloning the best episodes only."""

import numpy as np
import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.experiment.settings.configure import configure
from sd_cql.learners.bc import best_episodes
from sd_cql.runners.updates import build_learner
from tests.training import CPU, random_episodes


def with_returns(returns):
    episodes = random_episodes("3m", [1] * len(returns))
    episodes.reward[episodes.starts] = returns
    return episodes


@pytest.mark.parametrize(
    ("returns", "share", "kept"),
    [
        ([3, 9, 1, 7], 0.5, [9, 7]),
        ([-3, -9, -1, -7], 0.25, [-1]),
        ([3, 9, 1, 7], 0, [9]),
        ([3, 9, 1, 7], 1, [3, 9, 1, 7]),
        ([20.00001, 19.9, 19.99999, 20], 0.25, [20, 20, 20]),
    ],
)
def test_the_best_share_and_its_ties_are_kept(returns, share, kept):
    assert best_episodes(with_returns(returns), share).returns == pytest.approx(kept, abs=1e-4)


def test_the_learner_trains_on_the_best_tenth():
    task, config = find_task("3m"), configure("bc_best", None, {"task_set": "toy", "seed": 0})
    learner = build_learner(config, task.layout.family, CPU, {task: with_returns(np.arange(20))})
    assert learner.episodes[task].returns.tolist() == [18, 19]
