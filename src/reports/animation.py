"""One episode as a GIF: a battle with health bars and attacks, or agents on a grid."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from sd_cql.components.files import atomic
from sd_cql.envs.battle.scenarios import unit_types
from sd_cql.envs.four_rooms.grid import HEADINGS, Grids
from sd_cql.envs.four_rooms.mazes import SIDE
from sd_cql.envs.navigation.tasks import REACH, grid_side
from sd_cql.reports.canvas import BACKGROUNDS, FAINT, INK, PAPER, Canvas, Point
from sd_cql.reports.scenes import Scene

AGENT, ENEMY, HEALTH, SHIELD, HIT = "#0072b2", "#d55e00", "#2ca02c", "#56b4e9", "#f0c000"
SKILL_COLOURS = (AGENT, "#009e73", "#cc79a7", "#332288")
FRAMES_PER_STEP = 3

_FALLEN, _ZONE = "#aab0b7", "#f6e6d8"
_FRAME_MS, _ENDING_MS = 80, 2000
_DRAWN_SIZE = 0.75  # of a unit's true radius, to leave room for the bars in a crowd
_MARGIN = 1.3  # map units around the units' paths
_NORTH_UP = np.array([1.0, -1.0])  # the four rooms' y grows southwards

Clusters = NDArray[np.int64]  # [step, agent], an index into SKILL_COLOURS
Key = list[tuple[str, str, str]]


def cluster_skills(scene: Scene, skills: NDArray[np.float32]) -> Clusters:
    """Sort the living agents' vectors, [step, agent, feature], into a few k-means clusters."""
    from sklearn.cluster import KMeans

    alive = scene.health[:-1, : skills.shape[1]] > 0
    count = min(len(SKILL_COLOURS), len(np.unique(skills[alive], axis=0)))
    clusters = np.zeros(alive.shape, np.int64)
    clusters[alive] = KMeans(count, n_init=10, random_state=0).fit_predict(skills[alive])
    return clusters


def write_gif(
    path: Path, scene: Scene, title: str, subtitle: str, clusters: Clusters | None = None
) -> None:
    palette = _palette()
    first, *others = (
        frame.quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames(scene, title, subtitle, clusters)
    )
    durations = [_FRAME_MS] * len(others) + [_ENDING_MS]
    with atomic(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=others, duration=durations, loop=0)


def frames(
    scene: Scene, title: str, subtitle: str, clusters: Clusters | None
) -> Iterator[Image.Image]:
    """A few frames for each step, with the units gliding between its states; then the ending."""
    key = [("disc", AGENT, "agent")]
    if clusters is None:
        clusters = np.zeros_like(scene.actions)
    else:
        key = [("disc", SKILL_COLOURS[each], "") for each in range(clusters.max() + 1)]
        key[-1] = (*key[-1][:2], "agent, by skill cluster")
    if scene.is_battle:
        (canvas, legend), draw = _battlefield(scene), _draw_battle
    elif scene.rooms:
        (canvas, legend), draw = _four_rooms(scene.rooms), _draw_walker
    else:
        (canvas, legend), draw = _navigation_grid(scene), _draw_navigation
    canvas.frame_with(title, subtitle, key + legend)

    length = len(scene.actions)
    for step in range(length):
        colours = [SKILL_COLOURS[each] for each in clusters[step]]
        for share in np.arange(FRAMES_PER_STEP) / FRAMES_PER_STEP:
            places = (1 - share) * scene.positions[step] + share * scene.positions[step + 1]
            draw(canvas, scene, step, places, colours)
            yield canvas.take(f"step {step}")
    draw(canvas, scene, length, scene.positions[length], colours)
    yield canvas.take(f"{'won' if scene.won else 'not won'} at step {length}")


def _battlefield(scene: Scene) -> tuple[Canvas, Key]:
    low, high = scene.positions.min((0, 1)) - _MARGIN, scene.positions.max((0, 1)) + _MARGIN
    canvas = Canvas(low, high)
    canvas.grid(np.full(2, -40.0), np.full(2, 40.0), 2)
    return canvas, [
        ("square", ENEMY, "enemy"),
        ("dash", FAINT, "attack order"),
        ("ring", HIT, "just hit"),
        ("dash", HEALTH, "health"),
        *([("dash", SHIELD, "shield")] if scene.shields is not None else []),
    ]


def _draw_battle(
    canvas: Canvas, scene: Scene, row: int, places: Point, colours: Sequence[str]
) -> None:
    """Enemies' orders are in no record, so their attacks show only as the hits that they land."""
    layout, health = scene.task.layout, scene.health[row]
    strength = scene.health + (0 if scene.shields is None else scene.shields)
    hit = strength[row] < strength[max(row - 1, 0)]
    radii = [_DRAWN_SIZE * unit_types().get(each, {}).get("radius", 0.5) for each in scene.types]
    for unit in np.flatnonzero(health == 0).tolist():
        canvas.mark(places[unit], 0.7 * radii[unit], "cross", _FALLEN)
    if row < len(scene.actions):
        for agent, enemy in enumerate(scene.actions[row] - len(layout.family.fixed_actions)):
            if enemy >= 0:
                canvas.line(places[agent], places[layout.n_agents + enemy], FAINT, 1.5)
    living = np.flatnonzero(health).tolist()
    for unit in living:
        shape, colour = ("disc", colours[unit]) if unit < layout.n_agents else ("square", ENEMY)
        letter = scene.types[unit][0].upper() if len(set(scene.types)) > 1 else ""
        canvas.mark(places[unit], radii[unit], shape, colour, letter)
        if hit[unit]:
            canvas.mark(places[unit], radii[unit] + 2.5 / canvas.scale, "ring", HIT)
    for unit in living:
        canvas.bar(places[unit], radii[unit], health[unit], HEALTH)
        if scene.shields is not None:
            canvas.bar(places[unit], radii[unit], scene.shields[row, unit], SHIELD, tier=1)


def _navigation_grid(scene: Scene) -> tuple[Canvas, Key]:
    side = grid_side(scene.task)
    low, high = np.array([0.5, -side - 0.5]), np.array([side + 0.5, -0.5])
    canvas = Canvas(low - 0.3, high + 0.3)
    landmarks = scene.positions[0, scene.task.layout.n_agents :]
    for cell in landmarks:
        canvas.box((cell - REACH - 0.5).clip(low), (cell + REACH + 0.5).clip(max=high), _ZONE)
    canvas.grid(low, high, 1)
    for cell in landmarks:
        canvas.mark(cell, 0.4, "square", ENEMY)
    return canvas, [("square", ENEMY, "landmark"), ("square", _ZONE, "within reach of one")]


def _draw_navigation(
    canvas: Canvas, scene: Scene, row: int, places: Point, colours: Sequence[str]
) -> None:
    for place, colour in zip(places, colours, strict=False):
        canvas.mark(place, 0.3, "disc", colour)


def _four_rooms(rooms: Grids) -> tuple[Canvas, Key]:
    low, high = np.array([-0.5, 0.5 - SIDE]), np.array([SIDE - 0.5, 0.5])
    canvas = Canvas(low - 0.3, high + 0.3)
    canvas.grid(low, high, 1)
    for cell in np.argwhere(rooms.walls[0].T) * _NORTH_UP:
        canvas.box(cell - 0.5, cell + 0.5, _FALLEN)
    canvas.mark(rooms.goal[0] * _NORTH_UP, 0.4, "square", HEALTH)
    return canvas, [
        ("dash", INK, "facing"),
        ("square", HEALTH, "goal"),
        ("square", _FALLEN, "wall"),
    ]


def _draw_walker(
    canvas: Canvas, scene: Scene, row: int, places: Point, colours: Sequence[str]
) -> None:
    assert scene.rooms
    facing = HEADINGS[scene.rooms.direction[row]] * _NORTH_UP
    canvas.mark(places[0], 0.3, "disc", colours[0])
    canvas.line(places[0], places[0] + 0.45 * facing, INK, 3)


def _palette() -> Image.Image:
    """Every colour in use and its blends with the paper: the same for all frames."""
    inks = (*SKILL_COLOURS, ENEMY, HEALTH, SHIELD, HIT, INK, FAINT, _FALLEN, _ZONE, *BACKGROUNDS)
    paper = np.array(ImageColor.getrgb(PAPER))
    blends = [
        paper + share * (np.array(ImageColor.getrgb(ink)) - paper)
        for ink in inks
        for share in ((1,) if ink in BACKGROUNDS else (1, 0.75, 0.5, 0.25))
    ]
    image = Image.new("P", (1, 1))
    image.putpalette(np.array(blends, np.uint8).tobytes())
    return image
