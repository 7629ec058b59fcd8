"""Level-Based Foraging, against the lbforaging package itself."""

import gymnasium
import numpy as np
import pytest

import sd_cql
from sd_cql.envs.foraging.scripted import Foragers, _choose_foods
from sd_cql.envs.foraging.tasks import CELL, LEVEL
from sd_cql.envs.lookup import scenes_of
from sd_cql.runners.episode_runner import play, record
from sd_cql.utils.errors import InputError

pytest.importorskip("lbforaging", reason="the lbf extra is not installed")


@pytest.mark.parametrize("seed", range(4))
def test_an_episode_is_that_of_the_registered_environment(seed):
    ours = sd_cql.make_env("lbf-8-3-4", seed=seed)
    theirs = gymnasium.make("Foraging-8x8-3p-4f-v3", disable_env_checker=True)
    seen, _ = theirs.reset(seed=ours._games[0]._seed)
    step, team, layout = ours.reset(), Foragers(0.3, seed), ours.task.layout
    first = step.state[0].reshape(-1, 3)[3:]
    while not step.done[0]:
        for agent, row in enumerate(seen):
            foods, (own, *allies) = np.split(row.reshape(-1, 3), [4])
            for kind, others in (("enemy", foods[foods[:, 2] > 0]), ("ally", allies)):
                tokens = step.obs[0, agent, layout.obs_columns(kind)].reshape(-1, 4)
                tokens = tokens[tokens.any(1)] / (CELL, CELL, CELL, LEVEL)
                offsets = [(x - own[1], own[0] - y, level) for y, x, level in others]
                assert tokens.tolist() == [[x, y, abs(x) + abs(y), n] for x, y, n in offsets]
        valid = np.array(
            [[a.value for a in joint] for joint in theirs.unwrapped.get_valid_actions()]
        )
        assert [set(np.flatnonzero(each)) for each in step.avail_actions[0]] == [*map(set, valid.T)]
        actions = team.act(step)
        step, (seen, rewards, done, _, _) = ours.step(actions), theirs.step(actions[0])
        assert (step.reward[0], step.done[0]) == (pytest.approx(sum(rewards)), done)
        now = step.state[0].reshape(-1, 3)[3:]
        assert ((now == first).all(1) | ~now.any(1)).all()  # no food changes its slot
    assert not now.all()


def test_the_script_forms_groups_that_are_just_strong_enough():
    distances = np.float32([[[1, 9, 0], [5, 6, 0], [2, 3, 0], [8, 7, 0]]])
    chosen = _choose_foods(distances, np.float32([[1, 2, 2, 1]]), np.float32([[3, 3, 0]]))
    assert chosen.tolist() == [[0, 1, 0, 1]]


def test_the_script_wins_and_a_time_out_is_not_terminal():
    env = sd_cql.make_env("lbf-10-3-3", 8, seed=1)
    expert = play(env, Foragers())
    assert expert.won.all()
    assert expert.returns == pytest.approx(1)
    episodes, outcomes = record(env, Foragers(np.linspace(0, 1, 8)))
    assert 0 < outcomes.won.sum() < 8
    assert (np.add.reduceat(episodes.terminated, episodes.starts) == outcomes.won).all()
    scenes = scenes_of(env.task, episodes)
    assert [each.won for each in scenes] == outcomes.won.tolist()
    assert "move closer" in scenes[0].action_kinds()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lbf-8", "SIDE-PLAYERS"),
        ("lbf-3-2-1", "side"),
        ("lbf-8-0-1", "players"),
        ("lbf-8-2-9", "4"),
    ],
)
def test_a_task_that_cannot_be_built_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        sd_cql.make_env(name)


@pytest.mark.parametrize("name", ["lbf-5-10-1", "lbf-6-1-2", "LBF_17_8_10", "lbf-17-34-20"])
def test_the_most_crowded_boards_get_every_food(name):
    env = sd_cql.make_env(name, 8)
    assert env.reset().state[:, 2::3].all()
