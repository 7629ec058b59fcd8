"""What each living agent of a battle sees, by name and in map units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Kind, Layout
from sd_cql.envs.smac.scenarios import SIGHT_RANGE

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Units:
    """Arrays of [unit, observer], relative to the observer, and zero for a unit out of sight."""

    seen: Flags
    x: Floats
    y: Floats
    life: Floats  # the mean of the health and shield fractions
    zealot: Flags

    def distance_to(self, x: Floats | float, y: Floats | float) -> Floats:
        """From each unit to one point per observer; infinite for a unit out of sight."""
        return np.where(self.seen, np.sqrt((self.x - x) ** 2 + (self.y - y) ** 2), np.inf)


def units_seen(obs: Floats, layout: Layout, kind: Kind) -> Units:
    """The units of one kind in observations of shape [observer, feature]."""
    names = layout.family.observed_names(kind)
    columns = obs.T[layout.obs_columns(kind)]
    columns = columns.reshape(len(columns) // len(names), len(names), len(obs))
    features = dict(zip(names, columns.swapaxes(0, 1), strict=True))
    health = features["health"]
    zero = np.zeros_like(health)
    return Units(
        seen=health > 0,
        x=features.get("relative_x", zero) * SIGHT_RANGE,
        y=features.get("relative_y", zero) * SIGHT_RANGE,
        life=(health + features.get("shield", health)) / 2,
        zealot=features.get("is_zealot", zero) > 0,
    )
