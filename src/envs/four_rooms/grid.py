"""The rules of the four rooms, for a batch of grids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.four_rooms.mazes import CENTRE, SIDE, TOPOLOGIES, Maze, door_cells
from sd_cql.envs.four_rooms.tasks import CHANNELS, FORWARD

Integers = NDArray[np.int64]

HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # x and y, by direction
_TURNS = np.array([-1, 1, 0])  # by action


def _walls() -> NDArray[np.bool_]:
    lines = np.arange(SIDE) % CENTRE == 0
    walls = np.tile(lines[:, None] | lines, (3, 3, 3, 3, 1, 1))
    for doors in TOPOLOGIES:
        for x, y in door_cells(doors):
            walls[doors][y, x] = False
    return walls


_WALLS = _walls()  # [upper door, lower door, left door, right door, y, x]


@dataclass(frozen=True, eq=False)
class Grids:
    """The fields of a `Maze`, each with the grid as its first axis."""

    agent: Integers
    direction: Integers
    goal: Integers
    doors: Integers

    @classmethod
    def of(cls, mazes: Sequence[Maze]) -> Self:
        return cls(*(np.array(field, np.int64) for field in zip(*mazes, strict=True)))

    @classmethod
    def from_state(cls, state: NDArray[np.float32]) -> Self:
        """The inverse of `state`."""
        agent, facing, doors, goal = np.split(state.astype(np.int64), [2, 4, 8], axis=1)
        return cls(agent + CENTRE, (facing @ HEADINGS.T).argmax(axis=1), goal + CENTRE, doors + 1)

    @property
    def walls(self) -> NDArray[np.bool_]:
        """[grid, y, x]"""
        return np.asarray(_WALLS[tuple(self.doors.T)])

    @property
    def solved(self) -> NDArray[np.bool_]:
        return np.asarray((self.agent == self.goal).all(axis=1))

    def after(self, actions: Integers, playing: NDArray[np.bool_] | bool = True) -> Self:
        """One step later in the grids that are `playing`. Walking into a wall does nothing."""
        x, y = (self.agent + HEADINGS[self.direction]).T
        walks = playing & (actions == FORWARD) & ~_WALLS[(*self.doors.T, y, x)]
        return replace(
            self,
            agent=self.agent + walks[:, None] * HEADINGS[self.direction],
            direction=(self.direction + playing * _TURNS[actions]) % len(HEADINGS),
        )

    def observation(self) -> NDArray[np.float32]:
        """[grid, channel, y, x], flattened; shifted, with wrap-around, to centre the agent."""
        grids = np.arange(len(self.agent))
        image = np.zeros((len(grids), len(CHANNELS), SIDE, SIDE), np.float32)
        faced = self.agent + HEADINGS[self.direction]
        for channel, cell in {"agent": self.agent, "faced": faced, "goal": self.goal}.items():
            x, y = ((cell - self.agent).T + CENTRE) % SIDE
            image[grids, CHANNELS.index(channel), y, x] = 1
        x, y = (self.agent.T[..., None] + np.arange(SIDE) - CENTRE) % SIDE
        walls = self.walls[grids[:, None, None], y[:, :, None], x[:, None]]
        image[:, CHANNELS.index("wall")] = walls
        return image.reshape(len(grids), -1)

    def state(self) -> NDArray[np.float32]:
        """[grid, feature], as `FAMILY` names them."""
        parts = self.agent - CENTRE, HEADINGS[self.direction], self.doors - 1, self.goal - CENTRE
        return np.concatenate(parts, axis=1, dtype=np.float32)
