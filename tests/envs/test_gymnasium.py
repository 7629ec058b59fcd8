"""Gymnasium environments with tuples of observations and actions."""

import json
import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import sd_cql
from sd_cql.envs.adapters.gymnasium_suite import GymmaSuite
from sd_cql.envs.custom.suite import REGISTERED
from sd_cql.runners.episode_runner import record
from sd_cql.utils.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "examples/meeting.py"


class Pair(gymnasium.Env):
    """Each agent sees the step's number. `changes` replace parts of what `step` returns."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Discrete(4)])
    action_space = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2, start=5)])
    state = "for the game's own use"

    def __init__(self, **changes):
        self.changes, self.sent = changes, []

    def reset(self, seed=None, options=None):
        self.time = 0
        return ([7, 0], 0), {}

    def step(self, actions):
        self.time += 1
        self.sent.append(actions)
        parts = {"obs": ([7, self.time], self.time), "reward": [1, 2], "terminated": self.time == 3}
        parts |= {"truncated": False, "info": {}}
        return tuple((parts | self.changes).values())


class LastAction:
    def reset(self, env):
        pass

    def act(self, step):
        return (step.avail_actions * np.arange(1, 4)).argmax(-1)


@pytest.fixture(autouse=True)
def registry(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    before = set(gymnasium.registry)
    yield
    for key in set(gymnasium.registry) - before:
        del gymnasium.registry[key]


def played(env, limit=None):
    gymnasium.registry.pop("mine/Pair-v0", None)
    gymnasium.register("mine/Pair-v0", lambda: env)
    suite = GymmaSuite("gymma", {"env_args": {"time_limit": limit}})
    return record(suite.make_env(suite.find_task("mine/pair-v0"), 1, 0), LastAction())


def test_observations_are_padded_actions_shifted_and_rewards_summed():
    episodes, _ = played(env := Pair())
    assert episodes.obs[1].tolist() == [[7, 1, 0, 0, 1, 0], [0, 1, 0, 0, 0, 1]]
    assert episodes.avail_actions[0].tolist() == [[1, 1, 1], [1, 1, 0]]
    assert env.sent == [(2, 6)] * 3
    assert episodes.reward.tolist() == [3, 3, 3, 0]
    assert episodes.terminated.tolist() == [0, 0, 1, 0]
    assert (episodes.state == episodes.obs.reshape(4, -1)).all()


@pytest.mark.parametrize("reward", [4, np.float32(4), [4], np.array([1, 3]), (4, 0)])
def test_a_shared_reward_counts_once(reward):
    assert played(Pair(reward=reward))[1].returns.tolist() == [12]


def test_a_time_limit_is_bootstrapped_through():
    episodes, _ = played(Pair(), limit=2)
    assert (episodes.lengths.tolist(), episodes.terminated.any()) == ([2], False)


def test_an_agent_that_has_ended_is_out_of_play_to_the_last_row():
    episodes, _ = played(env := Pair(terminated=np.array([False, True])), limit=3)
    assert episodes.living.tolist() == [[1, 1], [1, 0], [1, 0], [1, 0]]
    assert env.sent == [(2, 6), (2, 5), (2, 5)]


def test_masks_states_and_wins_are_read():
    env = Pair(info={"action_mask": ([1, 0, 0], [1, 1]), "battle_won": True})
    env.get_state = lambda: [env.time * 10]
    episodes, outcomes = played(env)
    assert env.sent == [(2, 6), (0, 6), (0, 6)]
    assert episodes.living.all()  # though the first has only its first action
    assert episodes.state[:, -1].tolist() == [0, 10, 20, 30]
    assert outcomes.won.all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"obs": ([7, 0], 4)}, "agent 1 an observation that does not fit"),
        ({"obs": ([7, 0], -1)}, "agent 1 an observation that does not fit"),
        ({"obs": ([7, 0], 1.5)}, "agent 1 an observation that does not fit"),
        ({"obs": ([7], 0)}, "agent 0 an observation that does not fit"),
        ({"obs": ([7, np.nan], 0)}, "NaN"),
        ({"obs": {"a": 0, "b": 0}}, "observations that are not one for each"),
        ({"reward": [1, 2, 3]}, "rewards that are not one for each"),
        ({"reward": [[1, 2], [3, 4]]}, "as an agent's reward"),
        ({"reward": None}, "reward"),
        ({"terminated": {"__all__": False}}, "terminations that are not one for each"),
        ({"info": {"action_mask": ([0, -1e9, 0], [0, 0])}}, "1 or 0 for each"),
        ({"info": {"won": [True, False]}}, "some agents won"),
        ({"sixth": 0}, "something else from step"),
    ],
)
def test_what_would_be_misread_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        played(Pair(**changes))


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Discrete(3), "spaces.Tuple"),
        (spaces.Tuple([spaces.Box(0, 1)] * 2), "continuous"),
        (spaces.Tuple([spaces.Discrete(3)]), "one of each"),
    ],
)
def test_other_action_spaces_are_refused(space, cause):
    env = Pair()
    env.action_space = space
    with pytest.raises(InputError, match=cause):
        played(env)


def test_a_module_that_a_key_names_is_not_imported():
    with pytest.raises(InputError, match="SD_CQL_PLUGINS=this"):
        GymmaSuite("gymma").find_task("this:Absent-v0")
    assert "this" not in sys.modules


def test_a_described_family_takes_one(monkeypatch):
    columns = ["mine", "theirs"]
    family = {"name": "pair", "observation": [{"own": columns}], "actions": list("abc")}
    Path("set.yaml").write_text(json.dumps({"family": family | {"tasks": {"two": {"agents": 2}}}}))
    monkeypatch.setitem(REGISTERED, "pair", None)
    meeting = runpy.run_path(str(EXAMPLE))["Meeting"]
    sd_cql.register_env("set.yaml", lambda task, seed: meeting())
    first, again = (sd_cql.make_env("two", 8, seed=1).reset() for _ in range(2))
    assert (first.obs[:, 0] == first.obs[:, 1, ::-1]).all()
    assert (first.state == again.obs.reshape(8, 4)).all()
    assert len(np.unique(first.state, axis=0)) > 1


def test_the_example_trains_in_a_few_lines(monkeypatch):
    train = sd_cql.train
    short = {"t_max": 60, "batch_size": 4, "test_nepisode": 4, "use_tensorboard": False}
    monkeypatch.setattr(sd_cql, "train", lambda *names, **k: train(*names, **k | short))
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    summary = json.loads(Path("results/sacred/1/summary.json").read_text())
    assert summary["tasks"]["Meeting-v0"]["episodes"] == 4
    assert sd_cql.evaluate("results/sacred/1", test_nepisode=2)["tasks"]["Meeting-v0"]
