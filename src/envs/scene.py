"""What one episode's states and actions show: who stood where, doing what."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Task
from sd_cql.utils.canvas import Canvas, Legend, Point

ACTION_KINDS = ("attack", "move closer", "move across", "move away", "wait", "dead")

_COMPASS = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}
_ACROSS = 0.5  # the cosine of 60 degrees


class Scene(ABC):
    """An episode of L steps has L + 1 rows. Units are the agents, then the enemies or goals."""

    positions: NDArray[np.float64]  # [row, unit, east and north]
    health: NDArray[np.float64] | None = None  # [row, unit], as a share
    won: bool

    def __init__(self, task: Task, episode: Episodes) -> None:
        self.task, self.actions = task, episode.actions[:-1]  # [step, agent]

    @abstractmethod
    def backdrop(self) -> tuple[Canvas, Legend]:
        """A canvas with all that never moves."""

    @abstractmethod
    def draw(self, canvas: Canvas, row: int, places: Point, colours: Sequence[str]) -> None:
        """Draw the units at `places`, [unit, 2]. `colours` are the agents'."""

    @property
    def alive(self) -> NDArray[np.bool_]:
        """[row, unit]"""
        return np.ones(self.positions.shape[:2], bool) if self.health is None else self.health > 0

    def headings(self) -> NDArray[np.float64]:
        """The direction of each action, [step, agent, 2]; zero if it is no move."""
        fixed = self.task.layout.family.fixed_actions
        table = np.array([_COMPASS.get(name, (0, 0)) for name in fixed] + [(0, 0)], np.float64)
        return np.asarray(table[self.actions.clip(max=len(fixed))])

    def action_kinds(self) -> NDArray[np.str_]:
        """Each agent's action as one of `ACTION_KINDS`, [step, agent].

        A move is "closer" within 60 degrees of the nearest living enemy or goal, "away" within 60
        degrees of the opposite bearing, and otherwise "across".
        """
        layout, heading = self.task.layout, self.headings()
        agents, others = np.split(self.positions[:-1], [layout.n_agents], axis=1)
        alive, targets = np.split(self.alive[:-1], [layout.n_agents], axis=1)
        offsets = others[:, None] - agents[:, :, None]  # [step, agent, other, axis]
        distances = np.where(targets[:, None], np.linalg.norm(offsets, axis=-1), np.inf)
        nearest = np.take_along_axis(offsets, distances.argmin(-1)[..., None, None], 2)[:, :, 0]
        gain, enough = (heading * nearest).sum(-1), _ACROSS * np.linalg.norm(nearest, axis=-1)
        rules = {
            "dead": ~alive,
            "attack": self.actions >= len(layout.family.fixed_actions),
            "wait": ~heading.any(-1),
            "move away": gain <= -enough,
            "move closer": gain >= enough,
        }
        return np.select(list(rules.values()), list(rules), "move across")
