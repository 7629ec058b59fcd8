"""QMIX's networks, its target schedule and its exploration. Its loss is in test_losses.py."""

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.controllers.exploration import EpsilonGreedyPolicy
from sd_cql.controllers.policy import AgentPolicy
from sd_cql.datasets.buffers.replay import ReplayBuffer
from sd_cql.runners.episode_runner import record
from sd_cql.utils.errors import InputError
from tests.datasets.samples import assert_same
from tests.training import make_learner, random_episodes, whole_batch


def test_the_agent_reads_the_observation_the_previous_action_and_its_id():
    agent = make_learner("2s3z", algorithm="qmix").agent
    batch = whole_batch(random_episodes("2s3z", [3], dead=0))
    seen = []
    agent.embedding.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    agent.values(batch)
    actions = batch.at_agent_steps(batch.previous_actions)[:, None]
    pymarl = [
        batch.at_agent_steps(batch.obs),
        actions == torch.arange(11),
        actions >= 6,
        (batch.cells % 5)[:, None] == torch.arange(5),
    ]

    def columns(table):
        return sorted(table.T.tolist())

    assert columns(seen[0]) == columns(torch.cat(pymarl, dim=1))


def test_the_mixer_by_hand():
    mixer = make_learner("2m", algorithm="qmix", mixing_embed_dim=1).mixer
    with torch.no_grad():
        for weight in mixer.parameters():
            weight.zero_()
        mixer.first_weight.output.bias[:] = torch.tensor([2.0, -3])
        mixer.first_bias.bias[:] = 1
        mixer.second_weight.output.bias[:] = -0.5
        mixer.state_value.output.bias[:] = 10
    batch = whole_batch(random_episodes("2m", [1]))
    values = torch.tensor([[[1.0, -1], [2, 0]]])  # two joint actions
    expected = [0.5 * (2 + 6 + 1) + 10, 0.5 * (np.exp(-2 + 1) - 1) + 10]
    assert mixer(values, batch, batch.steps)[0].tolist() == pytest.approx(expected)


def test_targets_are_copied_by_episodes_and_steps_are_the_environments():
    learner = make_learner(algorithm="qmix", target_update_interval=20)
    batch, copied = whole_batch(random_episodes("3m", [3, 2])), []
    for _ in range(6):
        learner.episodes_since_copy += 8
        learner.advance([[batch]], 100)
        copied.append(torch.equal(learner.agent.head.weight, learner.target_agent.head.weight))
    assert copied == [False, False, True] * 2
    assert learner.step == 600


def test_epsilon_falls_in_a_line_and_then_stays():
    settings = make_learner(algorithm="qmix").config.online
    found = [settings.epsilon(step) for step in (0, 50_000, 100_000, 10**7)]
    assert found == pytest.approx([1, 0.525, 0.05, 0.05])


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_exploration_is_uniform_over_available_actions_and_remembered(epsilon):
    agent = make_learner(algorithm="qmix").agent
    team = EpsilonGreedyPolicy(agent, agent.layout.family, epsilon, seed=0)
    episodes, _ = record(sd_cql.make_env("3m", 64, threads=1), team)
    batch = whole_batch(episodes)
    available = batch.at_agent_steps(batch.avail_actions)
    best = agent.values(batch).where(available, -torch.inf).argmax(-1)
    strayed = (best != batch.at_agent_steps(batch.actions)).double().mean()
    expected = epsilon * (1 - 1 / available.sum(-1)).mean()
    assert strayed == pytest.approx(expected.item(), abs=0.03 if epsilon else 0.002)


def test_a_team_of_one_map_refuses_another():
    agent = make_learner(algorithm="qmix").agent
    with pytest.raises(InputError, match="plays only 3 agents against 3"):
        AgentPolicy(agent, agent.layout.family).reset(sd_cql.make_env("4m"))


def test_the_replay_buffer_keeps_the_latest_episodes_in_order():
    episodes, buffer = random_episodes("3m", range(1, 8)), ReplayBuffer(4)
    for group in np.split(np.arange(7), [3]):
        buffer.add(episodes.select(group), group >= 5)
    latest, win_rate = buffer.latest(3)
    assert_same(latest, episodes.select(np.arange(4, 7)))
    assert (win_rate, buffer.latest(0)[1], buffer.latest(9)[1]) == (2 / 3, 0.5, 0.5)
    assert sorted(buffer.sample(np.random.default_rng(0), 4).lengths) == [4, 5, 6, 7]
