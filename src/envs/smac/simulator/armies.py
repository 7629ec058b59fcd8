"""SMACv2's random armies and starts. Positions are complex numbers, x + iy."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import DRAWN_SHARES, MAP_SIZE

_CENTRE = MAP_SIZE / 2
_NEAREST_GROUP = 2  # from the centre, on both axes


def draw_teams(
    generator: np.random.Generator, n_allies: int, n_enemies: int, rare_is_never_alone: bool
) -> NDArray[np.int64]:
    """The types of the allies, then of the enemies: the same team, cut short or made up."""

    def team(size: int) -> NDArray[np.int64]:
        while True:
            types = np.searchsorted(np.cumsum(DRAWN_SHARES)[:-1], generator.random(size))
            if not (size and rare_is_never_alone and (types == len(DRAWN_SHARES) - 1).all()):
                return types

    allies = team(n_allies)
    return np.concatenate([allies, allies[:n_enemies], team(max(n_enemies - n_allies, 0))])


def draw_positions(
    generator: np.random.Generator, n_allies: int, n_enemies: int
) -> NDArray[np.complex128]:
    """Mirrored armies, or allies in the centre with enemies on up to four diagonals."""
    if generator.random() < 0.5:
        x, y = generator.random((2, n_allies + n_enemies))
        points = _CENTRE * (1 + x) + 1j * MAP_SIZE * y
        points[:n_allies] = (_CENTRE - 1) * x[:n_allies] + 1j * MAP_SIZE * y[:n_allies]
        paired = min(n_allies, n_enemies)
        points[n_allies : n_allies + paired] = MAP_SIZE - points[:paired].conj()
        return np.asarray(points)
    n_groups = generator.integers(1, 5)
    diagonals = generator.permutation([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])[:n_groups]
    groups = diagonals * generator.uniform(_NEAREST_GROUP, _CENTRE, n_groups)
    enemies = groups[np.sort(generator.integers(n_groups, size=n_enemies))]
    return np.asarray(_CENTRE * (1 + 1j) + np.concatenate([np.zeros(n_allies), enemies]))
