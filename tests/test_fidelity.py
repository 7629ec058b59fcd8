"""A quick form of `python -m benchmarks.fidelity`, with limits widened for its fewer episodes."""

import numpy as np
import pytest

from benchmarks.fidelity import policies, positions, recordings
from benchmarks.fidelity.__main__ import main

SEED = 7


# The simulator is known to fail these; docs/simulator.md says so.
WITH_A_COLOSSUS = ("1c3s5z", "2c_vs_64zg")


def test_real_game_policies_keep_their_scores(reference_data):
    rows = [
        policies.trained_policy(reference_data, entry, 100, SEED)
        for entry in policies.real_policies(reference_data).values()
    ]
    assert len(rows) == 32
    rows = [row for row in rows if not row["name"].startswith(WITH_A_COLOSSUS)]
    errors = {row["name"]: abs(row["wins"] - row["real_wins"]) for row in rows}
    assert np.mean(list(errors.values())) < 0.09
    assert max(error for name, error in errors.items() if not name.startswith("MMM2")) < 0.3
    for row in (row for row in rows if row["real_length"]):
        assert row["length"] == pytest.approx(row["real_length"], rel=0.3)


def test_the_random_policy_keeps_its_returns(reference_data):
    # The benchmark's own episodes and seed: 100 episodes cannot resolve the maps near 15%.
    rows = policies.random_policy(reference_data, 1000, 2026)
    assert len(rows) == 24
    assert sum(row["return"] == pytest.approx(row["real_return"], rel=0.15) for row in rows) >= 21


def test_one_step_after_each_recorded_state(reference_data):
    row = positions.one_step_prediction(reference_data, 300, SEED)
    assert 0 < row["allies"] <= 0.015
    assert 0 < row["enemies"] <= 0.04
    assert row["right_health"] > 0.85


def test_positions_and_killers_in_the_replays(reference_data):
    rows = positions.replay_prediction(reference_data, SEED)
    assert len(rows) == 5
    assert all(0 < row["allies"] < 0.1 and 0 < row["enemies"] < 0.125 for row in rows)
    assert all(row["killer_aims"] > 0.4 for row in rows)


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
    for expected in ("| 3m_clone |", "| random, 8m |", "| 3m recordings |", "| 8m_qmix |"):
        assert expected in printed


def test_the_command_names_missing_recordings(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SD_CQL_REFERENCE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="1"):
        main([])
    assert "policies.json is missing; set SD_CQL_REFERENCE_DATA" in capsys.readouterr().err
