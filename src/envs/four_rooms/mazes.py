"""What one episode starts from, and the recipe for lists of those."""

import itertools
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

SIDE = 9
CENTRE = SIDE // 2  # the inner walls' row and column
ROOM_LINES = (1, 2, 3, 5, 6, 7)  # the rows and columns that cross rooms
TOPOLOGIES = tuple(itertools.product(range(3), repeat=4))
LISTS = ("train", "reachable", "unreachable")

_LIST_LENGTH = 40
_ROOM_CELLS = tuple(itertools.product(ROOM_LINES, repeat=2))

Cell = tuple[int, int]  # x to the right and y downwards, from 0


class Maze(NamedTuple):
    agent: Cell
    direction: int  # 0 east, 1 south, 2 west, 3 north
    goal: Cell
    doors: tuple[int, ...]  # where the upper, lower, left and right wall open: 0, 1 or 2 each


Lists = Mapping[str, tuple[Maze, ...]]


def door_cells(doors: tuple[int, ...]) -> list[Cell]:
    up, down, left, right = doors
    return [(CENTRE, 1 + up), (CENTRE, 5 + down), (1 + left, CENTRE), (5 + right, CENTRE)]


@cache
def draw_lists(seed: int = 0) -> Lists:
    """The three lists; those of seed 0 are the package's own.

    Maze i has one goal in all three. The reachable one keeps the training maze's doors and starts
    elsewhere; the unreachable one takes that start, behind doors that no training maze has.
    """
    rng = np.random.RandomState(seed)  # unlike a Generator's, its stream never changes
    topologies = [TOPOLOGIES[each] for each in rng.permutation(len(TOPOLOGIES))]
    triples = []
    for seen, unseen in zip(topologies[:_LIST_LENGTH], topologies[_LIST_LENGTH:], strict=False):
        goal, start, other = (_ROOM_CELLS[each] for each in rng.permutation(len(_ROOM_CELLS))[:3])
        direction, other_direction = rng.randint(4, size=2).tolist()
        reachable = Maze(other, other_direction, goal, seen)
        triples.append(
            (Maze(start, direction, goal, seen), reachable, reachable._replace(doors=unseen))
        )
    return dict(zip(LISTS, zip(*triples, strict=True), strict=True))
