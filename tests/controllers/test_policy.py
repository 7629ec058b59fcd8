"""The controller plays what the learner trained."""

import dataclasses

import numpy as np
import pytest
import torch

from sd_cql import make_env
from sd_cql.components.tensors import greedy
from sd_cql.controllers.policy import GreedyPolicy
from sd_cql.envs.base import Step
from sd_cql.envs.lookup import find_task
from sd_cql.utils.errors import InputError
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
    policy = GreedyPolicy(agent, find_task(task).layout.family)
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
        GreedyPolicy(agent, find_task("3m").layout.family).act(step)
