"""From scores to a distribution, and from that to an action."""

from math import exp, log

import numpy as np
import pytest
import torch

from sd_cql.components.distribution import ActionDistribution
from sd_cql.controllers.selection import memory_size, select

OPEN = torch.tensor([[True, False, True]])


def probabilities(scores, kind):
    distribution = ActionDistribution.of(torch.tensor([scores]), OPEN, kind)
    return distribution.log_probabilities.exp()[0].tolist()


@pytest.mark.parametrize("kind", ["logits", "both"])
def test_logits_give_their_softmax_over_the_available_actions(kind):
    assert probabilities([0, 9, log(3)], kind) == pytest.approx([0.25, 0, 0.75])


@pytest.mark.parametrize("unit", [0.01, 1.0, 1000.0])
def test_values_give_one_distribution_in_any_unit(unit):
    worse = 1 / (1 + exp(8))  # two standard deviations below, at a temperature of a quarter
    found = probabilities([3 * unit, 99.0, 5 * unit], "values")
    assert found == pytest.approx([worse, 0, 1 - worse], rel=1e-3)
    assert probabilities([unit, 0.0, unit], "values") == pytest.approx([0.5, 0, 0.5])


def test_a_sample_is_the_quantile_and_always_available():
    uniform = torch.tensor([0, 0.24, 0.26, 1 - 2**-24, 0.5])
    scores = torch.tensor([[9, 0, 9, log(3), 9]] * 4 + [[torch.nan] * 5])
    available = torch.tensor([False, True, False, True, False]).expand(5, -1)
    sampled = ActionDistribution.of(scores, available, "logits").sample(uniform)
    assert sampled.tolist() == [1, 1, 3, 3, 1]


def sampled_steps(observations, best_actions):
    """The steps at which `auto` samples. The random number is one that picks the last action."""
    memory, steps = torch.zeros(1, memory_size("auto")), []
    for step, (obs, best) in enumerate(zip(observations, best_actions, strict=False)):
        scores = torch.eye(9)[None, best]
        distribution = ActionDistribution.of(scores, scores >= 0, "logits")
        obs, uniform = torch.tensor(obs, dtype=torch.float32).view(1, -1), torch.tensor([0.999])
        action, memory = select("auto", distribution, obs, memory, uniform)
        steps += [step] * (action.item() != best)
    return steps


VARIED = [step % 7 for step in range(200)]  # best actions in no short cycle


@pytest.mark.parametrize("period", [2, 9, 64])
def test_auto_samples_when_an_observation_comes_back(period):
    observations = [[0, step % period] for step in range(period + 3)]
    assert sampled_steps(observations, VARIED) == [period, period + 1, period + 2]


def test_auto_lets_an_observation_stand_for_one_step():
    assert sampled_steps([[0], [0], [1], [1], [1], [1]], VARIED) == [4, 5]


def test_auto_never_samples_while_there_is_progress():
    tiny_steps = [[1e6, 1e-3 * step] for step in range(200)]
    assert sampled_steps(tiny_steps, VARIED) == []
    assert sampled_steps(np.eye(200), VARIED) == []


@pytest.mark.parametrize("period", [1, 2, 3, 4])
def test_neither_a_clock_nor_noise_hides_a_deadlock(period):
    noise = np.random.default_rng(0).normal(size=30)
    best = [step % period for step in range(15)] + [5, 6, 7, 5, 7, 6, 4] * 3
    assert sampled_steps([*enumerate(noise)], best) == [*range(period + 5, 20)]
