"""The parts that sd_cql_plus adds: its agent, weighted draws and weight decay."""

import dataclasses
import io

import numpy as np
import pytest
import torch

from sd_cql.components.entities import Entities
from sd_cql.config.yaml_files import shipped
from sd_cql.datasets.buffers.offline import OfflineBuffer, StepBuffer
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.updates import update_once
from tests.training import CPU, make_learner, random_episodes, whole_batch


def with_returns(returns):
    episodes = random_episodes("3m", [1] * len(returns))
    reward = np.float32([returns, np.zeros(len(returns))]).T.ravel()
    return dataclasses.replace(episodes, reward=reward)


@pytest.mark.parametrize("seed", range(3))
def test_the_agent_ignores_order_blanks_and_a_doubling_of_both_teams(seed):
    agent = make_learner("3m", algorithm="sd_cql_plus").agent
    own, enemy, ally = whole_batch(random_episodes("3m", [6], seed)).tokens(agent.extras)
    expected = agent(Entities(own, enemy, ally), None)[0]
    grown = (torch.cat([each.flip(1), each, each[:, :1] * 0], dim=1) for each in (enemy, ally))
    found = agent(Entities(own, *grown), None)[0]
    torch.testing.assert_close(found[:, [0, 1, 2, 3, 4, 5, 8, 7, 6]], expected)
    torch.testing.assert_close(found[:, 9:12], expected[:, 6:])


@pytest.mark.parametrize(
    ("task", "focus_fire", "alike"),
    [("3m", True, True), ("3m", False, False), ("2s3z", True, False)],
)
def test_a_team_of_one_type_ranks_enemies_alike_from_anywhere(task, focus_fire, alike):
    agent = make_learner(task, algorithm="sd_cql_plus", focus_fire=focus_fire).agent
    own, enemy, ally = whole_batch(random_episodes(task, [6])).tokens(agent.extras)
    moved = enemy.clone()
    moved[..., [1, 2, 3, -1]] = torch.rand(4, generator=torch.Generator().manual_seed(0))
    here, there = (agent(Entities(own, each, ally), None)[0][:, 6:] for each in (enemy, moved))
    assert torch.allclose(here.softmax(-1), there.softmax(-1), atol=1e-5) == alike


def test_one_recipe_serves_every_task_set():
    battles = [name for name in shipped("task_sets") if not name.startswith(("cn", "four"))]
    first, *others = (configure("sd_cql_plus", None, {"task_set": name}) for name in battles)
    assert all(each.components == first.components for each in others)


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
