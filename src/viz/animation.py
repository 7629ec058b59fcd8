"""One episode as a GIF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from sd_cql.envs.scene import Scene
from sd_cql.utils.canvas import BACKGROUNDS, BLUE, INKS, PAPER
from sd_cql.utils.files import atomic

SKILL_COLOURS = (BLUE, "#009e73", "#cc79a7", "#332288")
FRAMES_PER_STEP = 3

_FRAME_MS, _ENDING_MS = 80, 2000

Clusters = NDArray[np.int64]  # [step, agent], an index into SKILL_COLOURS


def cluster_skills(scene: Scene, skills: NDArray[np.float32]) -> Clusters:
    """Sort the living agents' vectors, [step, agent, feature], into a few k-means clusters."""
    from sklearn.cluster import KMeans

    alive = scene.alive[:-1, : skills.shape[1]]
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
    key = [("disc", BLUE, "agent")]
    if clusters is None:
        clusters = np.zeros_like(scene.actions)
    else:
        key = [("disc", SKILL_COLOURS[each], "") for each in range(clusters.max() + 1)]
        key[-1] = (*key[-1][:2], "agent, by skill cluster")
    canvas, legend = scene.backdrop()
    canvas.frame_with(title, subtitle, key + legend)

    length = len(scene.actions)
    for step in range(length):
        colours = [SKILL_COLOURS[each] for each in clusters[step]]
        for share in np.arange(FRAMES_PER_STEP) / FRAMES_PER_STEP:
            places = (1 - share) * scene.positions[step] + share * scene.positions[step + 1]
            scene.draw(canvas, step, places, colours)
            yield canvas.take(f"step {step}")
    scene.draw(canvas, length, scene.positions[length], colours)
    yield canvas.take(f"{'won' if scene.won else 'not won'} at step {length}")


def _palette() -> Image.Image:
    """Every colour in use and its blends with the paper: the same for all frames."""
    inks = (*SKILL_COLOURS, *INKS, *BACKGROUNDS)
    paper = np.array(ImageColor.getrgb(PAPER))
    blends = [
        paper + share * (np.array(ImageColor.getrgb(ink)) - paper)
        for ink in inks
        for share in ((1,) if ink in BACKGROUNDS else (1, 0.75, 0.5, 0.25))
    ]
    image = Image.new("P", (1, 1))
    image.putpalette(np.array(blends, np.uint8).tobytes())
    return image
