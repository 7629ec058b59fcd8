"""PPO and GAE by hand, the actor and the critic, rollouts, and whole runs."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.components.entities import Entities
from sd_cql.controllers.exploration import EpsilonGreedyPolicy
from sd_cql.controllers.rollouts import log_policy, roll_out
from sd_cql.envs.base import Environment
from sd_cql.envs.lookup import find_task
from sd_cql.learners.ppo import generalised_advantages, ppo_terms
from sd_cql.modules.layers.actor_inputs import ActorInputs, PackedInputs
from sd_cql.runners.episode_runner import record
from tests import tiny_runs
from tests.training import make_learner, random_episodes, whole_batch

ONLINE = {"env_args.map_name": "cn-2", "seed": 1, "use_tensorboard": False, "use_cuda": False}
TINY = ONLINE | {"minibatch_steps": 30, "minibatches": 2, "t_max": 400, "test_nepisode": 2}


def test_gae_by_hand():
    """The first episode ends in a terminal state. The second is cut short, and starts late."""
    reward = np.float32([[1, 0], [0, 2], [3, 0]])
    values = np.float32([[1, 0], [2, 1], [4, 6], [0, 0]])
    played = np.array([[True, False], [True, True], [True, False]])
    # Errors of the first: 1 + 1 - 1, 0 + 2 - 2, 3 + 0 - 4. Of the second: 2 + 3 - 1.
    expected = [[1 + 0.25 * -0.25, 0], [0.25 * -1, 4], [-1, 0]]
    assert generalised_advantages(reward, values, played, 0.5, 0.5) == pytest.approx(
        np.array(expected)
    )


def test_ppos_loss_by_hand():
    """Ratios of 1.5, 1.5, 0.5 and 1.1: only a move in the advantage's direction is clipped."""
    new = torch.tensor([[0.6, 0.6, 0.2, 0.44], [0.4, 0.4, 0.8, 0.56]]).log().requires_grad_()
    old, advantages = torch.full((4,), 0.4).log(), torch.tensor([2.0, -2, -1, 1])
    terms = ppo_terms(new, torch.zeros(4, dtype=torch.int64), old, advantages, 0.2)
    assert terms["policy_loss"].tolist() == pytest.approx([-2.4, 3, 0.8, -1.1])
    assert terms["entropy"][0].item() == pytest.approx(0.6730, abs=1e-4)
    assert terms["kl"][0].item() == pytest.approx(0.5 - np.log(1.5))
    terms["policy_loss"].sum().backward()
    assert new.grad[0].tolist() == pytest.approx([0, 3, 0, -1.1])


@pytest.mark.parametrize("task", ["5m_vs_6m", "2s3z", "MMM", "terran_5_vs_5", "1m", "cn-3"])
@pytest.mark.parametrize("has_twins", [False, True])
def test_the_actors_kernel_gives_the_plain_policy_and_gradient(task, has_twins):
    agent = make_learner(task, algorithm="mappo").agent
    with sd_cql.make_env(task, 4, 0, "builtin") as env:
        episodes, _ = record(env, EpsilonGreedyPolicy(agent, env.task.layout.family, 1.0, 0))
    batch = whole_batch(episodes)
    tokens, available = batch.tokens(agent.extras), batch.at_agent_steps(batch.avail_actions)
    if has_twins:  # equal entities tie for each maximum
        for entities in (tokens.enemy, tokens.ally):
            entities[:, 1:2] = entities[:, :1]
    generator = torch.Generator().manual_seed(0)
    available = available | (torch.rand(available.shape, generator=generator) < 0.1)  # if unseen
    weights = torch.randn(available.shape, generator=generator)[available]
    results = []
    for agent.tuned, kind in ((True, PackedInputs), (False, ActorInputs)):
        inputs = agent.prepared(tokens, available)
        assert isinstance(inputs, kind)
        logs = agent.log_policy()(inputs).T
        assert (logs[~available] < -1000).all()
        gradients = torch.autograd.grad((logs[available] * weights).mean(), [*agent.parameters()])
        results.append([logs[available], *gradients])
    for fast, plain in zip(*results, strict=True):
        torch.testing.assert_close(fast, plain, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("task", ["3m", "2s3z", "terran_5_vs_5", "1m"])
def test_unseen_entities_and_the_order_of_allies_do_not_change_the_policy(task):
    agent = make_learner(task, algorithm="mappo").agent
    batch = whole_batch(random_episodes(task, [6, 4]))
    own, enemy, ally = batch.tokens(agent.extras)
    available, none = batch.at_agent_steps(batch.avail_actions), torch.zeros(len(own), 0)
    more = (torch.nn.functional.pad(each, (0, 0, 0, 2)) for each in (enemy, ally.flip(1)))
    padded = Entities(own, *more), none, torch.nn.functional.pad(available, (0, 2))
    plain = agent.distribution(Entities(own, enemy, ally), none, available)[
        0
    ].log_probabilities.exp()
    assert torch.allclose(
        agent.distribution(*padded)[0].log_probabilities.exp()[:, :-2], plain, atol=1e-5
    )
    assert torch.allclose(agent.values(batch).exp(), plain, atol=1e-5)
    assert not plain[~available].any()


def test_the_kernels_features_hold_for_columns_that_were_not_scaled():
    agent = make_learner("5m_vs_6m", algorithm="mappo").agent
    batch = whole_batch(random_episodes("5m_vs_6m", [6]))
    tokens = Entities(*(300 * each.abs() for each in batch.tokens(agent.extras)))
    available = batch.at_agent_steps(batch.avail_actions)
    fast, plain = agent.inputs.packed(tokens, available), agent.inputs(tokens, available)
    torch.testing.assert_close(fast.own, plain.own.T.flatten(), atol=0.01, rtol=1e-4)
    enemies = fast.enemy.view(-1, len(plain.enemy)), plain.enemy.permute(2, 1, 0)
    seen = (each[each[..., 0] > 0] for each in enemies)
    torch.testing.assert_close(*seen, atol=0.01, rtol=1e-4)


def test_widening_the_critic_keeps_its_values():
    critic, episodes = make_learner(algorithm="mappo").critic, random_episodes("3m", [5])
    rows = (
        torch.from_numpy(episodes.state),
        torch.zeros(6, 6, 0),
        torch.from_numpy(episodes.actions),
    )
    inputs = critic.inputs(
        episodes.layout, *rows, torch.zeros(6), torch.zeros(6, dtype=torch.int64)
    )
    before = critic(inputs) * critic.scale
    critic.widen(torch.tensor(40.0))
    assert critic.scale == 40
    assert torch.allclose(critic(inputs) * critic.scale, before)


class Crashing(Environment):
    """Its first episode starts again after two steps, and all are cut short after five."""

    has_wins = True

    def __init__(self):
        self.task, self.n_envs, self.time = find_task("3m"), 2, 0
        self.shown = sd_cql.make_env("3m", 2, 0, "builtin").reset()

    def reset(self):
        return self.shown

    def step(self, actions):
        assert np.take_along_axis(self.shown.avail_actions, actions[..., None], 2).all()
        self.time += 1
        first, done = np.array([self.time == 3, False]), np.full(2, self.time == 5)
        reward = np.float32(np.where(first, -2, 1))
        return replace(self.shown, first=first, done=done, truncated=done, reward=reward)


def test_a_rollout_drops_a_crashed_attempt_and_keeps_the_state_to_bootstrap_from():
    agent = make_learner(algorithm="mappo").agent
    rollout = roll_out(Crashing(), agent, torch.Generator().manual_seed(0))
    assert rollout.played.T.tolist() == [[False] * 3 + [True] * 2, [True] * 5]
    assert rollout.outcomes.returns.tolist() == [2, 5]
    assert rollout.cells[-2:].tolist() == [10, 11]


@pytest.mark.parametrize("tuned", [True, False])
def test_any_part_of_a_rollouts_decisions_has_the_probabilities_that_were_played(tuned):
    agent = make_learner(algorithm="mappo").agent
    agent.tuned = tuned
    env, generator = sd_cql.make_env("5m_vs_6m", 4, 0, "builtin"), torch.Generator().manual_seed(0)
    decisions = roll_out(env, agent, generator).decisions
    groups = np.array_split(np.random.default_rng(0).permutation(len(decisions.cells)), 3)
    for group, part in zip(groups, decisions.parts(groups), strict=True):
        again = log_policy(agent)(part.inputs).gather(0, part.actions[None])[0]
        torch.testing.assert_close(again, decisions.log_probabilities[group])
        assert np.array_equal(part.cells, decisions.cells[group])


def test_it_learns_from_scratch(tmp_path):
    settings = {
        "env_args.map_name": "3m",
        "engine": "builtin",
        "minibatch_steps": 400,
        "minibatches": 4,
    }
    run = sd_cql.train("mappo", **ONLINE | settings, t_max=300_000, local_results_path=tmp_path)
    assert json.loads((run / "summary.json").read_text())["tasks"]["3m"]["win_rate"] > 0.7


def test_an_online_run_scales_its_features_by_random_play(tmp_path):
    run = sd_cql.train("mappo", **TINY, scale_observations=True, local_results_path=tmp_path)
    (weights,) = run.glob("models/*/agent.pt")
    assert (torch.load(weights)["input_scaling"][1] != 1).any()


def test_it_resumes_exactly_and_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = []
    whole = sd_cql.train(
        "mappo", **TINY, log_interval=1, callback=lambda step, _: steps.append(step)
    )
    words = ["--config=mappo", "with", *(f"{k}={v}" for k, v in TINY.items()), "log_interval=1"]
    assert tiny_runs.stopped(words, "update", steps[0]) != 0
    assert main(["resume", "results/sacred/2"]) == 0
    assert (whole / "metrics.jsonl").read_text() == (
        whole.with_name("2") / "metrics.jsonl"
    ).read_text()
    assert main(["export", str(whole), "--out", "policy.onnx"]) == 0


def test_it_starts_from_a_policy_without_a_hidden_state_and_refuses_others(
    tmp_path, monkeypatch, capsys
):
    run = tiny_runs.enter_project(tmp_path, monkeypatch)
    for algorithm in ("relational", "bc_t"):
        assert main(tiny_runs.command(algorithm, t_max=2, use_tensorboard=False)) == 0
    words = (
        "--config=mappo",
        "with",
        "t_max=300",
        "minibatch_steps=30",
        "minibatches=2",
        "test_nepisode=1",
        "seed=1",
    )
    assert main([*words, f"init_from={run}", "use_tensorboard=False"]) == 0
    before, after = (
        torch.load(max(each.glob("models/*/agent.pt"))) for each in (run, run.with_name("3"))
    )
    assert 0 < (before["clone.kinds.weight"] - after["clone.kinds.weight"]).abs().max() < 0.1
    assert "hidden state" in tiny_runs.refusal([*words, f"init_from={run.with_name('2')}"], capsys)
