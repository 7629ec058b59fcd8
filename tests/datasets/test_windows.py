"""Training on windows, and on rewards of any scale."""

import dataclasses

import numpy as np
import pytest
import torch

from sd_cql.datasets.buffers.offline import WindowBuffer
from sd_cql.datasets.rewards import normalised
from sd_cql.experiment.settings.configure import configure
from sd_cql.learners.returns import lambda_returns
from sd_cql.runners.batch_sources import DatasetSource
from sd_cql.runners.updates import build_buffers
from sd_cql.utils.errors import InputError
from tests.training import (
    CPU,
    assert_same,
    losses_and_gradients,
    make_learner,
    random_episodes,
    train_on,
    whole_batch,
)

RECURRENT = ("sd_cql", "sd_cql_e2e", "bc_t", "bc_r", "updet", "odis", "stairs")


def with_rewards(*episodes):
    reward = np.float32([each for rewards in episodes for each in (*rewards, 0)])
    return dataclasses.replace(random_episodes("3m", list(map(len, episodes))), reward=reward)


def test_windows_are_cut_at_both_ends_and_know_what_lies_around_them():
    episodes = with_rewards([1, 2], [3, 4, 5, 6])
    (batch,) = WindowBuffer(episodes, CPU, 2).batches(np.array([[1, 1], [1, 3], [1, 5]]))
    assert batch.lengths.tolist() == [1, 2, 1]
    assert batch.reward[batch.steps].tolist() == [3, 4, 5, 6]
    assert batch.returns_to_go[batch.steps].tolist() == [18, 15, 11, 6]
    assert batch.previous_actions[0].tolist() == [-1] * 3
    assert batch.previous_actions[2].tolist() == episodes.actions[3].tolist()
    # Only the episode's real end is terminal: 3 + 10/2; 4 + 10/2/2 + 10/2/2; 5 + 10/2; 6.
    assert lambda_returns(batch, torch.full((4,), 10.0), 0.5, 0.5).tolist() == [8, 9, 10, 6]


@pytest.mark.parametrize("length", [1, 3, 9])
def test_every_step_is_drawn_equally_often(length):
    buffer = WindowBuffer(with_rewards([0, 1], [2, 3, 4, 5, 6]), CPU, length)
    (batch,) = buffer.batches(buffer.sample(np.random.default_rng(0), 4000))
    shares = np.bincount(batch.reward[batch.steps].long()) / batch.total_steps
    assert shares == pytest.approx([1 / 7] * 7, abs=0.015)


def test_windows_favour_high_returns():
    buffer = WindowBuffer(with_rewards([0, 0], [1, 1]), CPU, 2)
    assert buffer.sample(np.random.default_rng(0), 100, weighting=10)[:, 0].all()


@pytest.mark.parametrize("algorithm", RECURRENT)
def test_a_window_around_an_episode_is_that_episode(algorithm):
    episodes = random_episodes("3m", [3, 5], cut_short=[1])
    windows = WindowBuffer(episodes, CPU, 5).batches(np.array([[0, 4], [1, 5]]))
    learner = make_learner(algorithm=algorithm, step=0)
    expected = losses_and_gradients(learner, [whole_batch(episodes)])
    assert_same(losses_and_gradients(learner, windows), expected)


@pytest.mark.parametrize("algorithm", RECURRENT)
def test_the_tuned_path_matches_the_plain_one_on_windows(algorithm):
    buffer = WindowBuffer(random_episodes("3m", [7, 9]), CPU, 3)
    batches = buffer.batches(buffer.sample(np.random.default_rng(0), 6), token_limit=100)
    tuned, plain = (make_learner(algorithm=algorithm, step=0, tuned=each) for each in (True, False))
    assert len(batches) > 1
    assert_same(losses_and_gradients(tuned, batches), losses_and_gradients(plain, batches))


def test_the_setting_chooses_windows():
    (buffer,) = build_buffers(make_learner(sequence_length=2), [random_episodes("3m", [9])])
    assert buffer.batches(buffer.sample(np.random.default_rng(0), 20))[0].lengths.max() == 2


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [([1, 3], [5, 15]), ([-1, -1], [-10, -10]), ([2, -2], [20, -20]), ([0, 0], [0, 0])],
)
def test_the_largest_return_becomes_20(rewards, expected):
    assert normalised(with_rewards(rewards)).reward.tolist() == [*expected, 0]


def first_updates(algorithm, factor, **settings):
    episodes = random_episodes("3m", [4, 6, 5, 3, 7, 4])
    episodes = dataclasses.replace(episodes, reward=episodes.reward * np.float32(factor))
    learner = train_on(episodes, algorithm, batch_size=4, t_max=2, **settings)
    (batches,) = DatasetSource(learner, None).next(np.random.default_rng(0))
    return losses_and_gradients(learner, batches)


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("sd_cql_e2e", {}),
        ("relational", {"probe_steps": 5, "critic_steps": 5, "min_exploration": 0}),
    ],
)
def test_the_scale_of_rewards_leaves_the_first_updates_the_same(algorithm, settings, factor):
    expected = first_updates(algorithm, 1, **settings)
    assert {"td_loss", "advantage_loss"} & expected[0].keys()
    assert_same(first_updates(algorithm, factor, **settings), expected)


def test_without_normalising_it_does_not():
    small, large = (first_updates("sd_cql_e2e", k, normalise_rewards=False)[0] for k in (1, 100))
    assert large["td_loss"] > 100 * small["td_loss"]


@pytest.mark.parametrize(
    ("algorithm", "environment", "key"),
    [
        ("bc", "four_rooms", "sequence_length"),
        ("relational", None, "sequence_length"),
        ("bc_r", None, "normalise_rewards"),
        ("qmix", "sc2", "normalise_rewards"),
    ],
)
def test_what_cannot_apply_is_refused(algorithm, environment, key):
    with pytest.raises(InputError, match=f"leave {key} out|set {key}=False"):
        configure(algorithm, environment, {key: "1"})
