"""From a task's name to its grid, step limit and layout."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.errors import InputError
from sd_cql.components.layout import Block, Family, Layout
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
_SIZES = {
    **{agents: (2 * agents + 2, 50) for agents in (2, 3, 4, 5)},
    6: (15, 50),
    **dict.fromkeys((7, 8, 9, 10), (15, 70)),
    **dict.fromkeys((11, 12), (18, 70)),
    15: (20, 80),
}


def navigation_task(name: str) -> Task:
    """The task called `cn-N`, in either case: N agents and N landmarks."""
    for agents, (_, limit) in _SIZES.items():
        if name.strip().lower() == f"cn-{agents}":
            return Task(f"cn-{agents}", Layout(FAMILY, agents, agents), limit, best_return=1)
    raise InputError(f"unknown navigation task '{name}'; choose cn-2 to cn-12, or cn-15")


def grid_side(task: Task) -> int:
    return _SIZES[task.layout.n_agents][0]
