import numpy as np
import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.scripted import ScriptedTeam, decide, noise_levels
from sd_cql.envs.smac.simulator.environment import BattleEnvironment
from sd_cql.runners.episode_runner import play, record

STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(1, 7)


def marine_action(health, enemies, allies, last_health=None, fired=False):
    """The choice of one marine that sees these units, each (x, y, health)."""
    obs, available = [1, 1, 1, 1], [False, True, True, True, True, True]
    for units in (enemies, allies):
        for x, y, life in units:
            distance = np.hypot(x, y)
            flag = units is allies or distance <= 6
            obs += [flag, distance / 9, x / 9, y / 9, life] if distance < 9 else [0] * 5
    available += [np.hypot(x, y) <= 6 for x, y, _ in enemies]
    layout = find_task(f"{len(allies) + 1}m_vs_{len(enemies)}m").layout
    seen = np.float32([[*obs, health]]), np.array([available])
    return decide(layout, *seen, np.float32([last_health or health]), np.array([fired])).item()


@pytest.mark.parametrize(
    ("health", "enemies", "allies", "action"),
    [
        (1, [(5, 1, 1), (5, -1, 0.3)], [(-1, 0, 1)], ATTACK + 1),  # the weakest
        (1, [(5, 0, 1), (7, 0, 0.1)], [(-1, 0, 1)], ATTACK),  # of those in range
        (0.1, [(4, 0, 1), (5, 0, 1)], [(-1, 0, 1)], WEST),  # hurt and in front
        (0.1, [(4, 0, 1), (5, 0, 1)], [], ATTACK),  # nobody to fall back behind
        (1, [(1, -7, 1)], [(0, -2, 1)], SOUTH),  # joins an ally's fight
        (1, [(14, 0, 1)], [(0.7, 0, 1), (0, -0.7, 1)], NORTH),  # out from behind an ally
        (1, [(14, 0, 1)], [(2, 1, 1), (2, -1, 1)], EAST),  # up to the line
        (1, [(8, 0, 1)], [(0, 1, 1)], STOP),  # lets the enemy come
    ],
)
def test_rules(health, enemies, allies, action):
    assert marine_action(health, enemies, allies) == action


def test_an_outnumbered_marine_falls_back_while_it_is_being_hit():
    units = [(5, 0, 1), (5, 1, 1), (5, 2, 1)], [(0, 1, 1)]
    assert marine_action(0.4, *units) == ATTACK
    assert marine_action(0.4, *units, last_health=0.8, fired=True) == WEST


@pytest.mark.parametrize("name", ["5m_vs_6m", "2s3z"])
def test_the_order_of_units_does_not_matter(name):
    task = find_task(name)
    episodes, _ = record(BattleEnvironment(task, 8, 0), ScriptedTeam(np.linspace(0, 0.3, 8)))
    living = episodes.avail_actions[..., STOP]
    obs, available, layout = episodes.obs[living], episodes.avail_actions[living], task.layout
    memory = np.ones(len(obs), np.float32), np.arange(len(obs)) % 2 == 0
    expected = decide(layout, obs, available, *memory)
    for kind, count in (("enemy", layout.n_enemies), ("ally", layout.n_agents - 1)):
        columns = np.reshape(layout.obs_columns(kind), (count, -1))
        obs[:, columns] = obs[:, columns[::-1]]
    available[:, ATTACK:] = available[:, ATTACK:][:, ::-1]
    mirrored = np.where(expected < ATTACK, expected, ATTACK + layout.n_actions - 1 - expected)
    assert np.array_equal(decide(layout, obs, available, *memory), mirrored)


@pytest.mark.parametrize(
    "name", ["1m", "1m_vs_3m", "4m_vs_1m", "27m_vs_30m", "0s1z", "3s0z_vs_1s2z"]
)
def test_any_team_size_takes_only_available_actions(name):
    episodes, _ = record(BattleEnvironment(find_task(name), 3, 0), ScriptedTeam([0, 0.3, 1]))
    assert np.take_along_axis(episodes.avail_actions, episodes.actions[..., None], -1).all()
    assert episodes.returns[0] > 0


@pytest.mark.parametrize("name", ["3m", "10m", "5m_vs_6m", "9m_vs_10m", "2s3z", "3s5z"])
def test_the_qualities_are_in_order(name):
    task = find_task(name)
    expert, medium, replay = (
        play(BattleEnvironment(task, 200, 0), ScriptedTeam(noise_levels(task, quality, 200)))
        for quality in ("expert", "medium", "medium-replay")
    )
    assert expert.returns.mean() > medium.returns.mean() + 0.5 > replay.returns.mean() + 1


TUNED_EARLIER = pytest.mark.xfail(strict=True, reason="its tactics were tuned in version 1")


@pytest.mark.parametrize(
    ("name", "least"),
    [
        *((name, 0.8) for name in ("3m", "10m", "2s3z", "3s5z")),
        pytest.param("5m_vs_6m", 0.35, marks=TUNED_EARLIER),
        pytest.param("9m_vs_10m", 0.8, marks=TUNED_EARLIER),
    ],
)
def test_the_expert_wins(name, least):
    assert play(BattleEnvironment(find_task(name), 200, 0), ScriptedTeam()).won.mean() > least
