import itertools

import numpy as np
import pytest

import sd_cql
from sd_cql.datasets.formats.reading import select
from sd_cql.envs.lookup import find_task
from sd_cql.envs.navigation import grid
from sd_cql.envs.navigation.scripted import Navigators, stray_chances
from sd_cql.envs.navigation.tasks import grid_side
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.episode_runner import play, record

STAY, NORTH, SOUTH, WEST, EAST = range(5)


def cells_of(state, n_agents):
    """Agents and landmarks."""
    return (state.astype(np.int64) - 1).reshape(-1, 2, n_agents, 2).swapaxes(0, 1)


@pytest.mark.parametrize("quality", ["expert", "medium"])
@pytest.mark.parametrize("name", ["cn-2", "cn-4"])
def test_every_recorded_episode_is_reproduced(reference_data, name, quality):
    """From its opening and its actions alone."""
    task = find_task(name)
    data = select(reference_data / "dataset", task, quality).read()
    assert len(data) == 2000
    env = sd_cql.make_env(name, len(data))
    step = env.start_from(*cells_of(data.state[data.starts], task.layout.n_agents))
    for time in range(task.episode_limit + 1):
        rows = data.starts + data.lengths.clip(max=time)
        for field in ("obs", "state", "avail_actions"):
            assert np.array_equal(getattr(step, field), getattr(data, field)[rows])
        step = env.step(data.actions[rows])
        assert np.array_equal(step.reward, data.reward[rows])
        assert np.array_equal(step.done, data.terminated[rows] | (time >= data.lengths))
    assert np.array_equal(step.won, data.returns)


@pytest.mark.parametrize("name", ["cn-2", "cn-4"])
def test_openings_are_spread_like_the_recorded_ones(reference_data, name):
    task = find_task(name)
    data = select(reference_data / "dataset", task, "expert").read()
    figures = []
    for state in (data.state[data.starts], sd_cql.make_env(name, 2000).reset().state):
        agents, landmarks = cells_of(state, task.layout.n_agents)
        centre = (grid_side(task) - 1) / 2
        gaps = agents - centre, landmarks - centre, agents[:, :, None] - landmarks[:, None]
        figures.append([abs(gap).mean() for gap in gaps])
    assert figures[1] == pytest.approx(figures[0], rel=0.03)


@pytest.mark.parametrize(
    ("before", "actions", "after"),
    [
        ([(1, 1), (3, 3)], [NORTH, EAST], [(0, 1), (3, 4)]),
        ([(1, 1), (1, 2)], [EAST, WEST], [(1, 2), (1, 1)]),  # a swap
        ([(1, 1), (1, 2)], [EAST, STAY], [(1, 1), (1, 2)]),
        ([(1, 1), (1, 3), (0, 1)], [EAST, WEST, SOUTH], [(1, 1), (1, 3), (1, 1)]),
    ],
)
def test_moves(before, actions, after):
    assert np.array_equal(grid.move(np.array([before]), np.array([actions])), [after])


@pytest.mark.parametrize("n_agents", [2, 3, 5])
def test_solved_agrees_with_trying_every_pairing(n_agents):
    agents, landmarks = np.random.default_rng(0).integers(6, size=(2, 300, n_agents, 2))
    pairings = landmarks[:, list(itertools.permutations(range(n_agents)))]
    expected = (abs(pairings - agents[:, None]) <= 2).all(axis=(2, 3)).any(axis=1)
    assert 0.1 < expected.mean() < 0.9
    assert np.array_equal(grid.solved(agents, landmarks), expected)


@pytest.mark.parametrize(("n_agents", "side"), [(2, 6), (15, 20), (3, 6)])
def test_openings_follow_the_rules_whatever_the_batch_size(n_agents, side):
    """Three agents on a side of 6 often cover too much, and are drawn again."""
    few, many = (
        grid.sample_initial_states(np.random.SeedSequence(0), n, n_agents, side) for n in (9, 200)
    )
    assert np.array_equal(few, np.array(many)[:, :9])
    agents, landmarks = many
    assert abs(agents[:, :, None] - landmarks[:, None]).max(axis=-1).min() == 3
    for cells in np.concatenate(many, axis=1):
        assert len(np.unique(cells, axis=0)) == 2 * n_agents
    assert (np.min(many), np.max(many)) == (0, side - 1)


def test_seeds_and_resets_give_other_openings():
    first, same, other = (sd_cql.make_env(" CN-3", 4, seed) for seed in (1, 1, 2))
    opening = first.reset().state
    assert np.array_equal(opening, same.reset().state)
    assert not np.array_equal(opening, other.reset().state)
    assert not np.array_equal(opening, first.reset().state)


def test_a_finished_episode_stays_frozen():
    env = sd_cql.make_env("cn-2", 2)
    env.start_from(np.array([[(0, 0), (5, 0)]] * 2), np.array([[(0, 3), (5, 3)]] * 2))
    won = env.step([[EAST, EAST], [EAST, STAY]])
    assert (won.reward.tolist(), won.done.tolist()) == ([1, 0], [True, False])
    assert won.obs[0].tolist() == [[1, 2, 6, 2, 1, 4, 6, 4], [6, 2, 1, 2, 1, 4, 6, 4]]
    for _ in range(49):
        step = env.step([[WEST, 99], [STAY, STAY]])
        assert not step.reward.any()
    assert (step.done.tolist(), step.won.tolist()) == ([True, True], [True, False])
    assert np.array_equal(step.state, won.state)


@pytest.mark.parametrize("name", ["cn-2", "cn-4", "cn-9"])
def test_the_scripted_qualities_are_in_order(name):
    task = find_task(name)
    expert, medium, replay = (
        play(sd_cql.make_env(name, 200), Navigators(stray_chances(task, quality, 200))).returns
        for quality in ("expert", "medium", "medium-replay")
    )
    assert (expert == task.best_return).all()
    assert 0.65 > medium.mean() > 0.35
    assert medium.mean() > replay.mean() > 0


def test_no_agent_is_ever_out_of_play():
    episodes, _ = record(sd_cql.make_env("cn-4", 20), Navigators(0.5))
    assert (episodes.actions == STAY).any()
    assert episodes.avail_actions[..., 1:].any(axis=-1).all()


@pytest.mark.parametrize("environment", [None, "cn_offline"])
def test_the_task_set_brings_its_environment(environment):
    config = configure(None, environment, {"task_set": "cn-expert", "seed": 0})
    assert config.to_dict() == configure(None, "cn_offline", {"seed": 0}).to_dict()


@pytest.mark.parametrize(
    ("attempt", "fault"),
    [
        (lambda: sd_cql.make_env("cn-13"), "choose cn-2 to cn-12, or cn-15"),
        (lambda: sd_cql.make_env("cn3"), "unknown navigation task 'cn3'"),
        (
            lambda: sd_cql.make_env("cn-3", engine="sc2"),
            "engine of cn-3 'sc2'; choose from auto, builtin",
        ),
        (lambda: configure(None, None, {"test_tasks": "cn-2"}), "cn-2 is a task of env=grid_mpe"),
        (lambda: configure(None, "cn_offline", {"test_tasks": "3m"}), "3m is a task of env=sc2"),
        (lambda: configure(None, "cn_offline", {"test_tasks": "c-2"}), "unknown navigation"),
    ],
)
def test_refusals(attempt, fault):
    with pytest.raises(sd_cql.InputError, match=fault):
        attempt()


def test_training_on_generated_data(tmp_path, capsys):
    settings = {"local_results_path": tmp_path, "test_nepisode": 4, "use_tensorboard": False}
    run = sd_cql.train(
        task_set="cn-medium", t_max=4, offline_data_size=8, threads=1, seed=0, **settings
    )
    summary = sd_cql.evaluate(run, test_tasks="cn-6", threads=1, **settings)
    assert (summary["engine"], summary["simulator_version"]) == ("navigation", None)
    assert summary["tasks"]["cn-6"]["win_rate"] == summary["tasks"]["cn-6"]["return_mean"]
    output = "".join(capsys.readouterr()).replace(str(tmp_path), "")
    assert "in the cooperative navigation grid" in output
    assert "simulator" not in output
