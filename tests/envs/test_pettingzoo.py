"""PettingZoo's environments as ours, and ours as PettingZoo's."""

import json
import sys
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test, parallel_seed_test, state_test
from pettingzoo.utils.conversions import parallel_to_aec

import sd_cql
from sd_cql import envs
from sd_cql.cli.main import main
from sd_cql.envs.custom.suite import REGISTERED
from sd_cql.envs.spread.scripted import Spreaders
from sd_cql.plugins import PettingZooSuite
from sd_cql.runners.episode_runner import play, record
from sd_cql.utils.errors import InputError
from tests.tiny_runs import refusal


@pytest.mark.parametrize("task", ["2s3z", "cn-3"])
def test_pettingzoos_own_tests_pass(task):
    parallel_api_test(sd_cql.pettingzoo_env(task), 200)
    parallel_seed_test(lambda: sd_cql.pettingzoo_env(task))
    state_test(parallel_to_aec(sd_cql.pettingzoo_env(task)), sd_cql.pettingzoo_env(task))


def test_a_task_plays_the_same_through_pettingzoo():
    theirs, ours = sd_cql.pettingzoo_env("3m"), sd_cql.make_env("3m", seed=4)
    (seen, _), step = theirs.reset(seed=4), ours.reset()
    while theirs.agents:
        assert (seen["agent_1"]["observation"] == step.obs[0, 1]).all()
        actions = [int(np.flatnonzero(each["action_mask"])[-1]) for each in seen.values()]
        seen, rewards, ended, cut, infos = theirs.step(dict(zip(seen, actions, strict=True)))
        step = ours.step([actions])
        assert set(rewards.values()) == {float(step.reward[0])}
    assert (ended["agent_0"], cut["agent_0"], infos["agent_0"]["won"]) == (True, False, step.won[0])
    theirs.reset()
    infos = theirs.step({"agent_0": 8, "agent_1": 1, "agent_2": 1})[-1]
    assert [each["illegal_action"] for each in infos.values()] == [True, False, False]
    with pytest.raises(InputError, match="agent_2"):
        theirs.step({"agent_0": 1, "agent_1": 1})


class Relay(ParallelEnv):
    """Agent a leaves after a step, b is cut off after three. Their spaces and masks differ."""

    possible_agents = ("a", "b")

    def observation_space(self, agent):
        masked = spaces.Dict(observation=spaces.Box(0, 9, (2,)), action_mask=spaces.MultiBinary(3))
        return masked if agent == "a" else spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "a" else spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.seen(self.agents)

    def seen(self, agents):
        own = {"observation": np.float32([7, self.time]), "action_mask": np.int8([0, 1, 1])}
        infos = {"a": {}, "b": {"action_mask": np.int8([self.time > 0, 1])}}
        return {e: own if e == "a" else self.time for e in agents}, {e: infos[e] for e in agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.time += 1
        self.agents = ["b"] * (self.time < 3)
        observations, infos = self.seen(actions)
        ended, cut = {e: e == "a" for e in actions}, dict.fromkeys(actions, self.time == 3)
        return observations, dict(actions), ended, cut, infos


class RelaySuite(PettingZooSuite):
    tasks: ClassVar = ["relay", "flow", "turns", "cover"]

    def parallel_env(self, task):
        if task == "relay":
            return Relay()
        make = simple_spread_v4.env if task == "turns" else simple_spread_v4.parallel_env
        return make(N=2, max_cycles=3, continuous_actions=task == "flow")


class LastAction:
    def reset(self, env):
        pass

    def act(self, step):
        return (step.avail_actions * np.arange(1, 4)).argmax(-1)


def test_masks_leavers_rewards_and_truncation():
    suite = RelaySuite("relay")
    episodes = record(suite.make_env(suite.find_task("relay"), 1, 0), LastAction())[0]
    assert episodes.obs[0].tolist() == [[7, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, 1]]
    assert not episodes.obs[1:, 0].any()
    assert episodes.avail_actions[:2].tolist() == [[[0, 1, 1], [0, 1, 0]], [[1, 0, 0], [1, 1, 0]]]
    assert episodes.reward.tolist() == [(2 + 6) / 2, 6 / 2, 6 / 2, 0]
    assert not episodes.terminated.any()
    assert (episodes.state == episodes.obs.reshape(4, -1)).all()


@pytest.mark.parametrize(("task", "cause"), [("flow", "continuous"), ("turns", "parallel_env")])
def test_what_cannot_be_played_is_refused(task, cause):
    with pytest.raises(InputError, match=cause):
        RelaySuite("relay").find_task(task)


@pytest.mark.parametrize("task", ["relay", "cover"])
def test_an_environment_with_no_description_trains_and_plays(task, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(envs.REGISTRY._entries, "relay", RelaySuite)
    quick = {"batch_size": 2, "test_nepisode": 2, "use_tensorboard": False, "seed": 1}
    online = sd_cql.train("qmix", t_max=20, **{"env_args.map_name": task}, **quick)
    assert main(["collect", task, "--checkpoint", str(online), "--episodes=4"]) == 0
    for algorithm in ("sd_cql", "relational"):
        own = {"probe_steps": 2} if algorithm == "relational" else {}
        own |= {"env_args.map_name": task, "offline_data_quality": "expert"}
        run = sd_cql.train(algorithm, t_max=2, **own, **quick)
    mean = json.loads((run / "summary.json").read_text())["mean_return"]["overall"]
    assert main(["export", str(run)]) == 0
    capsys.readouterr()
    assert main(["report", str(run)]) == 0
    shown = capsys.readouterr().out
    assert "returns in the relay engine" in shown
    assert f"{mean:.2f}" in shown


def test_a_described_family_takes_a_parallel_env(tmp_path, monkeypatch):
    columns = list("abcdef")
    family = {"name": "lone", "observation": [{"own": columns}], "state": [{"ally": columns}]}
    family |= {"actions": columns[:5], "tasks": {"one": {"agents": 1}}}
    (tmp_path / "set.yaml").write_text(json.dumps({"family": family}))
    monkeypatch.setitem(REGISTERED, "lone", None)
    sd_cql.register_env(tmp_path / "set.yaml", lambda *_: simple_spread_v4.parallel_env(N=1))
    first, again = (sd_cql.make_env("one", 2, seed=1).reset() for _ in range(2))
    assert first.obs.shape == (2, 1, 6)
    assert (first.state == again.state).all()
    assert (first.state[0] != first.state[1]).any()


def test_spread_is_mpe2s_and_its_script_beats_random_play():
    env = sd_cql.make_env("spread-3", 4, seed=1)
    step, world = env.reset(), env._games[0].env.unwrapped.world
    bodies = [[*each.state.p_vel, *each.state.p_pos] for each in world.agents]
    landmarks = [each.state.p_pos for each in world.landmarks]
    assert step.state[0] == pytest.approx(np.append(bodies, landmarks), abs=1e-6)
    last_ally = step.obs[0, 0, env.task.layout.obs_columns("ally")[-2:]]
    assert last_ally == pytest.approx(np.subtract(bodies[2], bodies[0])[2:], abs=1e-6)
    expert, random = (play(env, Spreaders(noise)) for noise in (0, 1))
    assert expert.lengths.tolist() == [25] * 4
    assert 0 > expert.returns.mean() > random.returns.mean() / 2


def test_a_missing_package_is_named(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("pettingzoo", "mpe2.simple_spread_v4"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "sd-cql[mpe]" in refusal(["--env-config=mpe_offline"], capsys)
    with pytest.raises(InputError, match=r"sd-cql\[pettingzoo\]"):
        sd_cql.pettingzoo_env("3m")


def relayed(monkeypatch, change):
    """An episode of Relay, where `change(env, *returned)` edits what each step returns."""
    step = Relay.step

    def changed(env, actions):
        returned = step(env, actions)
        change(env, *returned)
        return returned

    monkeypatch.setattr(Relay, "step", changed)
    suite = RelaySuite("relay")
    return record(suite.make_env(suite.find_task("relay"), 1, 0), LastAction())[0]


def test_a_reward_that_is_no_agents_is_not_counted(monkeypatch):
    episodes = relayed(monkeypatch, lambda env, seen, rewards, *_: rewards.update(__all__=100))
    assert episodes.reward.tolist() == [4, 3, 3, 0]


def test_an_agent_that_has_ended_is_out_even_if_it_stays_listed(monkeypatch):
    def keep_listed(env, seen, rewards, ended, cut, infos):
        env.agents = ["b"]

    assert relayed(monkeypatch, keep_listed).living.tolist() == [[1, 1], [0, 1], [0, 1], [0, 1]]


def test_one_that_ends_with_the_time_limit_is_not_bootstrapped_from(monkeypatch):
    episodes = relayed(monkeypatch, lambda env, seen, rewards, ended, cut, _: cut.update(b=True))
    assert episodes.living.tolist() == [[1, 1], [0, 1]]
    assert not episodes.terminated.any()


def test_a_mask_may_stand_beside_an_observation_whose_space_leaves_it_out(monkeypatch):
    def wrap(env, seen, *_):
        seen["b"] = {"observation": seen["b"], "action_mask": [1, 0]}

    episodes = relayed(monkeypatch, wrap)
    assert episodes.avail_actions[1, 1].tolist() == [1, 0, 0]
    assert episodes.obs[1, 1].tolist() == [0, 1, 0, 0, 0, 1]


def test_an_observation_with_more_than_its_space_is_refused(monkeypatch):
    def add(env, seen, *_):
        seen["b"] = {"observation": seen["b"], "legal": [1, 0]}

    with pytest.raises(InputError, match="agent b an observation that does not fit"):
        relayed(monkeypatch, add)


def test_a_time_out_is_a_truncation_but_a_defeat_on_the_last_step_is_not():
    def ending(task, move, limit):
        env = sd_cql.pettingzoo_env(task)
        env._task = replace(env._task, episode_limit=limit)
        (seen, _), steps = env.reset(seed=1), 0
        while env.agents:
            actions = {name: move * int(each["action_mask"][move]) for name, each in seen.items()}
            seen, _, ended, cut, _ = env.step(actions)
            steps += 1
        return steps, ended["agent_0"], cut["agent_0"]

    assert ending("cn-3", 0, 50) == (50, False, True)
    steps = ending("3m", 4, 60)[0]  # walk east into the enemy, and never fire
    assert ending("3m", 4, steps) == (steps, True, False)


class Counter:
    """PyMARL's style, with EPyMARL's form of step() and neither a state nor masks."""

    def reset(self):
        self.time = 0

    def get_obs(self):
        return [[self.time]]

    def step(self, actions):
        self.time += 1
        return self.get_obs(), 2, False, self.time == 2, {}


def test_an_object_needs_no_state_or_masks_but_a_mask_must_be_ones_and_zeros(tmp_path, monkeypatch):
    family = {"name": "count", "observation": [{"own": ["time"]}], "actions": list("abc")}
    (tmp_path / "set.yaml").write_text(
        json.dumps({"family": family | {"tasks": {"c": {"agents": 1}}}})
    )
    monkeypatch.setitem(REGISTERED, "count", None)
    sd_cql.register_env(tmp_path / "set.yaml", lambda *_: Counter())
    episodes = record(sd_cql.make_env("c"), LastAction())[0]
    assert (episodes.state.ravel().tolist(), episodes.returns[0]) == ([0, 1, 2], 4)
    assert not episodes.terminated.any()
    monkeypatch.setattr(Counter, "get_avail_actions", lambda _: [[0, -1e9, 0]], raising=False)
    with pytest.raises(InputError, match="other numbers than 0 and 1"):
        sd_cql.make_env("c")


def test_spread_reads_mpe2s_own_columns():
    env = sd_cql.make_env("spread-3", seed=1)
    step, world, suite = env.reset(), env._games[0].env.unwrapped, env.task.suite
    native = np.array([world.observe(name) for name in world.agents])
    assert (suite.native_observations(env.task, native) == step.obs[0]).all()
    assert suite.native_observations(env.task, native + 1) is None  # messages that are not zero
    assert (suite.state_from_observations(env.task, step.obs) == step.state).all()
