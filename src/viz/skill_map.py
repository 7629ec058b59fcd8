"""The skill map of the paper's Figure 1c, made as its appendix A.5 describes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from sd_cql.envs.scene import ACTION_KINDS, Scene
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.plots import encoded, plain_style

FORMAT = 1  # of the .npz file
_PERPLEXITY = 30
_FEWEST_POINTS = 4
_TASK_COLOURS = ("#009e73", "#d55e00", "#0072b2", "#cc79a7", "#e69f00", "#332288", "#56b4e9")
_MARKERS = dict(zip(ACTION_KINDS, "osD^Px", strict=True))
_KIND_COLOURS = dict(
    zip(
        ACTION_KINDS,
        ("#0072b2", "#56b4e9", "#cc79a7", "#e69f00", "#332288", "#888888"),
        strict=True,
    )
)

Points = dict[str, NDArray[Any]]  # each with one entry per agent and step


@dataclass(frozen=True, eq=False)
class Sample:
    """One episode, with its skill vectors, [step, agent, feature]."""

    scene: Scene
    role: str
    skills: NDArray[np.float32]


def gather(samples: Sequence[Sequence[Sample]]) -> Points:
    """From samples by task and episode. Each task's n-th episode is cut to the shortest n-th."""
    parts = []
    for episode, alike in enumerate(zip(*samples, strict=True)):
        length = min(len(sample.skills) for sample in alike)
        for sample in alike:
            scene, n_agents = sample.scene, sample.scene.task.layout.n_agents
            steps, agents = np.indices((length, n_agents)).reshape(2, -1)
            parts.append(
                {
                    "skill": sample.skills[steps, agents],
                    "task": np.full(len(steps), scene.task.name),
                    "role": np.full(len(steps), sample.role),
                    "episode": np.full(len(steps), episode),
                    "step": steps,
                    "agent": agents,
                    "action": scene.actions[steps, agents],
                    "action_kind": scene.action_kinds()[steps, agents],
                }
                | ({} if scene.health is None else {"health": scene.health[steps, agents]})
            )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def project(skills: NDArray[np.float32], seed: int) -> NDArray[np.float64]:
    """t-SNE's plane, [point, 2], with both axes scaled to run from 0 to 1."""
    if len(np.unique(skills, axis=0)) < _FEWEST_POINTS:
        raise InputError("too few distinct skill vectors for a map; raise --episodes")
    perplexity = min(_PERPLEXITY, (len(skills) - 1) / 3)
    start = "pca" if skills.shape[1] > 1 else "random"
    plane = TSNE(perplexity=perplexity, init=start, random_state=seed).fit_transform(skills)
    plane = np.asarray(plane - plane.min(axis=0), np.float64)
    return np.asarray(plane / plane.max(axis=0).clip(1e-12))


def write_map(path: Path, points: Points, title: str, about: Mapping[str, object]) -> Path:
    """Write the picture and, beside it, the points. Returns the path of the latter."""
    with plain_style():
        picture = encoded(map_figure(points, title), path.suffix[1:].lower())
    raw = path.with_suffix(".npz")
    arrays: dict[str, Any] = {"format": FORMAT, "about": json.dumps(about), **points}
    with atomic(path) as draft, atomic(raw) as raw_draft, raw_draft.open("wb") as file:
        draft.write_bytes(picture)
        np.savez_compressed(file, **arrays)
    return raw


def map_figure(points: Points, title: str) -> Figure:
    """The same points in up to three panels. In each, the shape gives the kind of action."""
    count = 2 + ("health" in points)
    figure = Figure((3.7 * count, 5.1), layout="constrained")
    panels = figure.subplots(1, count)
    figure.suptitle(title, fontsize=11)
    figure.supxlabel(
        "t-SNE of one vector per agent and step.\n"
        "Marks come from the recorded actions and states; the network does not name its skills.",
        fontsize=8.5,
    )

    roles = dict(zip(points["task"], points["role"], strict=True))
    by_task = dict(zip(roles, cycle(_TASK_COLOURS)))
    _scatter(panels[0], "task", points, np.array([to_rgba(by_task[t]) for t in points["task"]]))
    _legend(panels[0], {f"{task} ({roles[task]})": ("o", by_task[task]) for task in roles})

    kinds = points["action_kind"]
    _scatter(panels[1], "action", points, np.array([to_rgba(_KIND_COLOURS[k]) for k in kinds]))
    _legend(panels[1], {k: (_MARKERS[k], _KIND_COLOURS[k]) for k in ACTION_KINDS if k in kinds})

    if "health" in points:
        scale = ScalarMappable(Normalize(0, 100), "viridis")
        _scatter(panels[2], "health (%)", points, np.asarray(scale.to_rgba(100 * points["health"])))
        figure.colorbar(scale, panels[2].inset_axes((0.1, -0.09, 0.8, 0.04)), location="bottom")
    return figure


def _scatter(axes: Axes, title: str, points: Points, colours: NDArray[np.float64]) -> None:
    size = np.clip(8000 / len(colours), 5, 30)
    for kind, marker in _MARKERS.items():
        chosen = points["action_kind"] == kind
        x, y = points["position"][chosen].T
        width = 1 if marker == "x" else 0
        axes.scatter(x, y, size, colours[chosen], marker=marker, linewidths=width, alpha=0.8)
    axes.set(title=f"by {title}", xticks=[], yticks=[], aspect="equal", anchor="N")
    axes.spines[:].set(visible=True, color="#bbbbbb")


def _legend(axes: Axes, entries: Mapping[str, tuple[str, str]]) -> None:
    marks = [Line2D([], [], ls="", marker=shape, color=hue) for shape, hue in entries.values()]
    axes.legend(
        marks,
        list(entries),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=3,
        handletextpad=0.1,
        columnspacing=0.8,
    )
