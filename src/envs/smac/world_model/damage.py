"""Measuring from the logs how health and shields change: by hits, by heals and by regrowth."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.logs import Column, Logs, joined
from sd_cql.envs.smac.world_model.units import (
    FIRST_ATTACK,
    HEALTH,
    SHIELD,
    Floats,
    Integers,
    Physics,
)
from sd_cql.envs.world_model import UnfitError

Mask = NDArray[np.bool_]
_MOST_STEPS = 40_000  # of each task
_ENOUGH = 10  # samples of one hit


class _Changes(NamedTuple):
    """Steps in which a unit lived on, and all that may have reached it were of one kind."""

    source: Integers  # that kind
    n_sources: Integers
    source_died: Mask
    kind: Integers
    drop: Floats  # [change, 2]: of health and of shield
    is_whole: Mask  # [change, 2]: the drop is of whole hits, which a shield's end would split
    ends_unhurt: Mask


def measure_damage(physics: Physics, logs: Sequence[Logs]) -> None:
    changes = _Changes(*joined(logs, partial(_changes, physics)))
    for column, table in enumerate((physics.health_damage, physics.shield_damage)):
        _measure_hits(physics, changes, column, table)
    if not all(side.any() for side in np.split(physics.health_damage, 2)):
        raise UnfitError("the logs show too few hits to measure their damage")
    for kind, (health, shield) in enumerate(
        zip(physics.health_damage.T, physics.shield_damage.T, strict=True)
    ):
        if (hit := (shield > 0) & (health > 0)).any():
            physics.shield_worth[kind] = np.mean(health[hit] / shield[hit])
    physics.shield_damage[physics.shield_damage == 0] = 1
    _measure_weapons(physics, changes)
    _measure_heals(physics, changes)
    _measure_regrowth(physics, logs)


def _changes(physics: Physics, logs: Logs) -> list[Column]:
    rows, allies = logs.steps[:_MOST_STEPS], logs.n_allies
    kinds, count = logs.kinds[rows], logs.units.shape[1]
    # [row, source, unit]. An ally reaches whom it targets now, or targeted a step ago.
    reaches = np.zeros((len(rows), count, count), bool)
    first = np.where(physics.heals[kinds[:, :allies]], 0, allies) - FIRST_ATTACK
    for actions in (logs.episodes.actions[rows], logs.episodes.actions[rows - 1]):
        targets = np.where(actions >= FIRST_ATTACK, first + actions, -1)
        reaches[:, :allies] |= targets[..., None] == np.arange(count)
    # An enemy reaches the allies near it. Its hits are ignored where a heal is being measured.
    places = logs.units[rows, :, :2]
    offsets = places[:, allies:, None] - places[:, None, :allies]
    is_near = (offsets**2).sum(-1) < (physics.reach.max() + 2) ** 2
    fights = logs.alive[rows, allies:] & ~physics.heals[kinds[:, allies:]]
    healed = reaches[:, :allies, :allies].sum(1) > 0
    reaches[:, allies:, :allies] = is_near & fights[..., None] & ~healed[:, None]

    source = np.take_along_axis(kinds, reaches.argmax(1), 1)
    differ = np.any(reaches & (kinds[..., None] != source[:, None]), axis=1)
    died = np.any(reaches & ~logs.alive[rows + 1][..., None], axis=1)
    before, after = (logs.units[each, :, HEALTH : SHIELD + 1] for each in (rows, rows + 1))
    is_whole = np.stack([before[..., 1] == 0, after[..., 1] > 0], -1) & (before > after)
    columns = source, reaches.sum(1), died, kinds, before - after, is_whole, after[..., 0] >= 1
    kept = reaches.any(1) & ~differ & logs.alive[rows + 1]
    return [np.asarray(column)[kept] for column in columns]


def _measure_hits(physics: Physics, changes: _Changes, column: int, table: Floats) -> None:
    """An enemy hits as its type does for us, unless the logs show otherwise."""
    n_types = len(table) // 2
    expected = np.zeros((n_types, n_types))
    for side, other in ((0, n_types), (n_types, 0)):
        known = np.full_like(expected, np.nan)
        for attacker, target in np.ndindex(n_types, n_types):
            pair = (changes.source == side + attacker) & (changes.kind == other + target)
            pair &= changes.is_whole[:, column] & ~physics.heals[attacker]
            drops, n_sources = changes.drop[pair, column], changes.n_sources[pair]
            known[attacker, target] = _one_hit(drops, n_sources, expected.item(attacker, target))
        expected = _completed(known) * ~physics.heals[:n_types, None]
        table[side : side + n_types, other : other + n_types] = expected


def _one_hit(drops: Floats, n_sources: Integers, expected: float) -> float:
    """`expected` if the drops agree with it, or else the smallest common drop. NaN if too few."""
    if expected and (len(drops) < _ENOUGH or np.mean(abs(drops / expected - 1) < 0.02) > 0.05):
        return expected
    drops = np.sort(drops[n_sources == 1] if (n_sources == 1).sum() >= _ENOUGH else drops)
    counts = _close_counts(drops)
    common = np.flatnonzero((counts >= 0.3 * counts.max(initial=0)) & (counts >= 3))
    return _commonest(drops[abs(drops / drops[common[0]] - 1) < 0.04]) if len(common) else np.nan


def _measure_weapons(physics: Physics, changes: _Changes) -> None:
    """Which types hit twice in a step, and which die of their own hit."""
    n_types = len(physics.heals) // 2
    sizes = np.stack([physics.health_damage, physics.shield_damage], -1)[
        changes.source, changes.kind
    ]
    hits = (changes.drop * changes.is_whole / (sizes + 1e-9)).sum(1)
    for source in np.flatnonzero(~physics.heals[:n_types]):
        alone = (changes.source == source) & (changes.n_sources == 1) & (hits > 0)
        if alone.sum() >= _ENOUGH:
            physics.most_hits[source::n_types] = 1 + (np.mean(abs(hits[alone] - 2) < 0.1) > 0.1)
            physics.explodes[source::n_types] = changes.source_died[alone].mean() > 0.8
        ours, theirs = (
            physics.health_damage[source, n_types:],
            physics.health_damage[source + n_types, :n_types],
        )
        if not np.allclose(ours, theirs, rtol=0.1):  # another weapon, of which nothing is known
            physics.most_hits[source + n_types], physics.explodes[source + n_types] = 2, False


def _measure_heals(physics: Physics, changes: _Changes) -> None:
    n_types = len(physics.heals) // 2
    for healer, target in np.argwhere(physics.heals[:n_types, None] & ~physics.heals[:n_types]):
        pair = (changes.source == healer) & (changes.kind == target) & (changes.n_sources == 1)
        gains = -changes.drop[pair & ~changes.ends_unhurt, 0]
        for side in (0, n_types):
            physics.health_damage[side + healer, side + target] = -_commonest(gains[gains > 0])


def _measure_regrowth(physics: Physics, logs: Sequence[Logs]) -> None:
    def gains(each: Logs) -> list[Column]:
        """Of living units, with the steps since each was last hurt."""
        rows = each.steps[:_MOST_STEPS]
        gain = (each.units[rows + 1] - each.units[rows])[..., HEALTH : SHIELD + 1]
        numbers = np.arange(len(rows))[:, None]
        calm = numbers - np.maximum.accumulate(numbers * (gain < 0).any(-1))
        grew = (gain > 0).any(-1)
        return [each.kinds[rows][grew], gain[grew], calm[grew]]

    kinds, gain, calm = joined(logs, gains)
    n_types = len(physics.heals) // 2
    for kind in range(2 * n_types):
        own = gain[kinds == kind] if kind in kinds else gain[kinds % n_types == kind % n_types]
        health, shield = (_commonest(each[each > 0]) for each in own.T)
        physics.health_regrowth[kind] = 0 if physics.heals.any() else health
        physics.shield_regrowth[kind] = shield
    if (gain[:, 1] > 0).any():
        physics.shield_delay[0] = np.quantile(calm[gain[:, 1] > 0], 0.1)


def _close_counts(ordered: Floats) -> Integers:
    """For each of these positive values, how many lie within 1% of it."""
    return np.searchsorted(ordered, ordered * 1.01) - np.searchsorted(ordered, ordered * 0.99)


def _commonest(values: Floats) -> float:
    """The median of the largest cluster of these positive values; 0 if there are none."""
    if not len(ordered := np.sort(values)):
        return 0
    centre = ordered[_close_counts(ordered).argmax()]
    return float(np.median(ordered[abs(ordered / centre - 1) <= 0.01]))


def _completed(known: NDArray[np.float64]) -> NDArray[np.float64]:
    """Fill each NaN of [attacker, target] as the product of a number for each of the two."""
    seen, count = np.isfinite(known), len(known)
    if not seen.any():
        return np.zeros_like(known)
    pairs = np.hstack([np.eye(count)[each] for each in np.indices(known.shape).reshape(2, -1)])
    logs = np.log(known[seen])
    effects = np.linalg.lstsq(pairs[seen.ravel()], logs - logs.mean())[0]
    return np.where(seen, known, np.exp(logs.mean() + pairs @ effects).reshape(known.shape))
