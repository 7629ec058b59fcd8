"""The initial position of a battle: formations, SMAC's unit ids and the random streams."""

import cmath
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import (
    ATTACK_RANGE,
    SIGHT_RANGE,
    WALKABLE,
    Scenario,
    ground_cells,
    read_table,
)
from sd_cql.envs.smac.simulator.armies import draw_positions, draw_teams, settle
from sd_cql.envs.smac.simulator.compiled import IS_INTERPRETED
from sd_cql.envs.smac.simulator.enemy import LOOK_INTERVAL
from sd_cql.envs.smac.simulator.unit import (
    CLEARANCE,
    NOBODY,
    OVERLAP,
    RESOLUTION,
    UNIT,
    Units,
)
from sd_cql.envs.smac.simulator.world import Worlds, make_worlds

_SMALLEST_SWARM = 14  # smaller groups are packed alike by both rules
LEAST_REACH = 2.0  # in SMACv2
_WIDENED = [(name, "f8" if UNIT[name].kind == "f" else UNIT[name]) for name in UNIT.names or ()]


class Spawner:
    """Samples the initial positions of one scenario."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        assert scenario.battle
        self._row, self._battle, self._seed = scenario.row, scenario.battle, int(seed)
        self.n_allies = scenario.row.n_agents
        if self._row.is_v2:  # each type of ally, then of enemy
            kinds = itertools.product((True, False), self._row.ally_types)
            self._templates = np.array([self._unit(name, side) for side, name in kinds], UNIT)
        else:  # each way to pack the two armies
            sides = ([self._side(side, way) for way in (False, True)] for side in (True, False))
            pairs = itertools.product(*sides)
            self._templates = np.array([np.concatenate(pair, dtype=UNIT) for pair in pairs], UNIT)

    def worlds(self, count: int = 1) -> Worlds:
        row = self._row
        return make_worlds(
            self._battle.ground,
            count,
            largest_radius=self._templates["radius"].max(),
            has_banelings=bool(self._templates["bursts"].any()),
            hunt=self._battle.hunt,
            gains_pay=not row.is_v2,
            own_position=row.is_v2,
            ally_shields=row.a_race == "P",
            enemy_shields=row.b_race == "P",
            n_types=row.unit_type_bits,
        )

    def spawn(self, reset: int, n_battles: int) -> tuple[Units, NDArray[np.int64]]:
        """The battles of one reset. Each depends only on the seed, `reset` and its own index.

        Returns:
            The units, [battle, unit], and the rosters, [battle, unit]: the index of each ally
            in the order of SMAC's ids, then that of each enemy.
        """
        n_units = self.n_allies + self._row.n_enemies
        generator = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(reset,)))
        draws = generator.integers(2**62, size=(n_battles, 3, n_units))
        units = self._drawn(draws[:, 0, 0]) if self._row.is_v2 else self._fixed(draws[:, 0, 0])
        units["random_state"] = draws[:, 1]
        units["look_left"] = 1 + draws[:, 2] % LOOK_INTERVAL

        # Allies go by the alphabetical order of their types, then x, then y.
        allies, ranks = (
            units[:, : self.n_allies],
            np.argsort(np.argsort(self._row.ally_types or [""])),
        )
        ally_ids = np.lexsort((allies["y"], allies["x"], ranks[allies["type"]]))
        # The game lists enemies by putting each, from newest to oldest, at the front or the back.
        ends = draws[:, 0, self.n_allies :] % 2 * 2 - 1
        enemy_ids = np.argsort(ends * np.arange(n_units - self.n_allies, 0, -1), axis=1)
        return units, np.hstack([ally_ids, self.n_allies + enemy_ids])

    def _fixed(self, draws: NDArray[np.int64]) -> Units:
        units = self._templates.take(draws % len(self._templates), axis=0)
        if spread := self._battle.attack_spread:
            units["goal_x"] += spread * draws[:, None] / 2**62
        return _playable(units)

    def _drawn(self, seeds: NDArray[np.int64]) -> Units:
        sizes = self.n_allies, self._row.n_enemies
        generators = list(map(np.random.default_rng, seeds))
        cannot_be_alone = self._templates["heals"][2] or self._templates["bursts"][2]
        teams = np.array([draw_teams(each, *sizes, cannot_be_alone) for each in generators])
        teams[:, self.n_allies :] += len(self._row.ally_types)
        units = _playable(self._templates.take(teams))
        points = np.array([draw_positions(each, *sizes) for each in generators])
        units["x"], units["y"] = points.real, points.imag
        settle(self.worlds(), units)
        return units

    def _unit(self, name: str, is_ally: bool) -> Units:
        """A record with no position yet."""
        statistics, unit = dict(read_table("units.yaml")[name]), np.zeros((), UNIT)
        changes = statistics.pop("enemy", {})
        for statistic, value in (statistics | ({} if is_ally else changes)).items():
            unit[statistic] = value
        types = self._row.ally_types if is_ally else self._row.enemy_types
        unit["type"] = types.index(name) if types else 0
        unit["health"], unit["shield"] = unit["max_health"], unit["max_shield"]
        unit["top_speed"] = unit["speed"]
        unit["speed"] *= not unit["acceleration"]
        unit["is_ally"] = is_ally
        unit["target"] = unit["missile_target"] = NOBODY
        facing = (1 if is_ally else -1, 0) if self._battle.is_spelt else (0, -1)
        unit["facing_x"], unit["facing_y"] = facing
        unit["reach"] = max(unit["weapon_range"], LEAST_REACH)
        if not self._row.is_v2:
            unit["sight"], unit["reach"] = SIGHT_RANGE, ATTACK_RANGE
        return unit

    def _side(self, is_ally: bool, newest_first: bool) -> Units:
        battle = self._battle
        groups = battle.allies if is_ally else battle.enemies
        members = [group for group in groups for _ in range(group.size)]
        units = np.array([self._unit(each.unit, is_ally) for each in members], UNIT)
        origins, offsets = (
            np.array([(each.x, each.y) for each in members]),
            np.zeros((len(units), 2)),
        )
        for origin, layer in {(tuple(o), u["layer"]) for o, u in zip(origins, units, strict=True)}:
            packed = (origins == origin).all(axis=1) & (units["layer"] == layer)
            fits = _fits_on(battle.ground, complex(*origin))
            is_swarm = packed.sum() >= _SMALLEST_SWARM and not battle.is_spelt
            offsets[packed] = formation(
                units["radius"][packed].tolist(), newest_first, fits, is_swarm
            )
        positions = offsets + origins
        if battle.attack and not is_ally:
            way = battle.attack - origins  # they have marched for a tick when SMAC first looks
            positions += units["speed"][:, None] * (way / np.hypot(*way.T)[:, None])
            units["has_goal"] = True
            goals = offsets - offsets.mean(axis=0) + battle.attack
            fits = _fits_on(battle.ground, 0j)
            goals[[not fits(complex(*each)) for each in goals]] = battle.attack
            units["goal_x"], units["goal_y"] = goals.T
        units["x"], units["y"] = np.round(positions.T * RESOLUTION) / RESOLUTION
        return units


def _playable(units: Units) -> Units:
    """Compiled code reads fields as attributes, and widens them to 64 bits."""
    return units.astype(_WIDENED).view(np.recarray) if IS_INTERPRETED else units


def _fits_on(ground: str, origin: complex) -> Callable[[complex], bool]:
    """Whether a unit can stand at an offset from `origin`. On the strip, every army does."""
    cells = np.pad(ground_cells(ground), (0, 16))

    def fits(offset: complex) -> bool:
        corners = (origin + offset + 0.3 * each for each in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j))
        return all(cells[int(each.imag), int(each.real)] == WALKABLE for each in corners)

    return fits if ground != "strip" else lambda offset: True


def formation(
    radii: Sequence[float],
    newest_first: bool,
    fits: Callable[[complex], bool] = lambda _: True,
    is_swarm: bool = False,
) -> NDArray[np.float64]:
    """Offsets from the spawn point, [unit, 2], of units that are placed one by one.

    A unit takes the first candidate point that is free after one push from each placed unit
    that it touches. The game takes those oldest first or newest first, at random.
    """
    placed: list[tuple[complex, float]] = []
    for radius in radii:
        for candidate in _swarm_candidates() if is_swarm else _candidates():
            point = candidate * radius
            if any(abs(point - centre) < size for centre, size in placed):
                continue
            for centre, size in reversed(placed) if newest_first else placed:
                contact, distance = radius + size - OVERLAP, abs(point - centre)
                if 0 < distance < contact:
                    point = centre + (point - centre) * (contact + CLEARANCE) / distance
            is_free = all(abs(point - centre) >= radius + size - OVERLAP for centre, size in placed)
            if is_free and fits(point):
                placed.append((point, radius))
                break
    return np.array([(centre.real, centre.imag) for centre, _ in placed])


@cache
def _swarm_candidates() -> list[complex]:
    """As replays of 64 zerglings show: the axes and every other grid point, nearest first."""

    def order(point: complex) -> tuple[float, bool, float]:
        angle = (math.degrees(cmath.phase(point * 1j)) + 1e-6) % 360  # from south towards east
        return round(abs(point), 9), angle % 90 > 46, angle

    grid = itertools.islice(_candidates(), 61**2)
    kept = (e for e in grid if not (e.real * e.imag and (e.real % 2 or e.imag % 2)))
    return sorted(kept, key=order)


def _candidates() -> Iterator[complex]:
    """Grid points in square rings: south, east, north, west, the corners, then the rest."""
    yield 0j
    for ring in itertools.count(1):
        shifts = [0, ring, *(sign * shift for shift in range(1, ring) for sign in (1, -1))]
        for shift in shifts:
            for quarter_turns in (1, 1j, -1, -1j):
                yield complex(shift, -ring) * quarter_turns
