"""A quick form of `python -m benchmarks.fidelity`, with a limit for each policy and map."""

import math

import numpy as np
import pytest

from benchmarks.fidelity import policies, positions, recordings
from benchmarks.fidelity.__main__ import main
from sd_cql.envs.smac.evidence import evidence_for, evidence_table
from sd_cql.envs.smac.scenarios import scenario

SEED, EPISODES = 7, 100
# The gap, in points, between each policy's win rate in the full benchmark and its real one.
GAPS = {
    "1c3s5z_rain180_2M": 2,
    "2c_vs_64zg_miru_2M": 10,
    "2c_vs_64zg_rain222_2M": 3,
    "2s3z_miru_200k": 5,
    "2s3z_miru_2M": 2,
    "2s3z_rain172_2M": 3,
    "2s3z_romance": 4,
    "3m_clone": 3,
    "3m_miru_2M": 3,
    "3m_romance": 1,
    "3s_vs_3z_romance": 2,
    "3s_vs_4z_rain204_2M": 12,
    "3s_vs_4z_rain208_2M": 1,
    "3s_vs_4z_rain210_2M": 1,
    "5m_vs_6m_mtd04_2M": 8,
    "5m_vs_6m_mtd04_500k": 3,
    "5m_vs_6m_mtd05_2M": 3,
    "6h_vs_8z_rain216_2M": 1,
    "6h_vs_8z_rain218_2M": 0,
    "8m_miru_200k": 6,
    "8m_miru_2M": 3,
    "8m_rain173_2M": 1,
    "8m_rain249_2M": 0,
    "8m_romance": 0,
    "8m_smix_10M": 1,
    "MMM2_miru_1M": 0,
    "MMM2_miru_2M": 0,
    "MMM2_rain167_2M": 14,
    "MMM2_rain197_2M": 11,
    "MMM_romance": 2,
    "bane_vs_bane_rain190_2M": 0,
    "corridor_miru_2M": 0,
}
RANDOM_MAPS = [name for name, each in evidence_table().items() if each.random_play is not None]


def failing(names, reasons):
    """Parameters, of which those with a reason are expected to fail."""
    marks = {name: pytest.mark.xfail(strict=True, reason=why) for name, why in reasons.items()}
    return [pytest.param(name, marks=marks.get(name, ())) for name in names]


@pytest.fixture(scope="module")
def played():
    return {}


@pytest.fixture
def row(name, reference_data, played):
    if name not in played:
        entry = policies.real_policies(reference_data)[name]
        played[name] = policies.trained_policy(reference_data, entry, EPISODES, SEED)
    return played[name]


def test_the_limits_cover_every_policy_and_agree_with_the_maps_table(reference_data):
    entries = policies.real_policies(reference_data)
    assert entries.keys() == GAPS.keys()
    assert np.mean(list(GAPS.values())) <= 5
    assert max(GAPS.values()) <= 20
    for name in {entry["map"] for entry in entries.values()}:
        gaps = [GAPS[policy] for policy, entry in entries.items() if entry["map"] == name]
        assert evidence_for(name)[:2] == (len(gaps), max(gaps))


@pytest.mark.parametrize("name", GAPS)
def test_a_real_game_policy_keeps_its_win_rate(name, row):
    """Within its known gap, plus three standard errors of these few episodes."""
    rate = np.clip(row["real_wins"], 0.02, 0.98)
    limit = GAPS[name] / 100 + 3 * math.sqrt(rate * (1 - rate) / EPISODES)
    assert row["wins"] == pytest.approx(row["real_wins"], abs=limit)


@pytest.mark.parametrize("name", failing(GAPS, {"MMM2_rain167_2M": "it often runs out of time"}))
def test_a_real_game_policy_keeps_its_episode_length(name, row):
    assert row["length"] == pytest.approx(row["real_length"] or row["length"], rel=0.15)


@pytest.fixture
def random_row(name, reference_data, played):
    if "random" not in played:
        rows = policies.random_policy(reference_data, EPISODES, SEED)
        played["random"] = {e["map"]: e for e in (*rows, *policies.random_smacv2(500, SEED))}
    return played["random"][name]


@pytest.mark.parametrize("name", failing(RANDOM_MAPS, {"terran_10_vs_10": "it is 24% too high"}))
def test_random_play_keeps_its_return(name, random_row):
    """Within 15%. SMAC's maps are played less often, and get two standard errors more."""
    margin = 0 if scenario(name).row.is_v2 else 2 * random_row["return_error"]
    limit = 0.15 * random_row["real_return"] + margin
    assert random_row["return"] == pytest.approx(random_row["real_return"], abs=limit)


@pytest.mark.parametrize("name", [each[0] for each in policies.SMACV2])
def test_random_play_keeps_its_length_in_smacv2(name, random_row):
    assert random_row["length"] == pytest.approx(random_row["real_length"], rel=0.1)


def test_one_step_after_each_recorded_state(reference_data):
    row = positions.one_step_prediction(reference_data, 300, SEED)
    assert 0 < row["allies"] <= 0.006
    assert 0 < row["enemies"] <= 0.04
    assert row["right_health"] > 0.85


def test_positions_and_killers_in_the_replays(reference_data):
    rows = positions.replay_prediction(reference_data, SEED)
    assert len(rows) == 5
    assert all(0 < row["allies"] < 0.06 and 0 < row["enemies"] < 0.125 for row in rows)
    assert all(row["killer_aims"] > 0.45 for row in rows)


def test_recorded_orders_explain_the_recorded_damage_and_walks(reference_data):
    games = recordings.recorded_games(reference_data, 100)
    orders = games.orders[:, :-1]
    attacks = orders["kind"] == recordings.game_orders.ATTACK
    attacked = (attacks[..., None] & (orders["target"][..., None] == [3, 4, 5])).any(axis=2)
    played = np.arange(orders.shape[1]) < games.lengths[:, None]
    hurt = (np.diff(games.health[..., 3:], axis=1) < 0) & played[..., None]
    assert hurt.sum() > 1000
    assert attacked[hurt].all()

    walks = orders["kind"] == recordings.game_orders.WALK
    goals = np.stack([orders["x"], orders["y"]], axis=-1)
    left = np.linalg.norm(goals - games.positions[:, 1:, :3], axis=-1)[walks]
    assert np.nanmedian(left) == pytest.approx(2 - 1.125, abs=1e-3)


def test_the_command_prints_every_table(reference_data, capsys):
    main(["--episodes", "2"])
    printed = capsys.readouterr().out
    for expected in (
        "| 3m_clone |",
        "| random, 8m |",
        "| 3m recordings |",
        "| 8m_qmix |",
        "MMM2: {",
    ):
        assert expected in printed


def test_the_command_names_missing_recordings(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SD_CQL_REFERENCE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="1"):
        main([])
    assert "policies.json is missing; set SD_CQL_REFERENCE_DATA" in capsys.readouterr().err
