"""Each loss on one episode small enough to work out by hand.

Two agents play two steps, for rewards 1 and 2; the second agent dies after the first step.
Only actions 1 and 2 are available to the living. The mixer is the sum, and gamma is 0.5.

                        online values   target values   dataset action
    step 0, agent 0     1  3            0  0            1
    step 0, agent 1     2  0            0  0            2
    step 1, agent 0     5  4            7  9            2

So Q_tot is 1 and 4 for the dataset's actions, and 5 and 5 for the greedy ones. Double Q-learning
bootstraps from 7, the target's value of the online network's choice.
"""

import copy
import dataclasses
from math import e, log

import numpy as np
import pytest
import torch

from sd_cql.components.entities import split_observation, state_tokens
from sd_cql.learners import sd_cql
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.odis import gumbel_softmax
from sd_cql.learners.returns import lambda_returns
from sd_cql.learners.stairs import dropped_tokens
from sd_cql.modules.agents.sd_cql import Unrolled
from tests.training import make_learner, random_episodes, whole_batch

TASK = "2m_vs_1m"
ONLINE = torch.tensor([[1.0, 3], [2, 0], [5, 4]])
TARGET = torch.tensor([[0.0, 0], [0, 0], [7, 9]])
ONE_STEP_ERROR = ((1 - (1 + 0.5 * 7)) ** 2 + (4 - 2) ** 2) / 2
GREEDY_GAP = ((5 - 1) + (5 - 4)) / 2
CROSS_ENTROPY = (2 * log(1 + e**2) + log(1 + e)) / 3


def all_actions(values):
    """Unavailable actions look best, and must never count."""
    return torch.nn.functional.pad(values, (1, 4), value=100)


@pytest.fixture
def batch():
    episodes = random_episodes(TASK, [2])
    alive = np.array([[1, 1], [1, 0], [1, 0]], bool)
    available = np.zeros_like(episodes.avail_actions)
    available[..., 0], available[..., 1], available[..., 2] = ~alive, alive, alive
    obs = np.ones_like(episodes.obs) * np.float32([[9, 9], [1, 0], [2, 0]])[..., None]
    actions, reward = np.array([[1, 2], [2, 0], [1, 0]]), np.float32([1, 2, 0])
    return whole_batch(
        dataclasses.replace(
            episodes, obs=obs, avail_actions=available, actions=actions, reward=reward
        )
    )


def q_learner(algorithm, **settings):
    return make_learner(TASK, algorithm=algorithm, mixer="sum", gamma=0.5, **settings)


def assert_metrics(losses, **expected):
    assert {name: losses[name].item() for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("algorithm", ["bc_t", "bc_r"])
def test_cloning(batch, algorithm):
    learner = make_learner(TASK, algorithm=algorithm)
    learner.agent.values = lambda *_, **__: all_actions(ONLINE)
    assert_metrics(learner.losses(batch), loss=CROSS_ENTROPY, action_accuracy=0)
    learner.agent.values = lambda *_, **__: all_actions(torch.tensor([[1.0, 0]] * 3))
    assert_metrics(learner.losses(batch), action_accuracy=1 / 3)


def test_updet(batch):
    learner = q_learner("updet")
    learner.agent.values = lambda *_, **__: all_actions(ONLINE)
    learner.target_agent.values = lambda *_, **__: all_actions(TARGET)
    assert_metrics(learner.losses(batch), loss=20.625, td_loss=ONE_STEP_ERROR, cql_loss=GREEDY_GAP)


@pytest.mark.parametrize(
    ("estimator", "conservative"),
    [
        ("logsumexp", (log(e + e**5 + e**3) - 1 + log(2 * e**4 + e**5) - 4) / 2),
        ("mean", ((5 + 3) / 2 - 1 + (5 + 4) / 2 - 4) / 2),
    ],
)
def test_sd_cql(batch, monkeypatch, estimator, conservative):
    learner = q_learner("sd_cql", bc_weight=0.3, cql_weight=2, cql_estimator=estimator)
    zeros = split_observation(batch.layout, torch.zeros(3, batch.layout.obs_size), batch.agents)
    unrolled = Unrolled(all_actions(ONLINE), all_actions(TARGET), zeros)
    learner.agent.unroll = lambda *_, **__: unrolled
    drawn = torch.tensor([[[2, 2], [1, 2]], [[1, 2], [0, 0]]])  # Q_tot: 5, 3; then 5, 4
    monkeypatch.setattr(sd_cql, "sample_available", lambda *_: drawn)
    first_target = 1 + 0.5 * (0.4 * 7 + 0.6 * 2)
    error = ((1 - first_target) ** 2 + (4 - 2) ** 2) / 2
    reconstruction = (1**2 + 0**2 + 2**2) / 3
    assert_metrics(
        learner.losses(batch),
        td_loss=error,
        cql_loss=conservative,
        bc_loss=CROSS_ENTROPY,
        reconstruction_loss=reconstruction,
        loss=0.7 * (error + 2 * conservative) + 0.3 * CROSS_ENTROPY + reconstruction,
    )


def test_odis_discovering_skills(batch):
    learner = q_learner("odis", kl_weight=0.6)
    learner.skill_logits = lambda _: torch.tensor([2.0, 1, 1]).log().expand(3, 2, 3)
    learner.agent.decode = lambda *_, **__: all_actions(ONLINE)
    divergence = 0.5 * log(0.5 * 3) + 2 * 0.25 * log(0.25 * 3)
    assert_metrics(
        learner.losses(batch), kl_loss=divergence, loss=CROSS_ENTROPY + 0.6 / 3 * divergence
    )


def test_odis_choosing_skills(batch):
    """Two skills stand for the two actions, and every linear layer is the identity."""
    learner = q_learner("odis", step=0, skill_dim=2, entity_embed_dim=2, distribution_weight=2)
    for layer in (
        learner.agent.skill_values,
        learner.target_agent.skill_values,
        learner.skill_head,
    ):
        layer.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    learner.skill_logits = lambda _: torch.eye(2)[(batch.actions - 1).clamp(min=0)]
    learner.agent.observe = lambda *_, **__: ONLINE
    learner.target_agent.observe = lambda *_, **__: TARGET
    assert_metrics(
        learner.losses(batch),
        distribution_loss=CROSS_ENTROPY,
        loss=ONE_STEP_ERROR + 5 * GREEDY_GAP + 2 * CROSS_ENTROPY,
    )


def test_stairs_learns_with_hidden_tokens_and_makes_targets_without(batch):
    learner = q_learner("stairs")
    whole_view = ONLINE.flip(1)  # prefers the action that the target values at 9
    learner.agent.values = lambda *_, dropped=None: all_actions(
        whole_view if dropped is None else ONLINE
    )
    learner.target_agent.values = lambda _: all_actions(TARGET)
    error = ((1 - (1 + 0.5 * 9)) ** 2 + (4 - 2) ** 2) / 2
    assert_metrics(learner.losses(batch), td_loss=error, loss=error + CROSS_ENTROPY)


def test_dropout_spares_the_own_token_and_the_attacked_enemy():
    batch = whole_batch(random_episodes("3m_vs_5m", [60] * 8))
    generator = torch.Generator().manual_seed(0)
    spared = ~dropped_tokens(batch, 1, generator)
    expected = torch.eye(11, dtype=torch.bool)[batch.at_agent_steps(batch.actions)][:, 6:]
    assert spared[:, 0].all()
    assert torch.equal(spared[:, 1:6], expected)
    assert not spared[:, 6:].any()
    assert dropped_tokens(batch, 0.1, generator)[:, 6:].float().mean() == pytest.approx(0.1, 0.2)


def test_gumbel_samples_peak_as_often_as_their_probabilities_say():
    logits = torch.tensor([0.6, 0.3, 0.1]).log().expand(20_000, 3)
    peaks = gumbel_softmax(logits, torch.Generator().manual_seed(0)).argmax(-1)
    assert (peaks.bincount() / 20_000).tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.01)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("td_lambda", [0, 0.6, 1])
def test_lambda_returns_follow_their_recursion(seed, td_lambda):
    rng = np.random.default_rng(seed)
    episodes = random_episodes("1m", rng.integers(1, 9, 4), seed, cut_short=[1, 2])
    next_values = rng.normal(size=episodes.lengths.sum())
    expected, step = [], 0
    for start, length in zip(episodes.starts, episodes.lengths, strict=True):
        later, backwards = next_values[step + length - 1], []
        for time in reversed(range(length)):
            blend = (1 - td_lambda) * next_values[step + time] + td_lambda * later
            later = episodes.reward[start + time]
            later += 0.9 * (1 - episodes.terminated[start + time]) * blend
            backwards.append(later)
        expected += backwards[::-1]
        step += length
    returns = lambda_returns(whole_batch(episodes), torch.tensor(next_values), 0.9, td_lambda)
    assert returns.tolist() == pytest.approx(expected, abs=1e-6)


def test_each_episode_has_its_own_return_to_go():
    episodes = random_episodes("2m", [2, 3], dead=0)
    episodes = dataclasses.replace(episodes, reward=np.float32([1, 2, 0, 10, 20, 30, 0]))
    batch, agent = whole_batch(episodes), make_learner("2m", algorithm="bc_r").agent
    read = batch.by_row(batch.tokens(agent.extras).own[:, 0, -1])
    assert read.T.tolist() == [[3, 2, 0, 60, 50, 30, 0]] * 2


@pytest.mark.parametrize(("td_lambda", "first_target"), [(0, 1 + 0.5 * 7), (0.6, 1 + 0.5 * 4)])
def test_qmix(batch, td_lambda, first_target):
    learner = q_learner("qmix", td_lambda=td_lambda)
    learner.agent.values = lambda *_, **__: all_actions(ONLINE)
    learner.target_agent.values = lambda *_, **__: all_actions(TARGET)
    error = ((1 - first_target) ** 2 + (4 - 2) ** 2) / 2
    assert_metrics(learner.losses(batch), loss=error / 2, q_taken_mean=2.5)


def test_sd_cql_plus(batch):
    learner = q_learner("sd_cql_plus", td_lambda=0, bc_weight=0.9)
    learner.agent.values = lambda *_, **__: all_actions(ONLINE)
    learner.target_agent.values = lambda *_, **__: all_actions(TARGET)
    loss = 0.1 * ONE_STEP_ERROR + 0.9 * CROSS_ENTROPY
    assert_metrics(learner.losses(batch), loss=loss, reconstruction_loss=0)


@pytest.mark.parametrize("td_lambda", [0, 0.6, 1])
def test_lambda_returns_of_long_episodes_follow_the_recursion(td_lambda):
    batch = whole_batch(random_episodes("1m", [600, 3, 257], cut_short=[2]))
    values = torch.randn(860, generator=torch.Generator().manual_seed(0))
    rewards, ended = (each[batch.steps].tolist() for each in (batch.reward, batch.terminated))
    expected, later = [], 0
    for step in reversed(range(860)):
        value = values[step].item()
        ahead = value if step in (599, 602, 859) else (1 - td_lambda) * value + td_lambda * later
        later = rewards[step] + 0.99 * ahead * (not ended[step])
        expected.insert(0, later)
    found = lambda_returns(batch, values, 0.99, td_lambda)
    assert found.tolist() == pytest.approx(expected, abs=1e-4)


def cfcql(**settings):
    learner = q_learner("cfcql", step=0, td_lambda=0, cql_weight=2, **settings)
    learner.agent.values = lambda *_: all_actions(ONLINE)
    learner.target_agent.values = lambda *_: all_actions(TARGET)
    return learner


def test_cfcqls_penalty_with_a_sum_and_equal_shares_is_the_cloning_loss(batch):
    expected = {"cql_loss": CROSS_ENTROPY, "loss": ONE_STEP_ERROR / 2 + 2 * CROSS_ENTROPY}
    assert_metrics(cfcql(kl_temperature=0).losses(batch), **expected)
    larger = whole_batch(random_episodes("2s3z", [5, 3, 7], cut_short=[1]))
    learner = make_learner("2s3z", algorithm="cfcql", step=0, mixer="sum", kl_temperature=0)
    cloning = bc_loss(larger, learner.agent.values(larger))[0]
    assert_metrics(learner.losses(larger), cql_loss=cloning.item())


def test_cfcql_penalises_the_agent_that_strays_from_the_behaviour(batch):
    learner = cfcql(kl_temperature=3)
    learner.behaviour.values = lambda *_: all_actions(torch.tensor([[0.0, 0], [2, 0], [0, 0]]))
    learner.mixer.forward = lambda values, *_: values[:, 0] + 2 * values[:, 1]
    first, second = 1 / (1 + e**2), 1 / (1 + e**4)  # mu of each agent's logged action at step 0
    beta = 1 / (1 + e**2)
    own = first * log(2 * first) + (1 - first) * log(2 * (1 - first))
    other = second * log(second / beta) + (1 - second) * log((1 - second) / (1 - beta))
    share = 1 / (1 + e ** (3 * (other - own)))
    opening = -share * log(first) - (1 - share) * log(second)
    assert_metrics(learner.losses(batch), cql_loss=(2 * opening + log(1 + e)) / 3)
    learner.step = -1
    assert_metrics(learner.losses(batch), loss=(2 * log(2) - log(beta)) / 3)


def test_hissd(batch):
    learner = q_learner("hissd", advantage_scale=2, contrastive_weight=0.5, entity_embed_dim=1)
    codes = torch.tensor([[1.0], [2], [3]])
    learner.agent.unroll = lambda _: (all_actions(ONLINE), codes, None, None)
    learner.agent.planner.unroll = lambda *_, kinds: ()
    learner.agent.task_code.forward = lambda task: task
    learner.similarity.data.fill_(0.5)
    learner._codes = [(batch.layout, codes), (None, torch.tensor([[4.0]]))]
    learner.critic.forward = lambda _: torch.tensor([[1.0], [1], [3]])
    learner.target_critic.forward = lambda _: torch.tensor([[0.0], [0], [8]])
    allies, enemies = state_tokens(batch.layout, batch.state[1:], batch.previous_actions[1:])
    enemies = torch.nn.functional.pad(enemies, (0, 1))  # nobody attacks
    learner.predictor.forward = lambda *_: (allies + 1, enemies - 2)

    # The errors are 1 + 8 / 2 - 2 = 3 and 2 - 3 = -1. The last agent has no teammate.
    value, prediction = (0.9 * 9 + 0.1 * 1) / 2, (100 + e**-2) * (1 + 4) / 2
    contrastive = (log(1 + e ** (2 - 1)) + log(1 + e ** (4 - 1))) / 3
    assert_metrics(
        learner.losses(batch),
        value_loss=value,
        prediction_loss=prediction,
        contrastive_loss=contrastive,
        loss=CROSS_ENTROPY + contrastive / 2 + value + prediction,
    )


def test_every_weight_of_hissd_is_trained():
    learner = make_learner(algorithm="hissd", update_unit="round")
    batches = [whole_batch(random_episodes(task, [4, 3])) for task in ("3m", "4m")]
    before = copy.deepcopy(learner.state_dict())
    learner.advance([batches], 1)
    trained = {name: w for name, w in learner.named_parameters() if w.requires_grad}
    moved = {name: (w - before[name]).abs().max() for name, w in trained.items()}
    assert [name for name, each in moved.items() if each < learner.config.lr / 100] == []
