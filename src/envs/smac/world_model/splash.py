"""Splash damage: the share of a hit that other units take, by where they stand from the target."""

import numpy as np
from scipy import optimize, sparse

from sd_cql.envs.smac.world_model.inference import Doubles
from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.units import (
    HEALTH,
    SHIELD,
    SPLASH_CELL,
    SPLASH_CELLS,
    Integers,
    Physics,
)

_LEAST_SHARE = 0.2  # smaller fitted shares are taken for noise
_DOUBT = 10  # in hits: a cell needs many more than this to count in full


class Bystanders:
    """The units near the targets of some hits. A unit in a row is named by row * units + unit."""

    def __init__(
        self,
        physics: Physics,
        logs: Logs,
        row: Integers,
        unit: Integers,
        target: Integers,
        hits: Integers,
    ) -> None:
        self._physics, self._logs = physics, logs
        numbers, places = np.arange(logs.units.shape[1]), logs.units[..., :2]
        aim = places[row, target] - places[row, unit]
        aim /= SPLASH_CELL * (np.linalg.norm(aim, axis=1, keepdims=True) + 1e-6)
        east, north = (places[row] - places[row, target, None]).transpose(2, 0, 1)
        along = abs(east * aim[:, :1] + north * aim[:, 1:]).astype(np.int64)
        across = abs(north * aim[:, :1] - east * aim[:, 1:]).astype(np.int64)
        near = (np.maximum(along, across) < SPLASH_CELLS) & logs.alive[row]
        near &= (numbers < logs.n_allies) == (target < logs.n_allies)[:, None]
        near &= (numbers != target[:, None]) & ~physics.heals[logs.kinds[row, unit], None]
        hit, other = np.nonzero(near)
        kind = logs.kinds[row[hit], unit[hit]]
        self._who = row[hit] * len(numbers) + other
        self._cell = np.ravel_multi_index((kind, along[near], across[near]), physics.splash.shape)
        self._damage = hits[hit] * physics.health_damage[kind, logs.kinds[row[hit], other]]

    def expected(self, who: Integers) -> Doubles:
        """The splash damage that each of these units took."""
        damage = self._damage * self._physics.splash.ravel()[self._cell]
        return np.bincount(self._who, damage, who.max(initial=0) + 1)[who].astype(np.float64)

    def evidence(self, aimed_at: Integers) -> Doubles:
        """The normal equations, [cell, cell + 1], from the enemies that no ally aimed at."""
        logs, physics = self._logs, self._physics
        row, unit = np.divmod(self._who, logs.units.shape[1])
        used = (unit >= logs.n_allies) & logs.alive[row + 1, unit] & ~np.isin(self._who, aimed_at)
        who, place = np.unique(self._who[used], return_inverse=True)
        row, unit = np.divmod(who, logs.units.shape[1])
        change = np.maximum(logs.units[row, unit] - logs.units[row + 1, unit], 0)
        kinds = logs.kinds[row, unit]
        loss = change[:, HEALTH] + physics.shield_worth[kinds] * change[:, SHIELD]
        # In hits, so that every kind of bystander counts alike.
        hit = physics.health_damage.max(0)[kinds]
        shape = len(who), physics.splash.size // 2
        design = sparse.csr_array(
            (self._damage[used] / hit[place], (place, self._cell[used])), shape
        )
        return np.column_stack([(design.T @ design).toarray(), design.T @ (loss / hit)]).astype(
            np.float64
        )


def fit_splash(physics: Physics, evidence: Doubles) -> None:
    """Non-negative least squares for the allies' kinds. An enemy splashes as its type does."""
    factor = np.linalg.cholesky(evidence[:, :-1] + _DOUBT * np.eye(len(evidence)))
    shares = optimize.nnls(factor.T, np.linalg.solve(factor, evidence[:, -1]))[0]
    shares = np.where(shares < _LEAST_SHARE, 0, np.minimum(shares, 1))
    by_kind = shares.reshape(-1, SPLASH_CELLS**2)
    by_kind[np.count_nonzero(by_kind, axis=1) < 2] = 0  # a lone cell is taken for noise
    physics.splash[:] = np.tile(by_kind, (2, 1)).reshape(physics.splash.shape)
