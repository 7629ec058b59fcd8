"""Measuring the battle's constants from the logs: sizes, ranges, damage and regrowth."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Family
from sd_cql.envs.smac.world_model.features import RAMPS
from sd_cql.envs.smac.world_model.logs import Logs, columns, read, type_names
from sd_cql.envs.smac.world_model.units import (
    FIRST_ATTACK,
    FIRST_MOVE,
    HEALTH,
    SHIELD,
    SPLASH_CELLS,
    Floats,
    Integers,
    Physics,
)
from sd_cql.envs.world_model import UnfitError

Mask = NDArray[np.bool_]
_GEOMETRY_PAIRS = 2_000_000  # pairs of units that are measured, for each task
_MOST_STEPS = 40_000  # of each task, for damage and regrowth
_ENOUGH = 10  # samples of one hit


def blank_physics(family: Family) -> Physics:
    """The right shapes, with nothing measured."""
    names = type_names(family) * 2
    count = len(names)

    def zeros(*shape: int) -> Floats:
        return np.zeros(shape, np.float32)

    return Physics(
        health_damage=zeros(count, count),
        shield_damage=zeros(count, count),
        shield_worth=zeros(count),
        most_hits=np.ones(count, np.int64),
        heals=np.array([name == family.healer for name in names]),
        explodes=np.zeros(count, bool),
        splash=zeros(count, SPLASH_CELLS, SPLASH_CELLS),
        last_hit=zeros(1) + 0.5,
        health_regrowth=zeros(count),
        shield_regrowth=zeros(count),
        shield_delay=zeros(1),
        spacing=zeros(count, count),
        speed=zeros(count),
        sight=zeros(count),
        reach=zeros(count),
        knots=zeros(RAMPS + 1),
        area=zeros(2, 2),
        scale=zeros(2),
        own_position=zeros(2, 2),
    )


def measure(physics: Physics, unscaled: Sequence[Logs]) -> None:
    """Fill in `physics`, but for what the fit finds: `splash` and `last_hit`."""
    physics.scale[:] = _scale(unscaled)
    logs = [each.scaled(physics.scale) for each in unscaled]
    _measure_geometry(physics, logs)
    _measure_damage(physics, logs)
    _measure_regrowth(physics, logs)


def _joined(logs: Sequence[Logs], table: Callable[[Logs], Sequence[NDArray]]) -> list[NDArray]:
    """Each of the table's columns, for all tasks end to end."""
    return [np.concatenate(column) for column in zip(*map(table, logs), strict=True)]


def _spread_out(rows: Integers, count: int) -> Integers:
    return rows[:: max(len(rows) // count, 1)]


def _seen_enemies(logs: Logs, rows: Integers, names: list[str]) -> Floats:
    """[row, ally, enemy, name], from the observations."""
    layout = logs.episodes.layout
    places = columns(layout.obs_columns("enemy"), layout.family.observed_names("enemy"), names)
    return read(logs.episodes.obs[rows], places)


def _scale(logs: Sequence[Logs]) -> Floats:
    """One step of a walking ally, along x and along y. A state may stretch the two differently."""

    def stretches(each: Logs) -> list[Floats]:
        rows, allies = _spread_out(each.steps, 2000), each.n_allies
        seen = _seen_enemies(each, rows, ["relative_x", "relative_y"])
        offsets = each.units[rows, None, allies:, :2] - each.units[rows, :allies, None, :2]
        clear = (abs(seen) > 0.02).all(-1)
        ratios = offsets[clear] / seen[clear]
        return [ratios[:, 1] / ratios[:, 0]]

    def moves(each: Logs) -> list[Floats]:
        rows, allies = each.steps, each.n_allies
        actions = each.episodes.actions[rows]
        walked = (actions >= FIRST_MOVE) & (actions < FIRST_ATTACK) & each.alive[rows + 1, :allies]
        return [(each.units[rows + 1, :allies, :2] - each.units[rows, :allies, :2])[walked]]

    (ratios,), (walks,) = _joined(logs, stretches), _joined(logs, moves)
    stretch = np.array([1, np.median(ratios) if len(ratios) else 1])
    lengths = np.linalg.norm(walks / stretch, axis=1)
    if not lengths.any() or stretch[1] <= 0:
        raise UnfitError("no ally walks in the logs")
    return np.asarray(np.quantile(lengths[lengths > 0], 0.6) * stretch, np.float32)


def _measure_geometry(physics: Physics, logs: Sequence[Logs]) -> None:
    def pairs(each: Logs) -> list[NDArray]:
        """Every ally and enemy that both live."""
        count, allies = each.units.shape[1], each.n_allies
        rows = _spread_out(each.steps, _GEOMETRY_PAIRS // count**2)
        distance = _distances(each, rows)[:, :allies, allies:]
        both = np.isfinite(distance)
        nearest = distance == distance.min(2, keepdims=True)
        kinds = np.broadcast_to(each.kinds[rows, :allies, None], both.shape)
        seen = _seen_enemies(each, rows, ["distance"])[..., 0]
        return [column[both] for column in (kinds, distance, seen, nearest)]

    def orders(each: Logs) -> list[NDArray]:
        """Every attack or heal that was available, with its distance."""
        rows = _spread_out(each.steps, _GEOMETRY_PAIRS // each.units.shape[1] ** 2)
        row, ally, slot = np.nonzero(each.episodes.avail_actions[rows, :, FIRST_ATTACK:])
        kinds, places = each.kinds[rows[row], ally], each.units[rows, :, :2]
        target = (slot + each.n_allies * ~physics.heals[kinds]).clip(max=places.shape[1] - 1)
        return [kinds, np.linalg.norm(places[row, target] - places[row, ally], axis=1)]

    def neighbours(each: Logs) -> list[NDArray]:
        """From each unit to the nearest one of each type."""
        rows = _spread_out(each.steps, _GEOMETRY_PAIRS // each.units.shape[1] ** 2)
        distances, types = _distances(each, rows), each.kinds[rows] % n_types
        least = [np.where(types[:, None] == t, distances, np.inf).min(2) for t in range(n_types)]
        return [types.ravel(), np.stack(least, -1).reshape(-1, n_types)]

    def moves(each: Logs) -> list[NDArray]:
        lives, rows = each.alive[each.steps + 1], each.steps
        after = each.units[rows + 1, :, :2][lives]
        speeds = np.linalg.norm(after - each.units[rows, :, :2][lives], axis=1)
        return [each.kinds[rows][lives], speeds, after]

    n_types = len(physics.sight) // 2
    kinds, distance, seen, nearest = _joined(logs, pairs)
    attackers, reaches = _joined(logs, orders)
    if not (len(reaches) and seen.any()):
        raise UnfitError("no ally comes within reach of an enemy in the logs")
    for kind in range(n_types):
        sees = (seen > 0) & (kinds == kind if kind in kinds[seen > 0] else True)
        physics.sight[kind] = np.median(distance[sees] / seen[sees])
        physics.reach[kind] = (reaches[attackers == kind] if kind in attackers else reaches).max()
    near = distance[nearest & (seen > 0)]
    quantiles = np.quantile(near, np.linspace(0.001, 1, RAMPS + 1))
    even = np.linspace(quantiles[0], physics.sight.max() + 0.01, RAMPS + 1)
    physics.knots[:] = 0.6 * quantiles + 0.4 * even

    types, least = _joined(logs, neighbours)
    for own, other in np.ndindex(n_types, n_types):
        gaps = least[types == own, other]
        gaps = gaps[gaps < 3]
        physics.spacing[own::n_types, other::n_types] = np.quantile(gaps, 0.02) if len(gaps) else 0
    physics.spacing[:] = np.minimum(physics.spacing, physics.spacing.T)

    kinds, speeds, places = _joined(logs, moves)
    for kind in range(2 * n_types):
        physics.speed[kind] = np.quantile(speeds[kinds == kind], 0.995) if kind in kinds else 1
    # The model assumes that north and south are alike.
    visited = places[kinds < n_types]
    physics.area[:, 0] = visited[:, 0].min(), visited[:, 0].max()
    physics.area[:, 1] = -abs(visited[:, 1]).max(), abs(visited[:, 1]).max()
    _measure_own_position(physics, logs[0])


def _distances(logs: Logs, rows: Integers) -> Floats:
    """[row, unit, unit]; infinite from a unit to itself, and where either is dead."""
    places, alive = logs.units[rows, :, :2], logs.alive[rows]
    both = alive[:, :, None] & alive[:, None] & ~np.eye(alive.shape[1], dtype=bool)
    east, north = (places[:, :, None, axis] - places[:, None, :, axis] for axis in range(2))
    return np.where(both, np.sqrt(east**2 + north**2), np.float32(np.inf))


def _measure_own_position(physics: Physics, logs: Logs) -> None:
    layout, rows = logs.episodes.layout, _spread_out(logs.steps, 2000)
    (places,) = columns(layout.obs_columns("own"), layout.family.observed_names("own"), ["x", "y"])
    alive = logs.alive[rows, : logs.n_allies]
    seen = read(logs.episodes.obs[rows], places)[alive]
    true = logs.units[rows, : logs.n_allies][alive]
    for axis in range(2):
        inputs = np.stack([true[:, axis], np.ones(len(true))], 1)
        physics.own_position[:, axis] = np.linalg.lstsq(inputs, seen[:, axis])[0]


class _Changes(NamedTuple):
    """Steps in which a unit lived on, and all that may have reached it were of one kind."""

    source: Integers  # that kind
    n_sources: Integers
    source_died: Mask
    kind: Integers
    before: Floats  # [change, 2]: health and shield
    after: Floats


def _changes(physics: Physics, logs: Logs) -> list[NDArray]:
    rows, allies = logs.steps[:_MOST_STEPS], logs.n_allies
    kinds, count = logs.kinds[rows], logs.units.shape[1]
    # [row, source, unit]. An ally reaches whom it targets now, or targeted a step ago.
    reaches = np.zeros((len(rows), count, count), bool)
    first = np.where(physics.heals[kinds[:, :allies]], 0, allies) - FIRST_ATTACK
    for actions in (logs.episodes.actions[rows], logs.episodes.actions[rows - 1]):
        targets = np.where(actions >= FIRST_ATTACK, first + actions, -1)
        reaches[:, :allies] |= targets[..., None] == np.arange(count)
    places = logs.units[rows, :, :2]
    offsets = places[:, allies:, None] - places[:, None, :allies]
    is_near = (offsets**2).sum(-1) < (physics.reach.max() + 2) ** 2
    fights = logs.alive[rows, allies:] & ~physics.heals[kinds[:, allies:]]
    reaches[:, allies:, :allies] = is_near & fights[..., None]
    # Hits would hide a heal's size, but they only make it look smaller.
    healing = (reaches & physics.heals[kinds][..., None]).any(1)
    reaches[:, allies:] &= ~healing[:, None]

    source = np.take_along_axis(kinds, reaches.argmax(1), 1)
    alike = ~(reaches & (kinds[..., None] != source[:, None])).any(1)
    died = (reaches & ~logs.alive[rows + 1][..., None]).any(1)
    kept = reaches.any(1) & alike & logs.alive[rows + 1]
    before, after = (logs.units[each, :, HEALTH : SHIELD + 1] for each in (rows, rows + 1))
    return [column[kept] for column in (source, reaches.sum(1), died, kinds, before, after)]


def _measure_damage(physics: Physics, logs: Sequence[Logs]) -> None:
    """One hit is the smallest common drop. An enemy hits as its type does for us, if that fits."""
    changes = _Changes(*_joined(logs, lambda each: _changes(physics, each)))
    n_types = len(physics.heals) // 2
    drops = changes.before - changes.after
    clean = (
        (changes.before[:, 1] == 0) & (drops[:, 0] > 0),
        (changes.after[:, 1] > 0) & (drops[:, 1] > 0),
    )
    fighters = np.flatnonzero(~physics.heals[:n_types])
    for column, table in enumerate((physics.health_damage, physics.shield_damage)):
        for ours, theirs in (
            (slice(0, n_types), slice(n_types, None)),
            (slice(n_types, None), slice(0, n_types)),
        ):
            known = np.full((n_types, n_types), np.nan)
            for attacker in fighters:
                for target in range(n_types):
                    source, kind = attacker + ours.start, target + theirs.start
                    pair = (changes.source == source) & (changes.kind == kind) & clean[column]
                    like_ours = table[attacker, target + n_types] if ours.start else 0
                    known[attacker, target] = _one_hit(
                        drops[pair, column], changes.n_sources[pair], like_ours
                    )
            table[ours, theirs] = _completed(known)
    if not all(physics.health_damage[side].any() for side in np.split(np.arange(2 * n_types), 2)):
        raise UnfitError("the logs show too few hits to measure their damage")

    for source in fighters:
        alone = (changes.source == source) & (changes.n_sources == 1) & (clean[0] | clean[1])
        hits = sum(
            np.where(mask[alone], drops[alone, column], 0)
            / (table[source, changes.kind[alone]] + 1e-9)
            for column, (mask, table) in enumerate(zip(clean, physics[:2], strict=True))
        )
        doubles = alone.sum() >= _ENOUGH and np.mean(abs(hits - 2) < 0.1) > 0.1
        physics.most_hits[source::n_types] = 1 + doubles
        physics.explodes[source::n_types] = alone.any() and changes.source_died[alone].mean() > 0.8
        pair = (source + n_types, slice(0, n_types)), (source, slice(n_types, None))
        if not np.allclose(*(physics.health_damage[each] for each in pair), rtol=0.1):
            physics.most_hits[source + n_types], physics.explodes[source + n_types] = 2, False
    for kind in range(2 * n_types):
        health, shield = physics.health_damage[:, kind], physics.shield_damage[:, kind]
        if (hit := (shield > 0) & (health > 0)).any():
            physics.shield_worth[kind] = np.mean(health[hit] / shield[hit])
    physics.shield_damage[physics.shield_damage == 0] = 1

    for healer in np.flatnonzero(physics.heals[:n_types]):
        for target in fighters:
            pair = (changes.source == healer) & (changes.kind == target) & (changes.n_sources == 1)
            gains = -drops[pair & (changes.after[:, 0] < 1), 0]
            for side in (0, n_types):
                physics.health_damage[healer + side, target + side] = -_commonest(gains[gains > 0])


def _one_hit(drops: Floats, n_sources: Integers, expected: float) -> float:
    """`expected` if the drops agree with it, or else the smallest common drop. NaN if too few."""
    if expected and (len(drops) < _ENOUGH or np.mean(abs(drops / expected - 1) < 0.02) > 0.05):
        return expected
    if (n_sources == 1).sum() >= _ENOUGH:
        drops = drops[n_sources == 1]
    drops = np.sort(drops)
    counts = _close_counts(drops)
    common = np.flatnonzero((counts >= 0.3 * counts.max(initial=0)) & (counts >= 3))
    return _commonest(drops[abs(drops / drops[common[0]] - 1) < 0.04]) if len(common) else np.nan


def _close_counts(ordered: Floats) -> Integers:
    """For each of these positive values, how many lie within 1% of it."""
    return np.searchsorted(ordered, ordered * 1.01) - np.searchsorted(ordered, ordered * 0.99)


def _commonest(values: Floats) -> float:
    ordered = np.sort(values)
    counts = _close_counts(ordered)
    return float(np.median(ordered[counts == counts.max()])) if len(values) else 0.0


def _completed(known: NDArray[np.float64]) -> NDArray[np.float64]:
    """Fill each NaN of [attacker, target] as the product of a number for each of the two."""
    seen, count = np.isfinite(known), len(known)
    if not seen.any():
        return np.zeros_like(known)
    pairs = np.hstack([np.eye(count)[each] for each in np.indices(known.shape).reshape(2, -1)])
    logs = np.log(known[seen])
    effects = np.linalg.lstsq(pairs[seen.ravel()], logs - logs.mean())[0]
    return np.where(seen, known, np.exp(logs.mean() + pairs @ effects).reshape(known.shape))


def _measure_regrowth(physics: Physics, logs: Sequence[Logs]) -> None:
    def gains(each: Logs) -> list[NDArray]:
        """Of living units, with the steps since each was last hurt."""
        rows = each.steps[:_MOST_STEPS]
        gain = (each.units[rows + 1] - each.units[rows])[..., HEALTH : SHIELD + 1]
        numbers = np.arange(len(rows))[:, None]
        calm = numbers - np.maximum.accumulate(numbers * (gain < 0).any(-1))
        grew = (gain > 0).any(-1)
        return [each.kinds[rows][grew], gain[grew], calm[grew]]

    kinds, gain, calm = _joined(logs, gains)
    n_types = len(physics.heals) // 2
    for kind in range(2 * n_types):
        own = gain[kinds == kind] if kind in kinds else gain[kinds % n_types == kind % n_types]
        health, shield = (_commonest(each[each > 0]) for each in own.T)
        physics.health_regrowth[kind] = 0 if physics.heals.any() else health
        physics.shield_regrowth[kind] = shield
    if (gain[:, 1] > 0).any():
        physics.shield_delay[0] = np.quantile(calm[gain[:, 1] > 0], 0.1)
