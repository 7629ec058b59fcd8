"""SMAC's observations, state and available actions."""

import h5py
import numpy as np
import pytest

from benchmarks.fidelity.recordings import recorded_part
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.scenarios import scenario
from sd_cql.envs.smac.simulator import engine
from sd_cql.envs.smac.simulator.spawning import Spawner


def observe(name, battles, actions):
    """What SMAC shows of units that are already in the order of its ids."""
    layout, (n_battles, n_units) = find_task(name).layout, battles.shape
    obs = np.empty((n_battles, layout.n_agents, layout.obs_size), np.float32)
    state = np.empty((n_battles, layout.state_size), np.float32)
    available = np.empty((n_battles, layout.n_agents, layout.n_actions), bool)
    rosters = np.tile(np.arange(n_units), (n_battles, 1))
    worlds = Spawner(scenario(name), 0).worlds()
    engine.observe(worlds, battles, rosters, np.arange(n_battles), actions, obs, state, available)
    return obs, state, available


def placed(name, *points):
    battles = Spawner(scenario(name), 0).spawn(0, 1)[0]
    battles["x"], battles["y"] = np.transpose(points)
    return battles


def test_recorded_observations_are_rebuilt_from_recorded_states(reference_data):
    with h5py.File(recorded_part(reference_data)) as part:
        filled = part["filled"][..., 0] > 0
        obs, state, available = (part[key][:][filled] for key in ("obs", "state", "avail_actions"))
    assert len(state) == 52_450

    allies, enemies = state[:, :12].reshape(-1, 3, 4), state[:, 12:21].reshape(-1, 3, 3)
    units = np.concatenate([allies[..., [0, 2, 3]], enemies], axis=1).astype(float)
    battles = Spawner(scenario("3m"), 0).spawn(0, 1)[0].repeat(len(state), axis=0)
    battles["health"] = units[..., 0] * 45
    battles["x"], battles["y"] = np.rint((units[..., 1:].T * 28 + 16) * 4096).swapaxes(1, 2) / 4096
    battles["cooldown"][:, :3] = allies[..., 1] * 15
    last_actions = state[:, 21:].reshape(-1, 3, 9)
    actions = np.where(last_actions.any(axis=2), last_actions.argmax(axis=2), -1)

    rebuilt = observe("3m", battles, actions)
    assert np.abs(rebuilt[0] - obs).max() < 1e-5
    assert np.abs(rebuilt[1] - state).max() < 1e-5
    assert np.array_equal(rebuilt[2], available)


def test_stalkers_and_zealots_worked_out_by_hand():
    battles = placed("1s1z", (10, 16), (10, 14), (13, 20), (17, 16))
    battles["health"], battles["shield"] = [40, 100, 20, 10], [20, 50, 0, 5]
    battles["cooldown"] = [7, -0.5, 3, 3]
    obs, state, available = observe("1s1z", battles, np.array([[7, 1]]))
    expected = [
        [1, 1, 1, 1],
        [1, 5 / 9, 3 / 9, 4 / 9, 0.25, 0, 0, 1],  # an enemy's type runs zealot, stalker
        [0, 7 / 9, 7 / 9, 0, 0.1, 0.1, 1, 0],
        [1, 2 / 9, 0, -2 / 9, 1, 1, 0, 1],
        [0.5, 0.25, 1, 0],
    ]
    np.testing.assert_allclose(obs[0, 0], np.concatenate(expected), atol=1e-6)
    expected = [
        [0.5, 7 / 35, -6 / 28, 0, 0.25, 1, 0],
        [1, 0, -6 / 28, -2 / 28, 1, 0, 1],
        [0.25, -3 / 28, 4 / 28, 0, 0, 1],
        [0.1, 1 / 28, 0, 0.1, 1, 0],
        *np.eye(8)[[7, 1]],
    ]
    np.testing.assert_allclose(state[0], np.concatenate(expected), atol=1e-6)
    assert available[0, 0].tolist() == [0, 1, 1, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("distance", "seen", "attackable"),
    [(6, True, True), (6.001, True, False), (8.999, True, False), (9, False, False)],
)
def test_sight_ends_before_9_and_attacks_after_6(distance, seen, attackable):
    battles = placed("1m", (10, 16), (10 + distance, 16))
    obs, _, available = observe("1m", battles, np.array([[-1]]))
    assert (obs[0, 0, 4:9].any(), available[0, 0, 6]) == (seen, attackable)


@pytest.mark.parametrize(
    ("point", "moves"),
    [((2.9, 7.9), [1, 0, 1, 0]), ((3, 8), [1, 1, 1, 1]), ((29, 24), [0, 1, 0, 1])],
)
def test_no_move_leads_off_the_ground(point, moves):
    obs, _, available = observe("1m", placed("1m", point, (16, 16)), np.array([[-1]]))
    assert obs[0, 0, :4].tolist() == available[0, 0, 2:6].tolist() == moves


def test_smacv2_worked_out_by_hand():
    spawner = Spawner(scenario("terran_2_vs_1"), 0)
    battles = spawner._templates[[[1, 2, 3]]]  # a marauder and a medivac, against a marine
    battles["x"], battles["y"], battles["health"] = [8, 8, 14], [16, 20, 16], [25, 150, 9]
    obs, state, available = observe("terran_2_vs_1", battles, np.array([[-1, -1]]))
    marauder = (
        [1, 0.6, 0.6, 0, 0.2, 1, 0, 0],
        [1, 0.4, 0, 0.4, 1, 0, 0, 1],
        [0.2, 0.25, 0.5, 0, 1, 0],
    )
    np.testing.assert_allclose(obs[0, 0, 4:], np.concatenate(marauder), atol=1e-6)
    assert available[0, :, 6:].tolist() == [[1, 0], [1, 0]]  # an attack, and a heal of agent 0
    assert obs[0, 1, 4:6] == pytest.approx([1, np.hypot(6, 4) / 11])
    assert state[0, 7:9] == pytest.approx([1, 50 / 200])


def test_smacv2_hides_the_enemies_before_one_that_nobody_has_spotted():
    battles = Spawner(scenario("terran_2_vs_3"), 0)._templates[[[0, 0, 3, 3, 3]] * 200]  # marines
    battles["x"], battles["y"] = [5, 12, 8, 28, 9], 16
    battles["random_state"] = np.arange(1000).reshape(200, 5)

    def shown(action=1):
        """The share of battles in which each agent is shown each enemy."""
        obs = observe("terran_2_vs_3", battles, np.full((200, 2), action))[0]
        return obs[..., 4:28].reshape(200, 2, 3, 8).any(axis=3).mean(axis=0).tolist()

    assert shown(-1) == [[0, 0, 1], [0, 0, 1]]
    battles["x"][:, 3] = 20  # the second agent spots it, before or after the first has looked
    assert shown() == [[pytest.approx(0.5, abs=0.12), 0, 1], [1, 1, 1]]
    battles["x"][:, 3] = 28
    assert shown() == [[1, 0, 1], [1, 0, 1]]
    battles["health"][:, 1] = 0  # its spotter
    assert shown() == [[0, 0, 1], [0, 0, 0]]
    battles["x"][:, 3] = 10
    assert shown() == [[1, 1, 1], [0, 0, 0]]
    battles["health"][:, 3] = 0  # a dead enemy hides others only while nobody is near its place
    assert shown() == [[1, 0, 1], [0, 0, 0]]
    battles["x"][:, [0, 2, 4]] = 20, 21, 22
    assert shown() == [[0, 0, 1], [0, 0, 0]]
