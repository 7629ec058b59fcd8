"""The initial position of a battle: formations, SMAC's unit ids and the random streams."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import Army, Scenario, unit_types
from sd_cql.envs.smac.simulator.compiled import IS_INTERPRETED
from sd_cql.envs.smac.simulator.enemy import LOOK_INTERVAL
from sd_cql.envs.smac.simulator.unit import CLEARANCE, NOBODY, OVERLAP, RESOLUTION, UNIT, Units

ALLY_SPAWN = (9.0, 16.0)  # also where the enemies march to
ENEMY_SPAWN = (23.0, 16.0)


class Spawner:
    """Draws the initial positions of one scenario."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._seed = int(seed)
        self.n_allies = sum(scenario.allies.values())
        allies = [_side(scenario.allies, True, newest_first) for newest_first in (False, True)]
        enemies = [_side(scenario.enemies, False, newest_first) for newest_first in (False, True)]
        pairs = list(itertools.product(allies, enemies))
        self._initial_states = np.array([np.concatenate(pair, dtype=UNIT) for pair in pairs], UNIT)
        self._ally_rosters = np.array([np.lexsort((a["y"], a["x"], a["type"])) for a, _ in pairs])

    def spawn(self, reset: int, n_battles: int) -> tuple[Units, NDArray[np.int64]]:
        """The battles of one reset. Each depends only on the seed, `reset` and its own index.

        Returns:
            The units, [battle, unit], and the rosters, [battle, unit]: the index of each ally
            in the order of SMAC's ids, then that of each enemy.
        """
        n_units = self._initial_states.shape[1]
        generator = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(reset,)))
        draws = generator.integers(2**62, size=(n_battles, 3, n_units))
        initial = draws[:, 0, 0] % len(self._initial_states)
        units = self._initial_states.take(initial, axis=0)
        units["random_state"] = draws[:, 1]
        units["look_left"] = 1 + draws[:, 2] % LOOK_INTERVAL

        # The game lists enemies by putting each, from newest to oldest, at the front or the back.
        ends = draws[:, 0, self.n_allies :] % 2 * 2 - 1
        enemies = np.argsort(ends * np.arange(n_units - self.n_allies, 0, -1), axis=1)
        if IS_INTERPRETED:  # compiled code reads fields as attributes, and widens them to 64 bits
            wide = [
                (name, "f8" if UNIT[name].kind == "f" else UNIT[name]) for name in UNIT.names or ()
            ]
            units = units.astype(wide).view(np.recarray)
        return units, np.hstack([self._ally_rosters[initial], self.n_allies + enemies])


def formation(radii: Sequence[float], newest_first: bool) -> NDArray[np.float64]:
    """Offsets from the spawn point, [unit, 2], of units that are placed one by one.

    A unit takes the first candidate point that is free after one push from each placed unit
    that it touches. The game takes those oldest first or newest first, at random.
    """
    placed: list[tuple[complex, float]] = []
    for radius in radii:
        for candidate in _candidates():
            point = candidate * radius
            if any(abs(point - centre) < size for centre, size in placed):
                continue
            for centre, size in reversed(placed) if newest_first else placed:
                contact, distance = radius + size - OVERLAP, abs(point - centre)
                if 0 < distance < contact:
                    point = centre + (point - centre) * (contact + CLEARANCE) / distance
            if all(abs(point - centre) >= radius + size - OVERLAP for centre, size in placed):
                placed.append((point, radius))
                break
    return np.array([(centre.real, centre.imag) for centre, _ in placed])


def _candidates() -> Iterator[complex]:
    """Grid points in square rings: south, east, north, west, the corners, then the rest."""
    yield 0j
    for ring in itertools.count(1):
        shifts = [0, ring, *(sign * shift for shift in range(1, ring) for sign in (1, -1))]
        for shift in shifts:
            for quarter_turns in (1, 1j, -1, -1j):
                yield complex(shift, -ring) * quarter_turns


def _side(army: Army, is_ally: bool, newest_first: bool) -> Units:
    units = np.zeros(sum(army.values()), UNIT)
    units["type"] = np.repeat(np.arange(len(army)), list(army.values()))
    for index, name in enumerate(army):
        for statistic, value in unit_types()[name].items():
            units[statistic][units["type"] == index] = value
    units["health"], units["shield"] = units["max_health"], units["max_shield"]
    units["is_ally"] = is_ally
    units["target"] = units["missile_target"] = NOBODY
    units["facing_x"] = 1 if is_ally else -1

    offsets = formation(units["radius"].tolist(), newest_first)
    positions = offsets + (ALLY_SPAWN if is_ally else ENEMY_SPAWN)
    if not is_ally:
        positions[:, 0] -= units["speed"]  # they have marched for a tick when SMAC first looks
        units["has_goal"] = True
        units["goal_x"], units["goal_y"] = (offsets - offsets.mean(axis=0) + ALLY_SPAWN).T
    units["x"], units["y"] = np.round(positions.T * RESOLUTION) / RESOLUTION
    return units
