"""The batched interface: seeds, threads, finished episodes, and what holds in any battle."""

import hashlib
import os
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest

import sd_cql
from sd_cql.envs.base import Step
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.scenarios import PIT, SIMULATOR_VERSION, WALKABLE, read_table
from sd_cql.envs.smac.simulator import environment
from sd_cql.envs.smac.simulator.environment import BattleEnvironment
from sd_cql.utils.errors import InputError
from tests.envs.smac.simulator.battle import Battle

FIELDS = [field.name for field in fields(Step) if field.default is not None]
STOP, GO_EAST, GO_WEST, FIRST_ATTACK = 1, 4, 5, 6


def make(name, n_envs, seed=0, threads=1):
    return BattleEnvironment(find_task(name), n_envs, seed, threads)


def charge(step, _=None):
    """Attack the first enemy in range, or else walk east."""
    preference = np.zeros(step.avail_actions.shape[2])
    preference[GO_EAST] = 1
    preference[FIRST_ATTACK:] = np.linspace(3, 2, len(preference) - FIRST_ATTACK)
    return ((1 + preference) * step.avail_actions).argmax(axis=2)


def wander(step, time):
    """Half charging, half random. An episode's draws do not depend on the batch size."""
    n_envs, n_agents, n_actions = step.avail_actions.shape
    draws = np.random.default_rng(time).random((n_envs, n_agents, n_actions + 1))
    random = ((1 + draws[..., 1:]) * step.avail_actions).argmax(axis=2)
    return np.where(draws[..., 0] < 0.5, random, charge(step))


def play(env, team=wander):
    """Every step of one reset, as one Step with time first."""
    steps = [env.reset()]
    while not steps[-1].done.all():
        steps.append(env.step(team(steps[-1], len(steps))))
    return Step(**{name: np.stack([getattr(step, name) for step in steps]) for name in FIELDS})


def assert_starts_the_same(small, large):
    n_steps, n_envs = small.done.shape
    for name in FIELDS:
        expected = getattr(large, name)[:n_steps, :n_envs]
        np.testing.assert_array_equal(getattr(small, name), expected, name)


@pytest.mark.parametrize("name", ["5m_vs_6m", "2s3z", "MMM2", "2m_vs_1z", "zerg_5_vs_6"])
def test_an_episode_does_not_depend_on_the_batch_size(name):
    one, few, many = (make(name, n_envs, seed=3) for n_envs in (1, 5, 40))
    for _ in range(2):
        expected = play(many)
        assert_starts_the_same(play(one), expected)
        assert_starts_the_same(play(few), expected)


@pytest.mark.parametrize(("name", "threads"), [("2s3z", 2), ("protoss_5_vs_5", 7)])
def test_episodes_do_not_depend_on_the_threads(name, threads, monkeypatch):
    monkeypatch.setattr(environment, "UNITS_PER_THREAD", 10)
    with make(name, 23, threads=threads) as env:
        assert_starts_the_same(play(env), play(make(name, 23)))
        assert env._pool is not None


def test_each_seed_reset_and_episode_is_another_battle():
    env = make("3m", 6)
    batches = [play(env, charge), play(env, charge), play(make("3m", 6, seed=1), charge)]
    assert len({batch.state[:12, i].tobytes() for batch in batches for i in range(6)}) == 18


def test_a_reset_does_not_depend_on_how_the_last_one_was_played():
    played, skipped = make("3m", 4), make("3m", 4)
    play(played)
    skipped.reset()
    assert_starts_the_same(play(played), play(skipped))


def test_a_finished_episode_is_frozen_and_ignores_its_actions():
    def nonsense_when_done(step, time):
        return np.where(step.done[:, None], -99, charge(step))

    steps = play(make("3m", 64), nonsense_when_done)
    frozen = steps.done[:-1]
    assert steps.won[:-1][frozen].any()
    assert not steps.won[:-1][frozen].all()
    assert not steps.reward[1:][frozen].any()
    for values in (steps.obs, steps.state, steps.avail_actions, steps.done, steps.won):
        np.testing.assert_array_equal(values[1:][frozen], values[:-1][frozen])


def test_a_time_out_ends_the_episode_without_a_win():
    env = BattleEnvironment(replace(find_task("3m"), episode_limit=3), 2, 0)
    steps = play(env)
    assert steps.done[:, 0].tolist() == [False, False, False, True]
    assert steps.first[:, 0].tolist() == [True, False, False, False]
    assert not steps.won.any()


def test_a_win_with_marines_returns_20():
    steps = play(make("5m_vs_3m", 16), charge)
    assert steps.won[-1].all()
    np.testing.assert_allclose(steps.reward.sum(axis=0), 20, rtol=1e-6)


def test_regenerating_shields_pay_a_reward_as_in_smac():
    env = make("0s1z", 1)
    env.reset()
    env._battles["shield"][0, 1] = 10
    assert env.step([[STOP]]).reward[0] == pytest.approx(8 * 0.125 * 20 / (200 + 10 + 150))


def test_when_both_sides_die_nobody_wins():
    env = make("1s0z", 1)
    env.reset()
    units = env._battles[0]
    units["health"], units["shield"], units["missile_target"] = 1, 0, [1, 0]
    units["shot_x"], units["shot_y"] = units["x"][::-1], units["y"][::-1]
    step = env.step([[STOP]])
    assert (step.done[0], step.won[0]) == (True, False)
    assert step.reward[0] == pytest.approx((1 + 10) * 20 / (200 + 10 + 160))


RACES = ("terran", "protoss", "zerg")
SMALL = ["1m", "1m_vs_4m", "4m_vs_1m", "1s0z_vs_0s1z", "0s3z_vs_2s0z", "7m_vs_8m", "3s5z_vs_3s6z"]


@pytest.mark.parametrize(
    ("name", "n_envs"),
    [*((name, 24) for name in SMALL), ("27m_vs_30m", 3), ("64m", 1), ("32s32z", 1)]
    + [(name, 4) for name in read_table("battles.yaml")]
    + [(f"{race}_{sizes}", 12) for race in RACES for sizes in ("1_vs_1", "5_vs_5", "6_vs_3")]
    + [("terran_20_vs_23", 2), ("zerg_64_vs_64", 1)],
)
def test_what_holds_in_any_battle(name, n_envs):
    env = make(name, n_envs, seed=len(name))
    n_agents, layout = env.task.layout.n_agents, env.task.layout
    step, returns = env.reset(), 0
    for time in range(env.task.episode_limit):
        before = env._battles.copy()
        step = env.step(wander(step, time))
        units, returns = env._battles, returns + step.reward
        assert step.obs.shape == (n_envs, n_agents, layout.obs_size)
        assert step.state.shape == (n_envs, layout.state_size)
        assert np.abs(step.obs).max() <= 1
        assert np.isfinite(step.state).all()
        assert step.reward.min() >= 0

        cells = env._worlds["cells"][0][units["y"].astype(int), units["x"].astype(int)]
        assert (cells[units["layer"] == 1] == WALKABLE).all()
        assert (cells[units["layer"] == 2] != PIT).all()
        assert (np.maximum(abs(units["x"] - 16), abs(units["y"] - 16)) < 14).all()
        recovers = (before["health"] > 0) & (units["regenerates"] | units["heals"].any())
        most = np.where(recovers, units["max_health"], before["health"])
        assert ((units["health"] >= 0) & (units["health"] <= most)).all()
        assert ((units["shield"] >= 0) & (units["shield"] <= units["max_shield"])).all()
        moved = np.hypot(units["x"] - before["x"], units["y"] - before["y"])
        assert not moved[before["health"] == 0].any()
        assert (moved <= 1.5 * 8 * units["speed"]).all()  # only the terrain adds to a step

        alive = np.take_along_axis(units["health"], env._rosters, axis=1) > 0
        allies, enemies = alive[:, :n_agents], alive[:, n_agents:]
        np.testing.assert_array_equal(step.avail_actions[..., 0], ~allies)
        assert not step.obs[~allies].any()
        assert not step.avail_actions[~allies][:, 1:].any()
        heals = np.take_along_axis(units["heals"], env._rosters, axis=1)
        targets = np.pad(enemies, ((0, 0), (0, layout.n_targets - layout.n_enemies)))
        assert not (step.avail_actions[..., FIRST_ATTACK:] & ~targets[:, None])[
            ~heals[:, :n_agents]
        ].any()
        allies, enemies = np.split(alive & ~heals, [n_agents], axis=1)
        np.testing.assert_array_equal(step.won, allies.any(axis=1) & ~enemies.any(axis=1))
        assert step.done[~allies.any(axis=1) | step.won].all()
        if step.done.all():
            break
    assert step.done.all()
    assert returns.max() > 0
    assert (returns[step.won & ~heals.any(axis=1)] > 20 - 1e-4).all()


def test_smacv2_keeps_the_reward_scale_of_the_first_enemies():
    env, scales = make("protoss_2_vs_2", 32), []
    for _ in range(2):
        env.reset()
        enemies = env._battles[:, 2:]
        scales.append(20 / (200 + (10 + enemies["max_health"] + enemies["max_shield"]).sum(axis=1)))
    assert (scales[0] != scales[1]).any()
    enemies["health"], enemies["shield"], enemies["speed"] = 1, 0, 0
    env._battles["missile_target"][:, :2], env._battles["missile_speed"] = [2, 3], 99
    env._battles["missile_wait"] = 0
    step = env.step(np.full((32, 2), STOP))
    np.testing.assert_allclose(step.reward, (2 * 11 + 200) * scales[0], rtol=1e-5)


# Results and cached data of one version must be of one game. If these change, raise the version.
EPISODES = {
    2: {
        "5m_vs_6m": "6d627489770c",
        "1c3s5z": "0324102e8f44",
        "MMM": "a2b0cfa2c238",
        "corridor": "dc96e6507f16",
        "zerg_5_vs_5": "51bd0738a9f0",
    }
}


@pytest.mark.parametrize(("name", "digest"), EPISODES[SIMULATOR_VERSION].items())
def test_a_version_keeps_its_episodes(name, digest):
    steps = play(make(name, 4), charge)
    assert hashlib.sha256(steps.state.tobytes()).hexdigest()[:12] == digest


def test_a_single_battle_plays_like_its_episode_of_the_batch():
    env = make("2s3z", 3, seed=5)
    env.reset()
    step, battle = env.reset(), Battle("2s3z", seed=5, reset=1, episode=2)
    while not step.done[2]:
        actions, units = charge(step), battle.units()
        enemies = {unit.smac_id: unit.index for unit in units if not unit.is_ally}
        for unit in units[:5]:
            action = actions[2, unit.smac_id]
            if action >= FIRST_ATTACK:
                battle.attack(unit.index, enemies[action - FIRST_ATTACK])
            elif action == GO_EAST:
                battle.move(unit.index, unit.x + 2, unit.y)
            elif action == STOP:
                battle.stop(unit.index)
        step = env.step(actions)
        battle.advance()
        seen = [(unit.x, unit.y, unit.health) for unit in battle.units()]
        assert seen == env._battles[2][["x", "y", "health"]].tolist()


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[1, 1]], r"shape \(1, 3\)"),
        ([[1.0, 1.0, 1.0]], "must be integers"),
        ([[1, FIRST_ATTACK, 1]], "action 6 is not available to agent 1"),
        ([[1, 1, 0]], "action 0 is not available to agent 2"),
        ([[-1, 1, 1]], "action -1 is not available"),
        ([[1, 1, 9]], "action 9 is not available"),
    ],
)
def test_bad_actions_are_refused_and_change_nothing(actions, message):
    env, untouched = make("3m", 1), make("3m", 1)
    env.reset()
    untouched.reset()
    with pytest.raises(InputError, match=message):
        env.step(actions)
    good = [[GO_WEST] * 3]
    np.testing.assert_array_equal(env.step(good).state, untouched.step(good).state)


@pytest.mark.parametrize("bad", [{"n_envs": 0}, {"n_envs": 1.5}, {"seed": -1}, {"threads": -1}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))} must be a whole number"):
        sd_cql.make_env("3m", **bad)


def test_a_step_before_the_first_reset_is_refused():
    with pytest.raises(InputError, match=r"call reset\(\) first"):
        make("3m", 1).step([[1, 1, 1]])


@pytest.mark.parametrize(
    ("order", "arguments"),
    [
        ("stop", (3,)),
        ("stop", (-1,)),
        ("attack", (0, 1)),
        ("attack", (0, 6)),
        ("move", (0, np.nan, 1)),
    ],
)
def test_a_bad_order_to_a_single_battle_is_refused(order, arguments):
    with pytest.raises(InputError, match="; give "):
        getattr(Battle("3m", 0), order)(*arguments)


EPISODE = """
import sd_cql
env = sd_cql.make_env("2s3z", 1, 3, "builtin")
step, total = env.reset(), 0
for _ in range(12):
    actions = step.avail_actions.cumsum(-1).argmax(-1)
    step = env.step(actions - (actions == 5))
    total += float(step.reward[0])
print(total, step.state.tobytes().hex())
"""


def test_without_compiling_an_episode_is_the_same(capsys):
    exec(EPISODE)
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(
        [sys.executable, "-c", EPISODE], env=variables, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (capsys.readouterr().out, "")
    assert float(done.stdout.split()[0]) > 0
