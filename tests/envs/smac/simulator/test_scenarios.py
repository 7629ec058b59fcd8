"""Map names, step limits, layouts and opening positions."""

import json
import subprocess
import sys

import numpy as np
import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.maps import MAX_TEAM_SIZE
from sd_cql.envs.smac.scenarios import scenario
from sd_cql.envs.smac.simulator.spawning import Spawner
from sd_cql.envs.smac.simulator.unit import OVERLAP
from sd_cql.utils.errors import InputError


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("3m", (3, 9, 30, 48, 60)),
        ("5m_vs_6m", (5, 12, 55, 98, 70)),
        ("2s3z", (5, 11, 80, 120, 120)),
        ("3s5z_vs_3s6z", (8, 15, 136, 230, 170)),
        ("27m_vs_30m", (27, 36, 285, 1170, 180)),
        ("8m", (8, 14, 80, 168, 120)),
        ("25m", (25, 31, 250, 950, 150)),
        ("8m_vs_9m", (8, 15, 85, 179, 120)),
        ("10m_vs_11m", (10, 17, 105, 243, 150)),
        ("3s5z", (8, 14, 128, 216, 150)),
        ("1c3s5z", (9, 15, 162, 270, 180)),
        ("MMM", (10, 16, 160, 290, 150)),
        ("MMM2", (10, 18, 176, 322, 180)),
        ("3s_vs_3z", (3, 9, 36, 54, 150)),
        ("3s_vs_4z", (3, 10, 42, 61, 200)),
        ("3s_vs_5z", (3, 11, 48, 68, 250)),
        ("2m_vs_1z", (2, 7, 16, 26, 150)),
        ("2s_vs_1sc", (2, 7, 17, 27, 300)),
        ("6h_vs_8z", (6, 14, 78, 140, 150)),
        ("corridor", (6, 30, 156, 282, 400)),
        ("so_many_baneling", (7, 38, 202, 397, 100)),
        ("bane_vs_bane", (24, 30, 336, 984, 200)),
        ("2c_vs_64zg", (2, 70, 332, 342, 400)),
        ("terran_5_vs_5", (5, 11, 82, 120, 200)),
        ("protoss_5_vs_5", (5, 11, 92, 130, 200)),
        ("zerg_10_vs_10", (10, 16, 162, 290, 200)),
        ("terran_6_vs_4", (6, 12, 82, 138, 200)),
    ],
)
def test_sizes_are_smacs(name, sizes):
    task = find_task(name)
    layout = task.layout
    found = layout.n_agents, layout.n_actions, layout.obs_size, layout.state_size
    assert (*found, task.episode_limit) == sizes


def test_a_name_may_have_capitals_and_spaces_round_it():
    assert scenario(" 5M_vs_6M\n") == scenario("5m_vs_6m")


@pytest.mark.parametrize(("name", "limit"), [("1m", 60), ("3m_vs_3m", 60), ("40m", 180)])
def test_the_step_limit_of_an_unpublished_map(name, limit):
    assert scenario(name).row.limit == limit


@pytest.mark.parametrize(
    "name",
    ["", "m", "3", "-3m", "03m", "3.5m", "3m_vs_", "3z2s", "3m_vs_2s3z", "MMM3", "terran_5", "٣m"],
)
def test_a_bad_name_is_refused_with_examples(name):
    with pytest.raises(InputError, match=r"unknown map .* reads like 3m"):
        scenario(name)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean '5m_vs_6m' or "):
        scenario("5m_v_6m")


@pytest.mark.parametrize(
    "name", ["0m", "3m_vs_0m", "0s0z", "65m", "3m_vs_65m", "999999999999m", "zerg_65_vs_5"]
)
def test_a_team_size_out_of_range_is_refused(name):
    with pytest.raises(InputError, match=f"choose 1 to {MAX_TEAM_SIZE} a side"):
        scenario(name)


def test_names_are_checked_without_numba_or_torch():
    code = (
        "import sys; from sd_cql.envs.lookup import find_task; find_task('3m');"
        "sys.exit('numba' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_published_map_agrees_with_its_map_file(reference_data):
    published = json.loads((reference_data / "scenarios.json").read_text())["scenarios"]
    assert len(published) > 30
    for name, real in published.items():
        found = scenario(name)
        for side in ("allies", "enemies"):
            assert {group.unit: group.size for group in getattr(found.battle, side)} == real[side]
        assert found.row.limit == real["episode_limit"], name


def offsets(name):
    """Of the allies from their spawn point, [battle, ally, 2]."""
    spawner = Spawner(scenario(name), 0)
    allies = spawner.spawn(0, 32)[0][:, : spawner.n_allies]
    return np.stack([allies["x"] - 9, allies["y"] - 16], axis=-1)


@pytest.mark.parametrize(
    ("name", "first", "measured"),
    [
        ("8m", 0, [(0, 0), (0, -0.6885), (0.6885, 0), (0, 0.6885), (-0.6885, 0), (0.75, -0.75)]),
        ("27m_vs_30m", 8, [(-0.75, -0.75), (0, -1.5), (1.5, 0), (0, 1.5), (-1.5, 0), (0.75, -1.5)]),
        ("27m_vs_30m", 25, [(0, -2.25), (2.25, 0)]),
        ("3s5z", 2, [(1.1885, 0), (-0.5, 1), (-1, -0.5), (0.5, 1), (-1.5, 0.5), (0, 2)]),
        ("1c3s5z", 0, [(0, 0), (0, 0), (0, -1.1885), (1.1885, 0), (-0.5, 1)]),
        ("MMM", 7, [(-0.831, 0.966)]),
    ],
)
def test_formations_are_the_measured_ones(name, first, measured):
    assert np.abs(offsets(name)[:, first : first + len(measured)] - measured).max() < 1e-3


def test_chance_gives_the_first_zealot_of_2s3z_its_two_measured_places():
    places = np.unique(offsets("2s3z")[:, 2], axis=0)
    np.testing.assert_allclose(places, [(0.9194, -0.6545), (0.9414, -0.4946)], atol=1e-3)


@pytest.mark.parametrize("name", ["9s14z", "64m", "so_many_baneling", "protoss_64_vs_64"])
def test_no_formation_overlaps(name):
    for units in Spawner(scenario(name), 0).spawn(0, 3)[0]:
        points = units["x"] + 1j * units["y"]
        gaps = abs(points[:, None] - points) - units["radius"][:, None] - units["radius"]
        collide = np.triu(units["layer"][:, None] & units["layer"], 1) > 0
        assert gaps[collide].min() >= -OVERLAP - 0.02  # the enemies have taken their first step


def test_ally_ids_run_by_type_then_x_then_y():
    battles, rosters = Spawner(scenario("3s5z"), 0).spawn(0, 8)
    for units, roster in zip(battles, rosters, strict=True):
        keys = units[roster[:8]][["type", "x", "y"]].tolist()
        assert keys == sorted(keys)


def test_enemy_ids_on_3m_come_in_the_four_real_orders_equally_often():
    rosters = Spawner(scenario("3m"), 0).spawn(0, 4000)[1]
    orders, counts = np.unique(rosters[:, 3:] - 3, axis=0, return_counts=True)
    assert orders.tolist() == [[0, 1, 2], [0, 2, 1], [1, 2, 0], [2, 1, 0]]
    np.testing.assert_allclose(counts / 4000, 0.25, atol=0.03)


def test_a_name_keeps_the_games_case():
    assert (scenario("mmm2").name, scenario("mmm2").file_name) == ("MMM2", "MMM2.SC2Map")


def test_the_zerglings_of_2c_vs_64zg_are_dealt_out_to_the_colossi():
    zerglings = Spawner(scenario("2c_vs_64zg"), 0).spawn(0, 1)[0][0, 2:]
    assert zerglings["target"].tolist() == [0, 1] * 32
    assert zerglings[["x", "y"]][[22, 26]].tolist() == [(17.5, 10.5), (18.25, 9)]


def test_smacv2_draws_mirrored_teams_and_both_kinds_of_start():
    units = Spawner(scenario("terran_3_vs_4"), 0).spawn(0, 2000)[0]
    assert (units["type"][:, :3] == units["type"][:, 3:6]).all()
    shares = np.bincount(units["type"][:, :3].ravel()) / 6000
    np.testing.assert_allclose(shares, [0.45, 0.45, 0.1], atol=0.02)
    assert not units["heals"][:, :3].all(axis=1).any()
    surrounded = (units["x"][:, 0] == 16) & (units["y"][:, 0] == 16)
    assert surrounded.mean() == pytest.approx(0.5, abs=0.04)
    mirrored = units[~surrounded]
    assert np.median(abs(32 - mirrored["x"][:, :3] - mirrored["x"][:, 3:6])) < 1e-3
    assert np.median(abs(abs(units["x"] - 16) - abs(units["y"] - 16))[surrounded, 3]) < 1e-3
