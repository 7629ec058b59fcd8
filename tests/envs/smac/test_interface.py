"""`StarCraft2Env`. `game/test_real_smac.py` compares it with SMAC's own class."""

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql import InputError, StarCraft2Env


def last_available(env):
    return [np.flatnonzero(env.get_avail_agent_actions(e))[-1] for e in range(env.n_agents)]


def charge(env):
    pairs = zip(last_available(env), env.get_avail_actions(), strict=True)
    return [4 if action == 5 and mask[4] else action for action, mask in pairs]


@pytest.mark.parametrize("name", ["3m", "2s3z", "MMM", "zerg_5_vs_5"])
def test_it_plays_the_simulators_episodes(name):
    env, batched = StarCraft2Env(map_name=name, seed=5), sd_cql.make_env(name, seed=5)
    for _ in range(2):
        (obs, state), step, done = env.reset(), batched.reset(), False
        while not done:
            assert (np.array(obs) == step.obs[0]).all()
            assert (state == step.state[0]).all()
            step = batched.step([charge(env)])
            reward, done, info = env.step(torch.tensor(charge(env)))
            obs, state = env.get_obs(), env.get_state()
            assert (reward, done) == (pytest.approx(step.reward[0], abs=1e-5), step.done[0])
    assert list(info) == ["battle_won", "dead_allies", "dead_enemies"]
    assert info["dead_allies"] == sum(each.health == 0 for each in env.agents.values())
    assert env.get_stats()["battles_game"] == 2


@pytest.mark.parametrize("seed", range(8))
def test_the_sizes_follow_the_arguments(seed):
    names = "obs_last_action obs_instead_of_state obs_timestep_number state_last_action"
    names = [*names.split(), "state_timestep_number"]
    chosen = dict(zip(names, np.random.default_rng(seed).random(5) < 0.5, strict=True))
    env = StarCraft2Env("2s3z", **{name: bool(each) for name, each in chosen.items()})
    (obs, state), info = env.reset(), env.get_env_info()
    assert (np.shape(obs), len(state)) == ((5, info["obs_shape"]), info["state_shape"])
    assert state.dtype == obs[0].dtype == np.float32


def test_a_defeat_with_other_rewards():
    arguments = {"reward_only_positive": False, "reward_defeat": -7, "reward_scale": False}
    env, total, done = StarCraft2Env("1m_vs_3m", seed=0, **arguments), 0, False
    env.reset()
    while not done:
        reward, done, _ = env.step([4])
        total += reward
    assert total == pytest.approx(-(45 + 10) / 2 - 7)
    with pytest.raises(InputError, match="reset"):
        env.step([0])


@pytest.mark.parametrize(
    "argument", [{"step_mul": 4}, {"difficulty": "3"}, {"obs_terrain_height": True}, {"sed": 1}]
)
def test_an_argument_that_cannot_be_honoured_is_named(argument):
    with pytest.raises(InputError, match=next(iter(argument))):
        StarCraft2Env(**argument)
