"""The four rooms' rules, lists and optimal policy."""

from dataclasses import replace

import numpy as np
import pytest

import sd_cql
from sd_cql.envs.four_rooms.environment import RoomsEnvironment
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.mazes import LISTS, ROOM_LINES, TOPOLOGIES, Maze, draw_lists
from sd_cql.envs.four_rooms.task_file import read_task_file
from sd_cql.envs.four_rooms.walkers import Walker
from sd_cql.envs.lookup import find_task, suite_for
from sd_cql.runners.episode_runner import play, record

MAZE = Maze((1, 3), 1, (3, 6), (1, 2, 1, 1))
PLAN = """\
#########
#...#...#
#.......#
#...#...#
##.###.##
#...#...#
#...#...#
#.......#
#########"""


def env_of(*mazes):
    return RoomsEnvironment(replace(find_task("train"), mazes=mazes), len(mazes))


def test_the_observation_is_the_plan_shifted_to_centre_the_agent():
    agent, faced, walls, goal = env_of(MAZE).reset().obs.reshape(4, 9, 9)
    plan = np.array([[cell == "#" for cell in line] for line in PLAN.splitlines()])
    assert (walls == np.roll(plan, (4 - 3, 4 - 1), (0, 1))).all()
    marks = [np.argwhere(each).tolist() for each in (agent, faced, goal)]
    assert marks == [[[4, 4]], [[5, 4]], [[7, 6]]]


def test_the_goal_wraps_around():
    goal = env_of(Maze((1, 1), 0, (7, 6), (0, 0, 0, 0))).reset().obs.reshape(4, 9, 9)[3]
    assert np.argwhere(goal).tolist() == [[0, 1]]


def test_the_expert_takes_the_shortest_way_and_the_lowest_of_equal_actions():
    about_turn = Maze((2, 2), 0, (1, 2), MAZE.doors)
    episodes, outcomes = record(env_of(MAZE, about_turn), Walker("expert"))
    assert episodes.actions[:8, 0].tolist() == [0, 2, 1, 2, 2, 2, 0, 2]
    assert episodes.actions[9:12, 0].tolist() == [0, 0, 2]
    assert outcomes.lengths.tolist() == [8, 3]
    assert np.flatnonzero(episodes.reward).tolist() == [7, 11]
    assert (episodes.terminated == episodes.reward).all()


def test_a_wall_costs_a_step_and_the_limit_only_cuts_an_episode_short():
    class Forward(Walker):
        def act(self, step):
            return np.full((2, 1), 2)

    episodes, outcomes = record(
        env_of(MAZE, MAZE._replace(goal=(1, 2), direction=3)), Forward("expert")
    )
    assert (outcomes.lengths.tolist(), outcomes.won.tolist()) == ([100, 1], [False, True])
    assert outcomes.returns.tolist() == [0, 1]
    assert (episodes.state[:101] == episodes.state[0]).all()
    assert np.flatnonzero(episodes.terminated).tolist() == [101]


def test_a_finished_episode_stays_frozen():
    env = env_of(Maze((1, 1), 0, (2, 1), MAZE.doors), MAZE)
    env.reset()
    won, later = env.step([[2], [0]]), env.step([[1], [0]])
    assert (won.obs[0] == later.obs[0]).all()
    assert (won.reward[0], later.reward[0], later.done[0], later.won[0]) == (1, 0, True, True)


def test_episodes_take_the_mazes_in_turn():
    env = sd_cql.make_env("Reachable", n_envs=30)
    states = np.concatenate([env.reset().state, env.reset().state])
    assert (states == Grids.of(2 * draw_lists()["reachable"]).state()[:60]).all()


@pytest.mark.parametrize("seed", range(4))
def test_lists_follow_the_recipe(seed):
    train, reachable, unreachable = (draw_lists(seed)[name] for name in LISTS)
    assert len({maze.doors for maze in train + unreachable} & set(TOPOLOGIES)) == 80
    for seen, near, far in zip(train, reachable, unreachable, strict=True):
        assert (near.doors, near.goal) == (seen.doors, seen.goal)
        assert far._replace(doors=near.doors) == near
        assert len({seen.agent, near.agent, seen.goal}) == 3
        assert {*seen.agent, *near.agent, *seen.goal} <= set(ROOM_LINES)


def test_four_seeds_hold_out_each_training_maze_once():
    train, held_out = draw_lists()["train"], []
    for seed in range(1, 5):
        kept, held = (
            suite_for({"env": "four_rooms", "seed": seed}).find_task(name).mazes
            for name in ("tuning", "validation")
        )
        assert (len(held), sorted(kept + held)) == (10, sorted(train))
        held_out += held
    assert sorted(held_out) == sorted(train)


def expert_steps(lists):
    played = [play(env_of(*lists[name]), Walker("expert")) for name in LISTS]
    assert all(each.won.all() for each in played)
    return [each.lengths.sum() for each in played]


def test_the_shipped_lists_never_change():
    assert expert_steps(draw_lists()) == [302, 302, 294]


def test_the_expert_on_the_lists_of_the_thesis(reference_data):
    assert expert_steps(read_task_file(reference_data / "four-rooms-tasks.json")) == [372, 313, 308]
