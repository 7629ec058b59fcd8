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


def test_units_tell_their_type_as_the_game_numbers_it():
    env = StarCraft2Env("MMM2", seed=0)
    env.reset()
    ours = [env.marauder_id] * 2 + [env.marine_id] * 7 + [env.medivac_id]
    assert env.get_unit_types()[:10] == ours == [1970] * 2 + [1971] * 7 + [1972]
    assert sorted(env.get_unit_types()[10:]) == [48] * 8 + [51] * 3 + [54]
    assert len({unit.tag for side in (env.agents, env.enemies) for unit in side.values()}) == 22
    medivac = env.get_unit_by_id(9)
    assert (medivac.is_flying, medivac.energy, env.unit_max_cooldown(medivac)) == (True, 50, 200)
    assert (env.stalker_id, env.only_medivac_left(ally=True)) == (0, False)


@pytest.mark.parametrize("name", ["2s3z", "corridor", "protoss_5_vs_5"])
def test_the_unit_queries_rebuild_masks_and_observations(name):
    env, done = StarCraft2Env(name, seed=2), False
    env.reset()
    assert env.previous_ally_units is None
    while not done:
        before = env.enemies
        _, done, _ = env.step(charge(env))
        assert env.previous_enemy_units == before
        assert env.death_tracker_enemy.tolist() == [e.health == 0 for e in env.enemies.values()]
        for agent, unit in env.agents.items():
            if unit.health > 0:
                gaps = [
                    env.distance(unit.pos.x, unit.pos.y, e.pos.x, e.pos.y) if e.health else np.inf
                    for e in env.enemies.values()
                ]
                mask = [env.can_move(unit, direction) for direction in range(4)]
                mask += [gap <= env.unit_shoot_range(agent) for gap in gaps]
                assert env.get_avail_agent_actions(agent)[2:] == mask
                bits = env.get_obs_agent(agent)[env.get_obs_size() - env.unit_type_bits :]
                assert not len(bits) or bits.argmax() == env.get_unit_type_id(unit, True)


def smacv2_arguments(**changes):
    teams = {"dist_type": "weighted_teams", "unit_types": ["zergling", "baneling", "hydralisk"]}
    teams |= {"weights": [0.45, 0.1, 0.45], "exception_unit_types": ["baneling"], "observe": True}
    starts = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
    config = {"n_units": 3, "n_enemies": 4, "team_gen": teams | changes, "start_positions": starts}
    return {"map_name": "10gen_zerg", "capability_config": config, "obs_own_pos": True, "seed": 1}


def test_smacv2s_own_arguments_choose_the_same_battles():
    env = StarCraft2Env(**smacv2_arguments(), use_unit_ranges=True, conic_fov=False)
    np.testing.assert_array_equal(env.reset()[0], StarCraft2Env("zerg_3_vs_4", seed=1).reset()[0])
    plain = StarCraft2Env(**smacv2_arguments())
    plain.reset()
    assert (plain.unit_sight_range(0), plain.unit_shoot_range(0)) == (9, 6)
    assert env.unit_shoot_range(0) < 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (smacv2_arguments(weights=[0.2, 0.4, 0.4]), "team_gen.weights"),
        (smacv2_arguments() | {"conic_fov": True}, "conic_fov"),
        ({"map_name": "10gen_zerg"}, "needs a capability_config"),
        ({"map_name": "3m", "use_unit_ranges": True}, "use_unit_ranges"),
    ],
)
def test_another_distribution_than_smacv2s_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        StarCraft2Env(**arguments)
