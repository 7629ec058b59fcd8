"""The scripted team of each suite, whose episodes stand in for a missing dataset."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.fingerprints import source_fingerprint
from sd_cql.datasets.navigators import Navigators, stray_chances
from sd_cql.datasets.scripted import ScriptedTeam, noise_levels
from sd_cql.envs.base import Task, Team
from sd_cql.envs.registry import is_task, suite_of


@dataclass(frozen=True)
class Script:
    """A team whose quality is set by its noise."""

    team: Callable[[NDArray[np.float64], int], Team]  # from each episode's noise, and a seed
    noise: Callable[[Task, str, int], NDArray[np.float64]]  # from a quality and a count
    code: tuple[str, ...]  # patterns for the package's files that decide how its episodes go

    def code_hash(self) -> str:
        """Changes with any edit to the team or to the rules of its environment."""
        return source_fingerprint(*self.code)


SCRIPTS = {
    "sc2": Script(
        ScriptedTeam,
        noise_levels,
        ("datasets/scripted.py", "datasets/sight.py", "envs/battle/*.py", "envs/battle/*.yaml"),
    ),
    "grid_mpe": Script(
        Navigators, stray_chances, ("datasets/navigators.py", "envs/navigation/*.py")
    ),
}


def find_script(task: Task) -> Script | None:
    """The team that can play this task, if any."""
    return SCRIPTS.get(suite_of(task.name)) if is_task(task.name) else None
