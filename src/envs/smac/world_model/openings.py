"""Where imagined battles start: at logged openings, with units taken away or added."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.units import HEALTH, SHIELD, Floats, Integers, Physics

_MOST_LOGGED = 500  # openings of each task
_GROUP_RADIUS = 4  # units this close to each other start as one group
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_RING = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
MOST_OUTNUMBERED = 1.25  # times the logs' lowest ratio of enemies to allies
_JITTER = 0.3  # how far each army is shifted in training, in steps
_WOUNDED_SHARE, _LEAST_HEALTH = 0.7, 0.6  # of the even battles in training, and of their allies


class Army(NamedTuple):
    units: Floats  # [unit, column]
    kinds: Integers  # [unit]


def shift(openings: Floats, n_allies: int, generator: np.random.Generator) -> None:
    """Move each army of [opening, unit, column] a little."""
    for army in np.split(openings, [n_allies], axis=1):
        army[..., :2] += generator.uniform(-_JITTER, _JITTER, (len(army), 1, 2))


def wound(openings: Floats, n_allies: int, generator: np.random.Generator) -> None:
    """Take some health and shields from most of the teams that are not outnumbered.

    A battle that is always won in the model teaches no margin against the model's errors.
    """
    allies, enemies = np.split(openings, [n_allies], axis=1)
    ours, theirs = ((army[..., HEALTH] > 0).sum(1) for army in (allies, enemies))
    wounded = (ours >= theirs) & (generator.random(len(allies)) < _WOUNDED_SHARE)
    left = generator.uniform(_LEAST_HEALTH, 1, (wounded.sum(), n_allies, 1))
    allies[wounded, :, HEALTH : SHIELD + 1] *= left


class Openings:
    """The first rows of the logged episodes."""

    def __init__(self, physics: Physics, logs: Sequence[Logs]) -> None:
        self._physics, self._n_kinds = physics, len(physics.heals)
        self._logged = [
            (
                Army(units[: each.n_allies], kinds[: each.n_allies]),
                Army(units[each.n_allies :], kinds[each.n_allies :]),
            )
            for each in logs
            for starts in [each.episodes.starts[:_MOST_LOGGED]]
            for units, kinds in zip(each.units[starts], each.kinds[starts], strict=True)
        ]
        # [opening, side, kind]
        self._counts = np.array([[self._count(army) for army in pair] for pair in self._logged])
        self._shields = np.zeros(self._n_kinds, np.float32)
        for army in (army for pair in self._logged for army in pair):
            np.maximum.at(self._shields, army.kinds, army.units[:, SHIELD])
        self._ranks = self._slot_order()
        # Whether each task has one army, and not a random one in each episode.
        self.is_fixed = len(np.unique(self._counts[:, 0], axis=0)) <= len(logs)
        sizes = self._counts.sum(2)
        ratios = sizes[:, 1] / sizes[:, 0]
        self.ratios = ratios.min(), max(ratios.max(), ratios.min() * MOST_OUTNUMBERED)

    def most_enemies(self, n_allies: int) -> int:
        return max(int(n_allies * self.ratios[1] + 0.6), 1)

    def draw_counts(
        self, n_allies: int, n_enemies: int | None, generator: np.random.Generator
    ) -> Integers:
        """[side, kind]: armies of roughly the logged make-up. Unset, `n_enemies` is drawn too."""
        if n_enemies is None:
            n_enemies = max(int(n_allies * generator.uniform(*self.ratios) + 0.6), 1)
        totals, n_types = self._counts.sum(0), self._n_kinds // 2
        # Equal armies in the logs are equal here too, before the enemy gets its extra units.
        mirrored = (self._counts[:, 0, :n_types] <= self._counts[:, 1, n_types:]).all()
        counts = np.zeros((2, self._n_kinds), np.int64)
        for side, size in enumerate((n_allies, n_enemies)):
            shares = totals[side] / totals[side].sum()
            if side and mirrored and size >= n_allies:
                counts[1] = np.roll(counts[0], n_types)
            elif size >= (always := self._counts[:, side].all(0)).sum():
                counts[side] = always
                shares = generator.dirichlet(6 * shares + 1e-9) if self.is_fixed else shares
            counts[side] += generator.multinomial(size - counts[side].sum(), shares)
            if not counts[side, ~self._physics.heals].any():
                counts[side, counts[side].argmax()] -= 1
                counts[side, (totals[side] * ~self._physics.heals).argmax()] += 1
        return counts

    def draw(self, counts: Integers, generator: np.random.Generator) -> tuple[Army, Army]:
        """The allies and the enemies, from an opening with about these counts, [side, kind]."""
        gaps = abs(self._counts.sum(2) - counts.sum(1)).sum(1)
        allies, enemies = self._logged[generator.choice(np.flatnonzero(gaps <= gaps.min() + 1))]
        return self._resized(allies, counts[0], generator), self._resized(
            enemies, counts[1], generator
        )

    def _count(self, army: Army) -> Integers:
        return np.bincount(army.kinds[army.units[:, HEALTH] > 0], minlength=self._n_kinds)

    def _slot_order(self) -> Integers:
        """[kind]: a rank to sort slots by, if the logs' slots are sorted by type; else zeros."""
        precedes = np.zeros((self._n_kinds, self._n_kinds), bool)
        for army in (army for pair in self._logged for army in pair):
            precedes[army.kinds[:-1], army.kinds[1:]] = True
        np.fill_diagonal(precedes, False)
        for _ in range(self._n_kinds):
            precedes |= precedes @ precedes
        return np.asarray(precedes.sum(0) * ~precedes.diagonal())

    def _resized(self, army: Army, wanted: Integers, generator: np.random.Generator) -> Army:
        """Drop the outermost units, and pack new ones around a group."""
        if np.array_equal(self._count(army), wanted):
            return army
        present = army.units[:, HEALTH] > 0
        places, kinds = army.units[present, :2], army.kinds[present]
        gaps = np.linalg.norm(places[:, None] - places, axis=-1)
        centres = np.array([places[near].mean(0) for near in gaps < _GROUP_RADIUS])
        outwards = np.argsort(
            np.linalg.norm(places - centres, axis=1) + 0.3 * generator.random(len(places))
        )
        kept = [
            i for kind, most in enumerate(wanted) for i in outwards[kinds[outwards] == kind][:most]
        ]
        spots, new_kinds = places[kept], kinds[kept]
        missing = wanted - np.bincount(new_kinds, minlength=self._n_kinds)
        for kind in np.arange(self._n_kinds).repeat(missing):
            centre = centres[generator.integers(len(centres))]
            spacing = np.maximum(self._physics.spacing[kind, new_kinds], 0.3)
            around = spots[:, None] + _RING * 1.05 * spacing[:, None, None]
            around = np.vstack([centre, *around])
            is_free = (np.linalg.norm(around[:, None] - spots, axis=-1) > spacing).all(1)
            cost = np.linalg.norm(around - centre, axis=1) + 0.3 * generator.random(len(around))
            spots = np.vstack([spots, around[np.where(is_free, cost, np.inf).argmin()]])
            new_kinds = np.append(new_kinds, kind)
        order = np.argsort(self._ranks[new_kinds] + generator.random(len(spots)))
        units = np.zeros((len(spots), army.units.shape[1]), np.float32)
        units[:, :2], units[:, HEALTH], units[:, SHIELD] = spots, 1, self._shields[new_kinds]
        return Army(units[order], new_kinds[order])
