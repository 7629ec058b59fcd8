"""The controller plays what the learner trained."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch

from sd_cql import make_env
from sd_cql.components.layout import Block, Family
from sd_cql.components.tensors import greedy
from sd_cql.controllers.policy import AgentPolicy
from sd_cql.envs.base import Step
from sd_cql.envs.lookup import find_task
from sd_cql.modules.agents.transformer import TransformerAgent
from sd_cql.runners.episode_runner import record
from sd_cql.utils.errors import InputError
from tests.modules.depot import DEPOT, depot_episodes
from tests.training import make_learner, random_episodes, whole_batch


def steps_of(episodes):
    """One episode, as an environment would show it."""
    rewards = np.roll(episodes.reward, 1)
    for row in range(episodes.lengths[0]):
        now, no = slice(row, row + 1), np.array([False])
        fields = episodes.obs, episodes.state, episodes.avail_actions, rewards
        yield Step(*(each[now] for each in fields), no, no, np.array([row == 0]))


def watched_policy(task, **settings):
    """A policy ready for one episode, its agent, and the list that collects the agent's scores."""
    agent, scores = make_learner(task, **settings).agent, []
    agent.register_forward_hook(lambda _, __, outputs: scores.append(outputs[0]))
    policy = AgentPolicy(agent, find_task(task).layout.family)
    policy.reset(make_env(task, engine="builtin"))
    return policy, agent, scores


@pytest.mark.parametrize("task", ["2s3z", "cn-2"])
@pytest.mark.parametrize("algorithm", ["sd_cql", "sd_cql_no_sd", "bc_t", "bc_r", "odis", "stairs"])
def test_playing_step_by_step_gives_the_values_of_training(algorithm, task):
    episodes = random_episodes(task, [12], dead=0)
    asked = {"target_return": episodes.returns[0]} if algorithm == "bc_r" else {}
    policy, agent, scores = watched_policy(task, algorithm=algorithm, agent_id_bits=3, **asked)
    actions = episodes.actions.copy()
    actions[:12] = [policy.act(step)[0] for step in steps_of(episodes)]
    played = torch.stack(scores)
    batch = whole_batch(dataclasses.replace(episodes, actions=actions))
    trained = batch.by_row(agent.values(batch))[:12]
    torch.testing.assert_close(played, trained, atol=2e-5, rtol=1e-4)
    assert torch.equal(greedy(played, batch.avail_actions[:12]), batch.actions[:12])


@pytest.mark.parametrize("algorithm", ["sd_cql", "bc_r", "stairs"])
def test_an_episode_that_starts_again_starts_afresh(algorithm):
    policy, _, scores = watched_policy("3m", algorithm=algorithm)
    steps = list(steps_of(random_episodes("3m", [4], dead=0)))
    for step in steps * 2:
        policy.act(step)
    assert torch.equal(torch.stack(scores[:4]), torch.stack(scores[4:]))


def test_dead_agents_and_finished_episodes_are_not_computed():
    policy, _, scores = watched_policy("8m")
    step = next(steps_of(random_episodes("8m", [1], dead=0.5)))
    dead = step.avail_actions[..., 0]
    assert not policy.act(step)[dead].any()
    assert not policy.act(dataclasses.replace(step, done=np.array([True]))).any()
    assert [len(each) for each in scores] == [(~dead).sum()]


@pytest.mark.parametrize(("task", "best"), [("3m", 20), ("cn-2", 1)])
def test_bc_r_asks_for_the_best_return_by_default(task, best):
    step, results = next(steps_of(random_episodes(task, [1], dead=0))), []
    for target in (None, best, 0.5):
        policy, _, scores = watched_policy(task, algorithm="bc_r", target_return=target)
        policy.act(step)
        results += scores
    assert torch.equal(results[0], results[1])
    assert not torch.equal(results[0], results[2])


def test_misuse_is_explained():
    policy, agent, _ = watched_policy("3m", agent_id_bits=2)
    with pytest.raises(InputError, match="trained on marine tasks"):
        policy.reset(make_env("2s3z", engine="builtin"))
    with pytest.raises(InputError, match="at most 3 agents"):
        policy.reset(make_env("4m", engine="builtin"))
    step = next(steps_of(random_episodes("3m", [1])))
    with pytest.raises(InputError, match=r"call policy\.reset"):
        AgentPolicy(agent, find_task("3m").layout.family).act(step)


@pytest.mark.parametrize("algorithm", ["bc_r", "relational", "updet"])
def test_logged_episodes_are_judged_as_they_were_played(algorithm):
    agent, task = make_learner(algorithm=algorithm).agent, find_task("3m")
    if algorithm == "relational":
        agent.advantage_weight.fill_(3)
    episodes = random_episodes("3m", [6, 6], dead=0)
    policy, played = AgentPolicy(agent, task.layout.family, best_return=20), []
    for rows in np.split(episodes.step_rows, 2):
        policy.reset()
        for row, reward in zip(rows, [0, *episodes.reward[rows]], strict=False):
            seen = episodes.obs[row], episodes.avail_actions[row]
            episodes.actions[row] = policy.act(*seen, reward)
            played.append(policy.probabilities)
    batch = whole_batch(episodes)
    with torch.no_grad():
        judged = agent.distributions(batch, 20)
    found = batch.by_row(judged.log_probabilities.exp())[batch.steps]
    np.testing.assert_allclose(found, played, atol=1e-3)
    assert torch.equal(batch.by_row(judged.best)[batch.steps], batch.actions[batch.steps])


def test_relational_leaves_a_deadlock_however_sure_its_advantages_are():
    agent, step = make_learner(algorithm="relational").agent, make_env("3m").reset()
    agent.advantage_weight.fill_(1e4)
    seen = np.repeat(step.obs, 50, axis=0), np.repeat(step.avail_actions, 50, axis=0)
    policy = AgentPolicy(agent, find_task("3m").layout.family, "auto")
    first, _, third = (policy.act(*seen)[:, 0] for _ in range(3))
    assert policy.probabilities.max(-1).min() > 0.999
    assert (len(set(first)), len(set(third))) == (1, step.avail_actions[0, 0].sum())


def test_sampling_follows_the_probabilities_and_the_seed():
    agent, step = make_learner(algorithm="bc_t").agent, make_env("3m", engine="builtin").reset()
    obs, available = (np.repeat(each, 2000, axis=0) for each in (step.obs, step.avail_actions))
    policies = [AgentPolicy(agent, agent.encoder.family, "sample", seed) for seed in (1, 1, 2)]
    first, again, other = (each.act(obs, available) for each in policies)
    assert (first == again).all()
    assert (first != other).any()
    np.testing.assert_allclose(np.eye(9)[first].mean(0), policies[0].probabilities[0], atol=0.04)


def test_plain_arrays_play_as_an_environment_does():
    agent, family = make_learner(algorithm="bc_r").agent, find_task("3m").layout.family
    with make_env("5m_vs_6m", engine="builtin") as env:
        episodes = record(env, AgentPolicy(agent, family, "auto", seed=4))[0]
    policy = AgentPolicy(agent, family, "auto", seed=4, best_return=20)
    rows = zip(episodes.obs[:-1], episodes.avail_actions, [0, *episodes.reward], strict=False)
    played = [policy.act(obs.tolist(), mask.astype(int), reward) for obs, mask, reward in rows]
    np.testing.assert_array_equal(played, episodes.actions[:-1])
    with pytest.raises(InputError, match="pass the last step's reward"):
        policy.act(episodes.obs[0], episodes.avail_actions[0])


def small_policy(family):
    settings = TransformerAgent.Settings(entity_embed_dim=8)
    return AgentPolicy(TransformerAgent(family, settings), family)


@pytest.mark.parametrize("mask", [None, np.ones((4, 4, 7))])
def test_every_action_is_available_but_those_on_absent_entities(mask):
    episodes, policy = depot_episodes(3, 2, (1, 2)), small_policy(DEPOT)
    policy.act(episodes.obs[:4], mask, alive=episodes.alive[:4])
    np.testing.assert_array_equal(policy.probabilities > 0, episodes.avail_actions[:4])


def test_an_agent_whose_only_action_has_an_absent_target_plays_it():
    obs = depot_episodes(1, 1, (0, 1)).obs[0]
    assert small_policy(DEPOT).act(obs, [[0, 0, 0, 0, 1]]).tolist() == [4]


def test_a_data_frame_is_read_by_its_column_names():
    block = Block("own", ("a", "b"))
    policy, found = small_policy(Family("f", (block,), (), ("left", "right"), False, False)), []
    for obs in ([[1, 2]], pd.DataFrame({"b": [2], "a": [1]})):
        policy.reset()
        policy.act(obs)
        found.append(policy.probabilities.tolist())
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones(7)], r"obs has shape \(7,\)"),
        ([np.ones((2, 8))], "has 4, and 3 more for each enemy"),
        ([[[1] * 7, [1] * 6]], "obs is not an array of numbers"),
        ([np.full((2, 7), np.nan)], "obs holds NaN"),
        ([np.ones((2, 7)), np.ones((2, 5))], r"avail_actions has shape .* must be \(2, 4\)"),
        ([np.ones((2, 7)), np.full((2, 4), -1e9)], "other numbers than 0 and 1"),
        ([np.ones((2, 7)), np.eye(2, 4, -1)], "leaves agent 0 no action"),
        ([np.ones((2, 7)), None, [1, 1]], "one number for each team"),
        ([np.ones((3, 9))], "call policy.reset before an episode of another size"),
    ],
)
def test_wrong_arrays_are_refused(arguments, message):
    policy = small_policy(DEPOT)
    policy.act(np.ones((2, 7)))
    with pytest.raises(InputError, match=message):
        policy.act(*arguments)
