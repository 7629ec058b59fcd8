"""Map names, step limits, layouts and opening positions."""

import json
import subprocess
import sys

import numpy as np
import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.scenarios import MAX_TEAM_SIZE, scenario
from sd_cql.envs.smac.simulator.spawning import Spawner, formation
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
    assert scenario(name).episode_limit == limit


@pytest.mark.parametrize(
    "name", ["", "m", "3", "-3m", "03m", "3.5m", "3m_vs_", "3z2s", "3m_vs_2s3z", "MMM2", "٣m"]
)
def test_a_bad_name_is_refused_with_examples(name):
    with pytest.raises(InputError, match=r"unknown map .* reads like 3m"):
        scenario(name)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean '5m_vs_6m'"):
        scenario("5m_v_6m")


@pytest.mark.parametrize("name", ["0m", "3m_vs_0m", "0s0z", "65m", "3m_vs_65m", "999999999999m"])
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
        assert (found.allies, found.enemies) == (real["allies"], real["enemies"]), name
        assert found.episode_limit == real["episode_limit"], name


def test_formations_are_the_measured_ones():
    side = 0.6885
    cross = [(0, 0), (0, -side), (side, 0), (0, side), (-side, 0)]
    corners = [(0.75, -0.75), (0.75, 0.75), (-0.75, 0.75)]
    np.testing.assert_allclose(formation([0.375] * 8, False), cross + corners, atol=1e-3)
    first_zealots = sorted(tuple(formation([0.625, 0.625, 0.5], way)[2]) for way in (False, True))
    np.testing.assert_allclose(first_zealots, [(0.9194, -0.6545), (0.9414, -0.4946)], atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_no_formation_overlaps(seed):
    generator = np.random.default_rng(seed)
    radii = generator.choice([0.375, 0.5, 0.625], generator.integers(2, 30))
    offsets = formation(radii.tolist(), newest_first=bool(seed % 2))
    gaps = np.linalg.norm(offsets[:, None] - offsets, axis=2) - radii[:, None] - radii
    assert gaps[np.triu_indices(len(radii), 1)].min() >= -OVERLAP - 1e-9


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
