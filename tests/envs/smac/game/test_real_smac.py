"""The unmodified SMAC and pysc2, playing against the stand-in executable."""

import importlib.util
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import sd_cql
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.game import environment
from sd_cql.envs.smac.game.environment import StarCraftEnvironment
from sd_cql.envs.smac.game.installation import check_installation
from sd_cql.envs.smac.game.pool import GamePool, GameSettings
from sd_cql.envs.smac.scenarios import read_table
from sd_cql.envs.smac.simulator.environment import BattleEnvironment
from sd_cql.envs.smac.skirmishers import Skirmishers
from sd_cql.envs.smac.tasks import scenario_of
from sd_cql.utils.errors import InputError, RunError

# The game sends single precision, so SMAC's sums differ from the simulator's in the last bits.
TOLERANCE = 1e-5


def charge(step, generator):
    """Attack the nearest enemy in range, or else walk east. Wins most battles on 2s3z."""
    available = step.avail_actions[0]
    n_agents, n_enemies = len(available), available.shape[1] - 6
    width = (step.obs.shape[2] - 4) // (n_agents + n_enemies - 1)
    distance = step.obs[0, :, 5 : 4 + width * n_enemies : width]
    walk = np.tile([0, 0.5, 0, 0, 1, 0], (n_agents, 1))
    return best(available, np.hstack([walk, 3 - distance]))


def wander(step, generator):
    return best(step.avail_actions[0], generator.random(step.avail_actions[0].shape))


def scatter(step, generator):
    """Each agent runs for an edge, to try the pathing grid; some stay hidden until the limit."""
    available = step.avail_actions[0]
    routes = np.array([[0, 1, 3, 0, 2, 0], [0, 1, 0, 3, 2, 0], [0, 1, 2, 0, 0, 3]])
    scores = np.zeros(available.shape)
    scores[:, :6] = routes[np.arange(len(available)) % 3]
    return best(available, scores)


def best(available, scores):
    return np.where(available, scores, -1).argmax(axis=1)[None]


def as_if_hidden_alike(task, found, expected):
    """SMACv2's agents look in a random order, so some enemies are shown in only one of the two."""
    if not scenario_of(task).row.is_v2:
        return found
    columns = np.reshape(task.layout.obs_columns("enemy"), (task.layout.n_enemies, -1))
    ours, theirs, found = expected[..., columns], found[..., columns], found.copy()
    differs = (ours.any(axis=-1) != theirs.any(axis=-1))[..., None]
    assert not differs[..., -1, :].any()  # the last enemy is never hidden
    found[..., columns] = np.where(differs, ours, theirs)
    return found


def play_both(real, built_in, policy, generator, step):
    """Play out the episode that `step` opens on both engines, and compare every step."""
    steps, expected = [step], built_in.reset()
    while True:
        for field in ("obs", "state", "reward"):
            found = getattr(steps[-1], field)
            if field == "obs":
                found = as_if_hidden_alike(real.task, found, expected.obs)
            np.testing.assert_allclose(found, getattr(expected, field), 0, TOLERANCE, err_msg=field)
        for field in ("avail_actions", "done", "won", "first"):
            np.testing.assert_array_equal(getattr(steps[-1], field), getattr(expected, field))
        if expected.done.all():
            return steps
        actions = policy(expected, generator)
        steps.append(real.step(actions))
        expected = built_in.step(actions)


def test_smac_sees_what_the_built_in_engine_shows(stand_in):
    """One game process serves all three maps; 7m_vs_8m is registered at run time."""
    generator = np.random.default_rng(0)
    endings, blocked = set(), np.zeros(4, bool)
    with GamePool(GameSettings(processes=1), seed=0) as pool:
        for name in ("3m", "7m_vs_8m", "2s3z"):
            task, built_in = find_task(name), None
            with StarCraftEnvironment(task, 1, pool) as real:
                for policy in [charge] * 4 + [wander, scatter] + [charge] * 2:
                    step = real.reset()
                    seed = stand_in.events("load")[-1]["seed"]
                    built_in = built_in or BattleEnvironment(task, 1, seed)
                    steps = play_both(real, built_in, policy, generator, step)
                    timed_out = len(steps) > task.episode_limit
                    endings.add("win" if steps[-1].won[0] else "limit" if timed_out else "loss")
                    available = np.concatenate([each.avail_actions[0] for each in steps])
                    blocked |= ~available[available[:, 1], 2:6].all(axis=0)
    assert endings == {"win", "loss", "limit"}
    assert blocked.all(), "every edge of the map should have been reached"
    assert len(stand_in.events("launch")) == 1


@pytest.mark.parametrize("trouble", ["killed", "early reset", "late ally"])
def test_rewards_keep_their_scale_after(stand_in, trouble):
    """Each of these makes plain SMAC return 14.6 for a win on 3m."""
    task = find_task("3m")
    with StarCraftEnvironment(task, 1, GamePool(GameSettings(), 0), owns_pool=True) as real:
        stand_in.add_fault("late-ally", times=trouble == "late ally")
        step = real.reset()
        if trouble == "early reset":
            step = real.reset()
        if trouble == "killed":
            stand_in.kill("game")
            step = real.step(charge(step, None))
        built_in = BattleEnvironment(task, 1, stand_in.events("load")[-1]["seed"])
        steps = play_both(real, built_in, charge, None, step)
        assert sum(step.reward[0] for step in steps) > 1
        assert real.crashes == (trouble == "killed")
        assert len(stand_in.events("launch")) == 1 + real.crashes


def test_a_map_with_other_units_does_not_hang(stand_in, monkeypatch):
    monkeypatch.setattr(environment, "SPAWN_SECONDS", 0.2)
    monkeypatch.setattr(environment, "ATTEMPTS", 1)
    (stand_in.maps / "3m.SC2Map").write_text("2m_vs_4m")
    with GamePool(GameSettings(), 0) as pool, pytest.raises(RunError, match="did not show 3"):
        StarCraftEnvironment(find_task("3m"), 1, pool).reset()


def test_settings_reach_the_game_and_its_replay_comes_back(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "not a proxy address")  # using it would fail
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    check_installation([find_task("1s3z")])
    with pytest.raises(InputError, match=r"game_version.*4\.10\.0"):
        GamePool(GameSettings(game_version="4.6.2"), 0)
    settings = GameSettings(1, "3", "4.10", save_replay=True, replay_dir=tmp_path / "replays")
    with StarCraftEnvironment(find_task("1s3z"), 1, GamePool(settings, 0), True) as env:
        env.reset()
    assert stand_in.events("launch")[0]["version"] == "B89B5D6FA7CBF6452E721311BFBC6CB2"
    assert stand_in.events("load")[0]["difficulty"] == 3
    assert [path.read_text() for path in tmp_path.glob("replays/1s3z_*.SC2Replay")] == ["1s3z 1"]


def compare_scripted_episodes(stand_in, names, episodes):
    with GamePool(GameSettings(processes=1), seed=0) as pool:
        for name in names:
            task, built_in, team = find_task(name), None, Skirmishers(0.2)
            with StarCraftEnvironment(task, 1, pool) as real:
                for _ in range(episodes):
                    step = real.reset()
                    built_in = built_in or BattleEnvironment(
                        task, 1, stand_in.events("load")[-1]["seed"]
                    )
                    team.reset(built_in)
                    steps = play_both(real, built_in, lambda s, _, t=team: t.act(s), None, step)
                    assert len(steps) > 3


def test_smac_sees_the_same_on_every_other_map(stand_in):
    for name in read_table("battles.yaml"):
        (stand_in.maps / f"{name}.SC2Map").write_text(name)
    compare_scripted_episodes(stand_in, read_table("battles.yaml"), 2)


@pytest.mark.skipif(not importlib.util.find_spec("smacv2"), reason="needs SMACv2")
def test_smacv2_sees_the_same_and_is_seeded(stand_in):
    (stand_in.maps / "32x32_flat.SC2Map").write_text("32x32_flat")
    names = "terran_5_vs_5", "terran_6_vs_4", "protoss_4_vs_5", "zerg_5_vs_5"
    compare_scripted_episodes(stand_in, names, 5)
    asked = [each["units"] for each in stand_in.events("create")]
    assert len({str(each) for each in asked}) == 20
    compare_scripted_episodes(stand_in, names[:1], 1)
    assert stand_in.events("create")[-1]["units"] == asked[0]


SMACS_OWN = """
import pickle, sys
from smac.env import StarCraft2Env
from tests.envs.smac.game.test_real_smac import transcript
env = StarCraft2Env(**eval(sys.argv[1]))
with open(sys.argv[2], "wb") as file:
    pickle.dump(transcript(env), file)
env.close()
"""


def without_spare_column(env, obs):
    """With obs_timestep_number, SMAC puts a zero before the time, beyond its own obs_shape."""
    obs = np.array(obs)
    if obs.shape[1] == env.get_obs_size():
        return obs
    assert not obs[:, -2].any()
    return np.delete(obs, -2, axis=1)


def transcript(env):
    seen = [env.get_env_info(), env.get_obs_ally_feats_size(), env.get_obs_own_feats_size()]
    for _ in range(2):
        obs, state = env.reset()
        seen += [without_spare_column(env, obs), state]
        done = False
        while not done:
            last = [np.flatnonzero(each)[-1] for each in env.get_avail_actions()]
            reward, done, info = env.step([4 if each == 5 else each for each in last])
            obs = without_spare_column(env, env.get_obs())
            seen += [reward, info, obs, env.get_state(), env.get_visibility_matrix()]
    return [*seen, env.get_stats()]


@pytest.mark.parametrize(
    "arguments",
    [
        {"map_name": "3m", "obs_last_action": True, "reward_sparse": True},
        {"map_name": "2s3z", "reward_only_positive": False, "reward_defeat": -9, "reward_win": 5}
        | {"state_last_action": False, "state_timestep_number": True, "obs_timestep_number": True},
    ],
)
def test_our_starcraft2env_answers_as_smacs(stand_in, tmp_path, arguments):
    def compare(ours, theirs):
        if isinstance(theirs, dict):
            assert ours == theirs
        elif isinstance(theirs, tuple):
            list(map(compare, ours, theirs))
        else:
            np.testing.assert_allclose(np.float64(ours), np.float64(theirs), 0, TOLERANCE)

    (stand_in.maps / f"{arguments['map_name']}.SC2Map").write_text(arguments["map_name"])
    arguments = arguments | {"seed": 3}
    variables = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    command = [sys.executable, "-c", SMACS_OWN, repr(arguments), tmp_path / "seen"]
    subprocess.run(command, env=variables, check=True)
    theirs = pickle.loads((tmp_path / "seen").read_bytes())
    for pair in zip(transcript(sd_cql.StarCraft2Env(**arguments)), theirs, strict=True):
        compare(*pair)
