"""Players and foods, drawn on their board with their levels."""

from collections.abc import Sequence

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Task
from sd_cql.envs.foraging.tasks import CELL, LEVEL, side_of
from sd_cql.envs.scene import Scene
from sd_cql.utils.canvas import RED, Canvas, Legend, Point


class ForagingScene(Scene):
    def __init__(self, task: Task, episode: Episodes) -> None:
        super().__init__(task, episode)
        entities = episode.state.reshape(len(episode.state), -1, 3).astype(np.float64)
        self._levels = np.rint(entities[..., 2] / LEVEL).astype(int)
        self.health = np.sign(entities[..., 2])
        # An eaten food is all zeros, and stays where it lay.
        self.positions = (
            np.where(self.alive[..., None], entities[..., :2], entities[0, :, :2]) / CELL
        )
        self.won = bool(episode.reward.sum() > 0.9999)  # all foods together pay 1

    def backdrop(self) -> tuple[Canvas, Legend]:
        low, high = np.full(2, -0.5), np.full(2, side_of(self.task) - 0.5)
        canvas = Canvas(low - 0.3, high + 0.3)
        canvas.grid(low, high, 1)
        return canvas, [("square", RED, "food, with its level")]

    def draw(self, canvas: Canvas, row: int, places: Point, colours: Sequence[str]) -> None:
        for unit in np.flatnonzero(self.alive[row]).tolist():
            is_player = unit < self.task.layout.n_agents
            shape, colour = ("disc", colours[unit]) if is_player else ("square", RED)
            canvas.mark(places[unit], 0.4, shape, colour, str(self._levels[row, unit]))
