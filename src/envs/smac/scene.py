"""A battle, drawn with health bars and attacks."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Kind
from sd_cql.envs.base import Task
from sd_cql.envs.scene import Scene
from sd_cql.envs.smac.scenarios import MAP_SCALE, MAP_SIZE, WALKABLE, ground_cells, read_table
from sd_cql.envs.smac.tasks import scenario_of
from sd_cql.utils.canvas import FAINT, GREEN, GREY, RED, SKY, YELLOW, Canvas, Legend, Point

_DRAWN_SIZE = 0.75  # of a unit's true radius, to leave room for the bars in a crowd
_LETTERS = {"marauder": "R", "medivac": "+", "zergling": "L"}  # where the first one is taken
_MARGIN = 1.3  # map units around the units' paths


class BattleScene(Scene):
    """The dead stay where they were last seen."""

    health: NDArray[np.float64]

    def __init__(self, task: Task, episode: Episodes) -> None:
        super().__init__(task, episode)
        allies, enemies = _features(episode, "ally"), _features(episode, "enemy")
        blank = [np.zeros_like(side["health"]) for side in (allies, enemies)]
        units = {
            name: np.hstack([allies.get(name, blank[0]), enemies.get(name, blank[1])])
            for name in allies | enemies
        }
        self.health = health = units["health"].clip(0, 1)
        self.shields = units["shield"].clip(0, 1) if "shield" in units else None
        last_seen = np.maximum.accumulate((health > 0) * np.arange(len(health))[:, None])
        positions = np.stack([units["x"], units["y"]], axis=-1) * MAP_SCALE
        self.positions = np.take_along_axis(positions, last_seen[..., None], axis=0)
        self._battle = battle = scenario_of(task).battle
        groups = (*battle.allies, *battle.enemies) if battle else ()
        self.types = [g.unit for g in groups for _ in range(g.size)] or ["unit"] * health.shape[1]
        for name in units:
            for unit in np.flatnonzero(units[name][0]) if name.startswith("is_") else ():
                self.types[unit] = name.removeprefix("is_")
        fighters = health[-1] * (np.array(self.types) != "medivac")
        ours, theirs = np.split(fighters, [task.layout.n_agents])
        self.won = bool(ours.any() and not theirs.any())

    def backdrop(self) -> tuple[Canvas, Legend]:
        canvas = Canvas(self.positions.min((0, 1)) - _MARGIN, self.positions.max((0, 1)) + _MARGIN)
        canvas.grid(np.full(2, -40.0), np.full(2, 40.0), 2)
        if self._battle and self._battle.ground != "strip":
            for start, end in _outline(self._battle.ground):
                canvas.line(start, end, GREY, 2)
        return canvas, [
            ("square", RED, "enemy"),
            ("dash", FAINT, "attack order"),
            ("ring", YELLOW, "just hit"),
            ("dash", GREEN, "health"),
            *([("dash", SKY, "shield")] if self.shields is not None else []),
        ]

    def draw(self, canvas: Canvas, row: int, places: Point, colours: Sequence[str]) -> None:
        """Enemies' orders are in no record, so their attacks show only as the hits they land."""
        layout, health = self.task.layout, self.health[row]
        strength = self.health + (0 if self.shields is None else self.shields)
        hit = strength[row] < strength[max(row - 1, 0)]
        statistics = read_table("units.yaml")
        radii = [_DRAWN_SIZE * statistics.get(each, {}).get("radius", 0.5) for each in self.types]
        for unit in np.flatnonzero(health == 0).tolist():
            canvas.mark(places[unit], 0.7 * radii[unit], "cross", GREY)
        if row < len(self.actions):
            for agent, enemy in enumerate(self.actions[row] - len(layout.family.fixed_actions)):
                if enemy >= 0:
                    heals = self.types[agent] == "medivac"
                    target = places[enemy + (0 if heals else layout.n_agents)]
                    canvas.line(places[agent], target, GREEN if heals else FAINT, 1.5)
        living = np.flatnonzero(health).tolist()
        for unit in living:
            shape, colour = ("disc", colours[unit]) if unit < layout.n_agents else ("square", RED)
            letter = (
                _LETTERS.get(self.types[unit], self.types[unit][0].upper())
                if len(set(self.types)) > 1
                else ""
            )
            canvas.mark(places[unit], radii[unit], shape, colour, letter)
            if hit[unit]:
                canvas.mark(places[unit], radii[unit] + 2.5 / canvas.scale, "ring", YELLOW)
        for unit in living:
            canvas.bar(places[unit], radii[unit], health[unit], GREEN)
            if self.shields is not None and self.shields[0, unit]:
                canvas.bar(places[unit], radii[unit], self.shields[row, unit], SKY, tier=1)


def _outline(ground: str) -> Iterator[Point]:
    """The edges of the walkable ground, each as two points about the map's centre."""
    walkable = ground_cells(ground) == WALKABLE
    for y, x in np.argwhere(walkable[1:] != walkable[:-1]):
        yield np.array([(x, y + 1), (x + 1, y + 1)]) - MAP_SIZE / 2
    for y, x in np.argwhere(walkable[:, 1:] != walkable[:, :-1]):
        yield np.array([(x + 1, y), (x + 1, y + 1)]) - MAP_SIZE / 2


def _features(episode: Episodes, kind: Kind) -> dict[str, NDArray[np.float64]]:
    """The state's features of one side, each [row, unit]."""
    names = episode.layout.family.state_names(kind)
    columns = episode.state[:, episode.layout.state_columns(kind)].astype(np.float64)
    return {name: columns[:, place :: len(names)] for place, name in enumerate(names)}
