"""Who plays each suite's episodes when they stand in for a missing dataset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.fingerprints import source_fingerprint
from sd_cql.datasets.behaviour import Behaviour, Shift, batch_sizes
from sd_cql.datasets.navigators import Navigators, stray_chances
from sd_cql.datasets.room_walkers import Walkers
from sd_cql.datasets.scripted import ScriptedTeam, noise_levels
from sd_cql.datasets.shipped_teams import shipped_team
from sd_cql.envs.base import Task, Team
from sd_cql.envs.registry import is_task, suite_of


@dataclass(frozen=True)
class Script(Behaviour):
    """A team whose quality is set by its noise."""

    team: Callable[[NDArray[np.float64], int], Team]  # from each episode's noise, and a seed
    noise: Callable[[Task, str, int], NDArray[np.float64]]  # from a quality and a count
    code: tuple[str, ...]  # patterns for the package's files that decide how its episodes go
    description: str = "a scripted team"

    def shifts(self, task: Task, quality: str, count: int) -> Iterator[Shift]:
        ends = np.cumsum(batch_sizes(count))
        for levels in np.split(self.noise(task, quality, count), ends[:-1]):
            yield Shift(len(levels), partial(self.team, levels))

    def label(self, quality: str) -> str:
        return f"script {source_fingerprint(*self.code)}: {quality}"


SCRIPTS: dict[str, Behaviour] = {
    "sc2": Script(
        ScriptedTeam,
        noise_levels,
        ("datasets/scripted.py", "datasets/sight.py", "envs/battle/*.py", "envs/battle/*.yaml"),
    ),
    "grid_mpe": Script(
        Navigators, stray_chances, ("datasets/navigators.py", "envs/navigation/*.py")
    ),
    "four_rooms": Walkers(),
}


def find_script(task: Task) -> Behaviour | None:
    """The suite's own team, which can play any of its tasks."""
    return SCRIPTS.get(suite_of(task.name)) if is_task(task.name) else None


def default_behaviour(task: Task) -> Behaviour | None:
    """The shipped QMIX team if this task has one, or else the script."""
    script = find_script(task)
    return script and (shipped_team(task) or script)
