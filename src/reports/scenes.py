"""What one episode's states and actions show: who stood where, how hurt, doing what."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.errors import InputError
from sd_cql.components.layout import Kind
from sd_cql.envs.base import Task
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.tasks import FAMILY as ROOMS
from sd_cql.envs.navigation.tasks import FAMILY as NAVIGATION

MAP_SCALE = 28.0  # SMAC divides positions by this
ACTION_KINDS = ("attack", "move closer", "move across", "move away", "wait", "dead")

_COMPASS = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}
_ACROSS = 0.5  # the cosine of 60 degrees


@dataclass(frozen=True, eq=False)
class Scene:
    """An episode of L steps has L + 1 rows. Units are the agents, then enemies or landmarks."""

    task: Task
    positions: NDArray[np.float64]  # [row, unit, east and north]; the dead stay where last seen
    health: NDArray[np.float64]  # [row, unit], as a share
    shields: NDArray[np.float64] | None  # likewise
    types: list[str]  # [unit]
    actions: NDArray[np.int64]  # [step, agent]
    won: bool
    rooms: Grids | None = None  # in the four rooms, one for each row

    @property
    def is_battle(self) -> bool:
        return self.task.layout.family not in (NAVIGATION, ROOMS)


def check_drawable(task: Task) -> None:
    family = task.layout.family
    has_bodies = all({"health", "x", "y"} <= set(block.features) for block in family.state)
    if not (has_bodies or family in (NAVIGATION, ROOMS)):
        raise InputError(f"{task.name} cannot be drawn; choose a battle or a navigation task")


def scenes_of(task: Task, episodes: Episodes) -> list[Scene]:
    check_drawable(task)
    return [_scene(task, episodes.select(np.array([each]))) for each in range(len(episodes))]


def action_kinds(scene: Scene) -> NDArray[np.str_]:
    """Each agent's action as one of `ACTION_KINDS`, [step, agent].

    A move is "closer" within 60 degrees of the nearest living enemy (or landmark), "away" within
    60 degrees of the opposite bearing, and otherwise "across".
    """
    layout = scene.task.layout
    agents, others = np.split(scene.positions[:-1], [layout.n_agents], axis=1)
    alive, targets = np.split(scene.health[:-1] > 0, [layout.n_agents], axis=1)
    offsets = others[:, None] - agents[:, :, None]  # [step, agent, other, axis]
    distances = np.where(targets[:, None], np.linalg.norm(offsets, axis=-1), np.inf)
    nearest = np.take_along_axis(offsets, distances.argmin(-1)[..., None, None], axis=2)[:, :, 0]

    fixed = layout.family.fixed_actions
    headings = np.array([_COMPASS.get(name, (0, 0)) for name in fixed] + [(0, 0)])
    heading = headings[scene.actions.clip(max=len(fixed))]
    if scene.rooms:  # a turn counts as waiting
        heading = np.diff(scene.positions[:, :1], axis=0)
    gain, enough = (heading * nearest).sum(-1), _ACROSS * np.linalg.norm(nearest, axis=-1)
    rules = {
        "dead": ~alive,
        "attack": scene.actions >= len(fixed),
        "wait": ~heading.any(-1),
        "move away": gain <= -enough,
        "move closer": gain >= enough,
    }
    return np.select(list(rules.values()), list(rules), "move across")


def _scene(task: Task, episode: Episodes) -> Scene:
    n_agents, actions = task.layout.n_agents, episode.actions[:-1]
    if task.layout.family == ROOMS:
        rooms = Grids.from_state(episode.state)
        cells = np.stack([rooms.agent, rooms.goal], axis=1, dtype=np.float64) * (1, -1)
        types, won = ["agent", "goal"], bool(rooms.solved[-1])
        return Scene(task, cells, np.ones(cells.shape[:2]), None, types, actions, won, rooms)
    allies, enemies = (_features(episode, kind) for kind in ("ally", "enemy"))
    units = {name: np.hstack([allies[name], enemies[name]]) for name in enemies if name in allies}
    if task.layout.family == NAVIGATION:
        cells = np.stack([units["column"], -units["row"]], axis=-1)
        types = ["agent"] * n_agents + ["landmark"] * task.layout.n_enemies
        won = bool(episode.reward.any())
        return Scene(task, cells, np.ones(cells.shape[:2]), None, types, actions, won)

    health = units["health"].clip(0, 1)
    last_seen = np.maximum.accumulate((health > 0) * np.arange(len(health))[:, None])
    positions = np.stack([units["x"], units["y"]], axis=-1) * MAP_SCALE
    types = [task.layout.family.name] * health.shape[1]  # a family of one type has its name
    for name in units:
        for unit in np.flatnonzero(units[name][0]) if name.startswith("is_") else ():
            types[unit] = name.removeprefix("is_")
    return Scene(
        task,
        np.take_along_axis(positions, last_seen[..., None], axis=0),
        health,
        units["shield"].clip(0, 1) if "shield" in units else None,
        types,
        actions,
        won=bool(health[-1, :n_agents].any() and not health[-1, n_agents:].any()),
    )


def _features(episode: Episodes, kind: Kind) -> dict[str, NDArray[np.float64]]:
    """The state's features of one side, each [row, unit]."""
    names = next(block.features for block in episode.layout.family.state if block.kind == kind)
    columns = episode.state[:, episode.layout.state_columns(kind)].astype(np.float64)
    return {name: columns[:, place :: len(names)] for place, name in enumerate(names)}
