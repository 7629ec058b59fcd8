"""The next-observation loss on changes, against hand-computed numbers."""

import dataclasses

import numpy as np
import pytest
import torch

from sd_cql.components.entities import Entities, split_observation
from sd_cql.learners.reconstruction import change_scales, reconstruction_loss
from tests.training import make_learner, random_episodes, whole_batch

TASK = "2m_vs_1m"  # five features of each kind of entity


@pytest.fixture
def batch():
    """Agent 0 sees its features rise by 1 and then 7, but loses its ally. Agent 1 dies at once."""
    episodes = random_episodes(TASK, [2])
    alive = np.array([[1, 1], [1, 0], [1, 0]], bool)
    available = np.zeros_like(episodes.avail_actions)
    available[..., 0], available[..., 1] = ~alive, alive
    obs = np.ones_like(episodes.obs) * np.float32([[1, 4], [2, 0], [9, 0]])[..., None]
    obs[1:, :, episodes.layout.obs_columns("ally")] = 0
    return whole_batch(
        dataclasses.replace(episodes, obs=obs, avail_actions=available, actions=alive.astype(int))
    )


def constant(batch, value):
    vectors = torch.full((len(batch.agents), batch.layout.obs_size), value)
    return split_observation(batch.layout, vectors, batch.agents)


def test_scales_count_only_entities_that_stay_in_sight(batch):
    own, enemy, ally = change_scales([batch])
    assert own.tolist() == enemy.tolist() == pytest.approx([((1 + 49) / 2) ** 0.5] * 5)
    assert ally.tolist() == pytest.approx([1e-5] * 5)


def test_the_loss_is_the_error_of_the_scaled_change(batch):
    scales = Entities(*(torch.full((5,), each) for each in (1.0, 2.0, 1.0)))
    own, enemy = (3 - 1) ** 2 + (3 - 7) ** 2, (3 - 0.5) ** 2 + (3 - 3.5) ** 2
    expected = 5 * (own + enemy) / 15 / 3  # 15 columns, and 3 steps of living agents
    assert reconstruction_loss(batch, constant(batch, 3.0), scales) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_does_not_depend_on_the_features_units(seed):
    episodes = random_episodes("3m", [4, 2, 5], seed=seed)
    units = np.float32(np.random.default_rng(seed).uniform(0.1, 100))
    batches = map(whole_batch, (episodes, dataclasses.replace(episodes, obs=episodes.obs * units)))
    first, second = (reconstruction_loss(e, constant(e, 0.5), change_scales([e])) for e in batches)
    assert first.item() == pytest.approx(second.item(), rel=1e-4)


def test_a_round_has_one_scale_however_it_is_split():
    episodes = random_episodes("3m", [4, 2, 5])
    parts = [whole_batch(episodes.select(np.array(each))) for each in ([0], [1, 2])]
    torch.testing.assert_close(change_scales(parts), change_scales([whole_batch(episodes)]))


def test_the_learner_scales_by_the_whole_round():
    learner = make_learner("3m", algorithm="sd_cql", reconstruction="change")
    small, large = (whole_batch(random_episodes(task, [4, 3])) for task in ("3m", "5m"))
    learner.before_round([small, large])
    predicted = learner.agent.unroll(small, learner.agent.heads, stop_gradient=True).next_obs
    expected = reconstruction_loss(small, predicted, change_scales([small, large]))
    assert learner.losses(small)["reconstruction_loss"].item() == pytest.approx(expected.item())


def test_held_out_data_is_not_scaled_by_a_round_in_which_nothing_changed():
    learner, episodes = (
        make_learner("3m", algorithm="sd_cql", reconstruction="change"),
        random_episodes("3m", [4, 3]),
    )
    before = learner.losses(whole_batch(episodes))["reconstruction_loss"]
    still = dataclasses.replace(episodes, obs=np.ones_like(episodes.obs))
    learner.before_round([whole_batch(still)])
    assert learner.losses(whole_batch(episodes))["reconstruction_loss"] == before
