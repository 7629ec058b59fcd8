"""The optimal policy: the fewest actions to the goal, turns included."""

from functools import cache

import numpy as np

from sd_cql.envs.four_rooms.grid import HEADINGS, Grids, Integers
from sd_cql.envs.four_rooms.mazes import SIDE, Cell, Maze
from sd_cql.envs.four_rooms.tasks import EPISODE_LIMIT, FAMILY

_POSES = (SIDE, SIDE, len(HEADINGS))  # x, y, direction


def optimal_actions(grids: Grids) -> Integers:
    """The best action in each grid. A tie goes to the lowest."""
    mazes = zip(grids.doors.tolist(), grids.goal.tolist(), _poses(grids), strict=True)
    return np.array([_plan(tuple(doors), tuple(goal))[pose] for doors, goal, pose in mazes])


def _poses(grids: Grids) -> Integers:
    return np.asarray(np.ravel_multi_index((*grids.agent.T, grids.direction), _POSES))


@cache
def _plan(doors: tuple[int, ...], goal: Cell) -> Integers:
    """The best action in every pose, by value iteration."""
    inside = [(x + 1, y + 1, way) for x, y, way in np.ndindex(SIDE - 2, SIDE - 2, len(HEADINGS))]
    grids = Grids.of([Maze((x, y), way, goal, doors) for x, y, way in inside])
    poses, solved = _poses(grids), grids.solved
    actions = range(len(FAMILY.fixed_actions))
    following = np.array([_poses(grids.after(np.full(len(poses), each))) for each in actions])
    distances, before = np.full(np.prod(_POSES), EPISODE_LIMIT), None
    while before is None or (distances != before).any():
        before = distances.copy()
        onwards = 1 + distances[following].min(axis=0)
        distances[poses] = np.where(solved, 0, onwards.clip(max=EPISODE_LIMIT))  # if walled in
    plan = np.zeros(len(distances), np.int64)
    plan[poses] = distances[following].argmin(axis=0)
    return plan
