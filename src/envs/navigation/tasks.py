"""The layout, grid and step limit of each task."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Block, Family
from sd_cql.envs.base import Task

Cells = NDArray[np.int64]  # [grid, agent or landmark, row and column]

MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])  # by action
REACH = 2  # an agent covers the cells that are at most this many rows and columns away

_CELL = ("row", "column")
FAMILY = Family(
    name="navigation",
    # Landmarks take the enemies' place.
    observation=(Block("own", _CELL), Block("ally", _CELL), Block("enemy", _CELL)),
    state=(Block("ally", _CELL), Block("enemy", _CELL)),
    fixed_actions=("stay", "north", "south", "west", "east"),
    attacks=False,
    state_holds_actions=False,
)

# ODIS's tasks, by the number of agents: the grid's side and the step limit.
SIZES = {
    **{agents: (2 * agents + 2, 50) for agents in (2, 3, 4, 5)},
    6: (15, 50),
    **dict.fromkeys((7, 8, 9, 10), (15, 70)),
    **dict.fromkeys((11, 12), (18, 70)),
    15: (20, 80),
}


def grid_side(task: Task) -> int:
    return SIZES[task.layout.n_agents][0]
