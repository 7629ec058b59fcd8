"""Agents and landmarks, drawn on their grid."""

from collections.abc import Sequence

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Task
from sd_cql.envs.navigation.tasks import REACH, grid_side
from sd_cql.envs.scene import Scene
from sd_cql.utils.canvas import RED, SAND, Canvas, Legend, Point


class NavigationScene(Scene):
    def __init__(self, task: Task, episode: Episodes) -> None:
        super().__init__(task, episode)
        cells = episode.state.reshape(len(episode.state), -1, 2).astype(np.float64)
        self.positions = cells[..., ::-1] * (1, -1)  # from row and column
        self.won = bool(episode.reward.any())

    def backdrop(self) -> tuple[Canvas, Legend]:
        side = grid_side(self.task)
        low, high = np.array([0.5, -side - 0.5]), np.array([side + 0.5, -0.5])
        canvas = Canvas(low - 0.3, high + 0.3)
        landmarks = self.positions[0, self.task.layout.n_agents :]
        for cell in landmarks:
            canvas.box((cell - REACH - 0.5).clip(low), (cell + REACH + 0.5).clip(max=high), SAND)
        canvas.grid(low, high, 1)
        for cell in landmarks:
            canvas.mark(cell, 0.4, "square", RED)
        return canvas, [("square", RED, "landmark"), ("square", SAND, "within reach of one")]

    def draw(self, canvas: Canvas, row: int, places: Point, colours: Sequence[str]) -> None:
        for place, colour in zip(places, colours, strict=False):
            canvas.mark(place, 0.3, "disc", colour)
