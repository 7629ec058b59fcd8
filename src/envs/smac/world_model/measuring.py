"""Measuring the battle's constants from the logs: the unit of length, ranges and sizes."""

from collections.abc import Sequence

import numpy as np

from sd_cql.components.layout import Family
from sd_cql.envs.smac.world_model.damage import measure_damage
from sd_cql.envs.smac.world_model.features import RAMPS
from sd_cql.envs.smac.world_model.logs import Column, Logs, columns, joined, read, type_names
from sd_cql.envs.smac.world_model.units import (
    FIRST_ATTACK,
    FIRST_MOVE,
    SPLASH_CELLS,
    Floats,
    Integers,
    Physics,
)
from sd_cql.envs.world_model import UnfitError

_GEOMETRY_PAIRS = 2_000_000  # pairs of units that are measured, for each task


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
    measure_damage(physics, logs)


def _spread_out(rows: Integers, count: int) -> Integers:
    return rows[:: max(len(rows) // count, 1)]


def _seen_enemies(logs: Logs, rows: Integers, names: list[str]) -> Floats:
    """[row, ally, enemy, name], from the observations."""
    layout = logs.episodes.layout
    places = columns(layout.obs_columns("enemy"), layout.family.observed_names("enemy"), names)
    return read(logs.episodes.obs[rows], places)


def _scale(logs: Sequence[Logs]) -> Floats:
    """One step of a walking ally, along x and along y. A state may stretch the two differently."""

    def stretches(each: Logs) -> list[Column]:
        rows, allies = _spread_out(each.steps, 2000), each.n_allies
        seen = _seen_enemies(each, rows, ["relative_x", "relative_y"])
        offsets = each.units[rows, None, allies:, :2] - each.units[rows, :allies, None, :2]
        clear = (abs(seen) > 0.02).all(-1)
        ratios = offsets[clear] / seen[clear]
        return [ratios[:, 1] / ratios[:, 0]]

    def moves(each: Logs) -> list[Column]:
        rows, allies = each.steps, each.n_allies
        actions = each.episodes.actions[rows]
        walked = (actions >= FIRST_MOVE) & (actions < FIRST_ATTACK) & each.alive[rows + 1, :allies]
        return [(each.units[rows + 1, :allies, :2] - each.units[rows, :allies, :2])[walked]]

    (ratios,), (walks,) = joined(logs, stretches), joined(logs, moves)
    stretch = np.array([1, np.median(ratios) if len(ratios) else 1])
    lengths = np.linalg.norm(walks / stretch, axis=1)
    if not lengths.any() or stretch[1] <= 0:
        raise UnfitError("no ally walks in the logs")
    return np.asarray(np.quantile(lengths[lengths > 0], 0.6) * stretch, np.float32)


def _measure_geometry(physics: Physics, logs: Sequence[Logs]) -> None:
    def pairs(each: Logs) -> list[Column]:
        """Every ally and enemy that both live."""
        count, allies = each.units.shape[1], each.n_allies
        rows = _spread_out(each.steps, _GEOMETRY_PAIRS // count**2)
        distance = _distances(each, rows)[:, :allies, allies:]
        both = np.isfinite(distance)
        nearest = distance == distance.min(2, keepdims=True)
        kinds = np.broadcast_to(each.kinds[rows, :allies, None], both.shape)
        seen = _seen_enemies(each, rows, ["distance"])[..., 0]
        return [column[both] for column in (kinds, distance, seen, nearest)]

    def orders(each: Logs) -> list[Column]:
        """Every attack or heal that was available, with its distance."""
        rows = _spread_out(each.steps, _GEOMETRY_PAIRS // each.units.shape[1] ** 2)
        row, ally, slot = np.nonzero(each.episodes.avail_actions[rows, :, FIRST_ATTACK:])
        kinds, places = each.kinds[rows[row], ally], each.units[rows, :, :2]
        target = (slot + each.n_allies * ~physics.heals[kinds]).clip(max=places.shape[1] - 1)
        return [kinds, np.linalg.norm(places[row, target] - places[row, ally], axis=1)]

    def neighbours(each: Logs) -> list[Column]:
        """From each unit to the nearest one of each type."""
        rows = _spread_out(each.steps, _GEOMETRY_PAIRS // each.units.shape[1] ** 2)
        distances, types = _distances(each, rows), each.kinds[rows] % n_types
        least = [np.where(types[:, None] == t, distances, np.inf).min(2) for t in range(n_types)]
        return [types.ravel(), np.stack(least, -1).reshape(-1, n_types)]

    def moves(each: Logs) -> list[Column]:
        lives, rows = each.alive[each.steps + 1], each.steps
        after = each.units[rows + 1, :, :2][lives]
        speeds = np.linalg.norm(after - each.units[rows, :, :2][lives], axis=1)
        return [each.kinds[rows][lives], speeds, after]

    n_types = len(physics.sight) // 2
    kinds, distance, seen, nearest = joined(logs, pairs)
    attackers, reaches = joined(logs, orders)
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

    types, least = joined(logs, neighbours)
    for own, other in np.ndindex(n_types, n_types):
        gaps = least[types == own, other]
        gaps = gaps[gaps < 3]
        physics.spacing[own::n_types, other::n_types] = np.quantile(gaps, 0.02) if len(gaps) else 0
    physics.spacing[:] = np.minimum(physics.spacing, physics.spacing.T)

    kinds, speeds, places = joined(logs, moves)
    for kind in range(2 * n_types):
        physics.speed[kind] = np.quantile(speeds[kinds == kind], 0.995) if kind in kinds else 1
    _measure_area(physics, logs, places[kinds < n_types], places)
    _measure_own_position(physics, logs[0])


def _measure_area(physics: Physics, logs: Sequence[Logs], allies: Floats, units: Floats) -> None:
    """From the places that were visited. North and south are assumed to be alike.

    A side on which no ally was ever stopped is left open, or a policy would lean on a false wall.
    """

    def stops(each: Logs) -> list[Column]:
        can_walk = each.episodes.avail_actions[each.steps, :, FIRST_MOVE:FIRST_ATTACK]
        return [~can_walk[each.alive[each.steps, : each.n_allies]]]

    north, south, east, west = (each.any() for each in joined(logs, stops)[0].T)
    room = physics.sight.max()
    physics.area[0, 0] = allies[:, 0].min() if west else units[:, 0].min() - room
    physics.area[1, 0] = allies[:, 0].max() if east else units[:, 0].max() + room
    edge = abs(allies[:, 1]).max() if north or south else abs(units[:, 1]).max() + room
    physics.area[:, 1] = -edge, edge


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
