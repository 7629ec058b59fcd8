"""What a simulated win rate is read against: the data's own, and a heuristic baseline's."""

import json
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sd_cql
from benchmarks.study import plans
from sd_cql.components.layout import Layout
from sd_cql.envs.base import Step
from sd_cql.envs.lookup import find_task, scenes_of
from sd_cql.envs.smac.maps import FIXED_ACTIONS
from sd_cql.utils.files import atomic

FILE = plans.FOLDER / "references.json"
KINDS = ("data", "heuristic")
EPISODES, SEED = 128, 21


def measure(odis: Path) -> None:
    """Write the win rates in percent, by task set and task."""
    from sd_cql.experiment.data.find import sources_of  # which the pages do not need
    from sd_cql.experiment.settings.configure import configure

    version = find_task("3m").suite.builtin_engine().simulator_version
    found: dict[str, Any] = {"simulator_version": version}
    for name in (*plans.sweep("model").task_sets, plans.RECORDED):
        folder = odis if name == plans.RECORDED else None
        config = configure(None, None, {"task_set": name, "offline_data_folder": folder})
        found[name] = {
            "data": {
                each.task.name: 100 * fmean(e.won for e in scenes_of(each.task, each.episodes))
                for each in sources_of(config, print)
            },
            "heuristic": {task: win_rate(task) for task in config.test_tasks},
        }
    with atomic(FILE) as draft:
        draft.write_text(json.dumps(found, indent=1) + "\n")


def by_task(task_set: str, kind: str) -> dict[str, float]:
    """`kind` is "data", which has the source tasks, or "heuristic"."""
    return _stored()[task_set][kind]


def simulator_version() -> int:
    return _stored()["simulator_version"]


def overall(task_set: str, kind: str) -> float:
    return fmean(by_task(task_set, kind).values())


@cache
def _stored() -> Any:
    return json.loads(FILE.read_bytes())


def rush(step: Step, layout: Layout) -> NDArray[np.int64]:
    """Attack the enemy in range with the least health, or else walk east, where they start."""
    features = next(each.features for each in layout.family.observation if each.kind == "enemy")
    health = step.obs[..., layout.obs_columns("enemy")[features.index("health") :: len(features)]]
    available = step.avail_actions.astype(bool)
    in_range = available[..., len(FIXED_ACTIONS) :]
    attack = len(FIXED_ACTIONS) + np.where(in_range, health, np.inf).argmin(-1)
    east = FIXED_ACTIONS.index("east")
    walk = np.where(available[..., east], east, available.argmax(-1))
    return np.where(in_range.any(-1), attack, walk)


@cache
def win_rate(task: str) -> float:
    layout = find_task(task).layout
    with sd_cql.make_env(task, EPISODES, SEED, "builtin") as env:
        step = env.reset()
        while not step.done.all():
            step = env.step(rush(step, layout))
    return 100 * float(step.won.mean())
