"""The scripted team of each suite, whose episodes stand in for a missing dataset."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.navigators import Navigators, stray_chances
from sd_cql.datasets.scripted import ScriptedTeam, noise_levels
from sd_cql.envs.base import Task, Team
from sd_cql.envs.registry import is_task, suite_of

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Script:
    """A team whose quality is set by its noise."""

    team: Callable[[NDArray[np.float64], int], Team]  # from each episode's noise, and a seed
    noise: Callable[[Task, str, int], NDArray[np.float64]]  # from a quality and a count
    code: tuple[str, ...]  # patterns for the package's files that decide how its episodes go

    def code_hash(self) -> str:
        """Changes with any edit to the team or to the rules of its environment."""
        digest = hashlib.sha256()
        for pattern in self.code:
            for path in sorted(filter(Path.is_file, _PACKAGE.glob(pattern))):
                digest.update(path.read_bytes())
        return digest.hexdigest()[:16]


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
