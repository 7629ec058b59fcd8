import numpy as np
import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.game.environment import StarCraftEnvironment
from sd_cql.envs.smac.game.pool import GamePool, GameSettings
from sd_cql.utils.errors import InputError
from tests.envs.smac.game.test_environment import act, finish, make


def evaluate(pool, name, n_envs):
    with StarCraftEnvironment(find_task(name), n_envs, pool) as env:
        return finish(env, [env.reset()])[-1]


def replays(folder):
    return sorted(path.read_text() for path in folder.iterdir())


def test_games_are_launched_once_for_all_maps_and_evaluations(fake_smac):
    with GamePool(GameSettings(processes=2), seed=0) as pool:
        for name in ["3m", "4m", "5m"] * 2:
            assert evaluate(pool, name, 3).won.all()
        assert len(fake_smac.running("game")) == 2
    assert len(fake_smac.events("launch")) == 2
    assert not fake_smac.running("game")
    assert not list(fake_smac.temporary.iterdir())


def test_a_game_that_has_the_map_loaded_is_preferred(fake_smac):
    with GamePool(GameSettings(processes=2), seed=0) as pool:
        evaluate(pool, "3m", 2)
        for name in ["4m", "3m", "3m", "4m"]:
            evaluate(pool, name, 1)
    assert [load["map"] for load in fake_smac.events("load")] == ["3m", "3m", "4m"]


def test_every_match_has_its_own_seed_which_follows_from_the_pools(fake_smac):
    for seed in (5, 5, 2**40):
        with GamePool(GameSettings(processes=2), seed) as pool:
            evaluate(pool, "3m", 2)
    seeds = np.sort(np.reshape([load["seed"] for load in fake_smac.events("load")], (3, 2)))
    assert seeds[0].tolist() == seeds[1].tolist()
    assert len(np.unique(seeds)) == 4


def test_open_environments_take_turns(fake_smac):
    with GamePool(GameSettings(processes=1), seed=0) as pool:
        one, other = (StarCraftEnvironment(find_task(name), 1, pool) for name in ("3m", "4m"))
        steps = [one.reset()]
        with pytest.raises(InputError, match="another environment"):
            other.reset()
        finish(one, steps)
        assert finish(other, [other.reset()])[-1].won.all()
        step = one.reset()
    with pytest.raises(InputError, match="closed"):
        one.step(act(step))
    with pytest.raises(InputError, match="closed"):
        one.reset()
    one.close()
    pool.close()


def test_replays_hold_every_episode_once_and_never_collide(fake_smac, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with GamePool(GameSettings(2, save_replay=True, replay_dir="my/replays"), 0) as pool:
        evaluate(pool, "3m", 2)
        assert replays(tmp_path / "my/replays") == ["3m 1", "3m 1"]
        evaluate(pool, "3m", 2)
        for name in ("4m", "5m"):  # left open: saved on changing maps, and with the pool
            env = StarCraftEnvironment(find_task(name), 2, pool)
            finish(env, [env.reset()])
    assert replays(tmp_path / "my/replays") == ["3m 1"] * 4 + ["4m 1"] * 2 + ["5m 1"] * 2
    assert len(fake_smac.events("launch")) == 2


@pytest.mark.parametrize("save_replay", [True, False])
def test_replays_go_to_the_games_folder_and_only_when_asked(fake_smac, save_replay):
    with make(3, save_replay=save_replay) as env:
        finish(env, [env.reset()])
    saved = [path.read_text() for path in fake_smac.folder.glob("Replays/3m_*.SC2Replay")]
    assert saved == ["3m 3"] * save_replay


def test_nothing_played_means_no_replay_and_no_launch(fake_smac):
    make(save_replay=True).close()
    assert not (fake_smac.folder / "Replays").exists()
    assert not fake_smac.events("launch")


def test_a_replay_lost_with_its_game_costs_nothing_else(fake_smac, caplog):
    with make(2, 2, save_replay=True) as env:
        finish(env, [env.reset()])
        fake_smac.kill("game")
    assert replays(fake_smac.folder / "Replays") == ["3m 1"]
    assert "replay of 3m was lost" in caplog.text


def test_an_unusable_replay_folder_is_refused_at_once(fake_smac):
    with pytest.raises(InputError, match="replays cannot be written"):
        GamePool(GameSettings(save_replay=True, replay_dir=fake_smac.executable / "replays"), 0)


def test_settings_reach_smac(fake_smac, monkeypatch):
    monkeypatch.setenv("no_proxy", "intranet")
    with make(difficulty="3", game_version="4.10") as env:
        env.reset()
    assert fake_smac.events("load")[0]["difficulty"] == "3"
    assert fake_smac.events("launch")[0]["no_proxy"] == "intranet,127.0.0.1"


def test_a_version_that_is_not_installed_is_refused_at_once(fake_smac):
    with pytest.raises(InputError, match=r"game_version.*4\.6\.2.*4\.10\.0"):
        GamePool(GameSettings(game_version="4.6.2"), 0)
