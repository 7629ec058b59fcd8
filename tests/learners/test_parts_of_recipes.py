"""Sampling by return, and weight decay."""

import dataclasses
import io

import numpy as np
import pytest
import torch

from sd_cql.datasets.buffers.offline import OfflineBuffer, StepBuffer
from sd_cql.runners.updates import update_once
from tests.training import CPU, make_learner, random_episodes


def with_returns(returns):
    episodes = random_episodes("3m", [1] * len(returns))
    reward = np.float32([returns, np.zeros(len(returns))]).T.ravel()
    return dataclasses.replace(episodes, reward=reward)


@pytest.mark.parametrize("buffer", [OfflineBuffer, StepBuffer])
def test_draws_favour_high_returns_up_to_the_upper_quartile(buffer):
    returns = np.array([0, 10, 10, 20, 60])  # the quartile is 20
    weights = np.exp(-2 * np.array([20, 10, 10, 0, 0]) / returns.std())
    source, generator = buffer(with_returns(returns), CPU), np.random.default_rng(0)
    drawn = np.concatenate([source.sample(generator, 1, 2) for _ in range(4000)])
    _, counts = np.unique(drawn, return_counts=True)
    assert counts / 4000 == pytest.approx(weights / weights.sum(), abs=0.025)


@pytest.mark.parametrize("returns", [[0, 0, 0], [20, 20.00001, 19.99999], [-1e30, 0, 1e30]])
def test_every_episode_can_still_be_drawn(returns):
    drawn = OfflineBuffer(with_returns(returns), CPU).sample(np.random.default_rng(0), 3, 100)
    assert sorted(drawn) == [0, 1, 2]


@pytest.mark.parametrize("optimizer", ["adam", "soap", "muon"])
def test_weight_decay_and_an_exact_restore(optimizer):
    def learner(**changes):
        return make_learner(algorithm="sd_cql_plus", optimizer=optimizer, **changes)

    def train(learner, updates):
        for _ in range(updates):
            update_once(learner, [OfflineBuffer(random_episodes("3m", [3, 4]), CPU)])
        return learner.agent.head.weight

    whole, stopped, resumed, file = learner(), learner(), learner(), io.BytesIO()
    train(stopped, 5)
    torch.save(stopped.training_state(), file)
    resumed.restore(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert torch.equal(train(resumed, 8), train(whole, 13))
    assert train(learner(weight_decay=50), 13).norm() < 0.5 * whole.agent.head.weight.norm()
