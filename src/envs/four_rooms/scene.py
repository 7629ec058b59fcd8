"""The agent and its goal, drawn among the walls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Task
from sd_cql.envs.four_rooms.grid import HEADINGS, Grids
from sd_cql.envs.four_rooms.mazes import SIDE
from sd_cql.envs.scene import Scene
from sd_cql.utils.canvas import GREEN, GREY, INK, Canvas, Legend, Point

_NORTH_UP = np.array([1.0, -1.0])  # y grows southwards


class RoomsScene(Scene):
    def __init__(self, task: Task, episode: Episodes) -> None:
        super().__init__(task, episode)
        self.grids = Grids.from_state(episode.state)
        self.positions = np.stack([self.grids.agent, self.grids.goal], axis=1) * _NORTH_UP
        self.won = bool(self.grids.solved[-1])

    def headings(self) -> NDArray[np.float64]:
        """A turn counts as waiting."""
        return np.diff(self.positions[:, :1], axis=0)

    def backdrop(self) -> tuple[Canvas, Legend]:
        low, high = np.array([-0.5, 0.5 - SIDE]), np.array([SIDE - 0.5, 0.5])
        canvas = Canvas(low - 0.3, high + 0.3)
        canvas.grid(low, high, 1)
        for cell in np.argwhere(self.grids.walls[0].T) * _NORTH_UP:
            canvas.box(cell - 0.5, cell + 0.5, GREY)
        canvas.mark(self.positions[0, 1], 0.4, "square", GREEN)
        return canvas, [
            ("dash", INK, "facing"),
            ("square", GREEN, "goal"),
            ("square", GREY, "wall"),
        ]

    def draw(self, canvas: Canvas, row: int, places: Point, colours: Sequence[str]) -> None:
        facing = HEADINGS[self.grids.direction[row]] * _NORTH_UP
        canvas.mark(places[0], 0.3, "disc", colours[0])
        canvas.line(places[0], places[0] + 0.45 * facing, INK, 3)
