"""The initial position of a battle: armies, opening orders, SMAC's unit ids and random streams."""

import itertools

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
from sd_cql.envs.smac.simulator.armies import draw_positions, draw_teams
from sd_cql.envs.smac.simulator.compiled import IS_INTERPRETED
from sd_cql.envs.smac.simulator.enemy import MEMORY
from sd_cql.envs.smac.simulator.formation import settle
from sd_cql.envs.smac.simulator.unit import NOBODY, RESOLUTION, UNIT, Units
from sd_cql.envs.smac.simulator.world import Worlds, make_worlds

LEAST_REACH = 2.0  # in SMACv2
FORMATIONS = 64  # of a map's two armies, drawn once; chance moves only a unit or two
_USUAL = {"range_slack": 1.0, "inner_radius": 0.375}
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
        else:
            self._templates = np.tile(self._armies(), (FORMATIONS, 1))
        self._own_worlds = self.worlds()
        if not self._row.is_v2:
            self._templates = self._formations(_playable(self._templates))

    def worlds(self, count: int = 1) -> Worlds:
        row = self._row
        return make_worlds(
            self._battle.ground,
            count,
            n_allies=self.n_allies,
            has_banelings=bool(self._templates["bursts"].any()),
            hunt=row.is_v2 or self._battle.shares_targets,
            has_shots=bool((self._templates["missile_speed"] + self._templates["beams"]).any()),
            is_v2=row.is_v2,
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
        draws = generator.integers(2**62, size=(n_battles, 2 + 2 * n_units))
        layout, phase, streams, coins = np.split(draws, [1, 2, 2 + n_units], axis=1)
        units = (self._drawn if self._row.is_v2 else self._fixed)(layout[:, 0], streams)
        units["clock"] = phase % MEMORY + np.arange(n_units, 0, -1)  # they look in turn

        # The game lists units by putting each, from newest to oldest, at the front or the back.
        listed = np.argsort((coins % 2 * 2 - 1) * np.arange(n_units, 0, -1), axis=1)
        units["turn"] = listed
        enemy_ids = listed[listed >= self.n_allies].reshape(n_battles, -1)
        # Allies go by the alphabetical order of their types, then x, then y.
        allies = units[:, : self.n_allies]
        ranks = np.argsort(np.argsort(self._row.ally_types or [""]))
        ally_ids = np.lexsort((allies["y"], allies["x"], ranks[allies["type"]]))
        return units, np.hstack([ally_ids, enemy_ids])

    def _fixed(self, draws: NDArray[np.int64], streams: NDArray[np.int64]) -> Units:
        units = self._templates.take(draws % FORMATIONS, axis=0)
        units["random_state"] = streams
        if spread := self._battle.attack_spread:
            units["goal_x"] += _rounded(spread * draws[:, None] / 2**62)
        return units

    def _drawn(self, seeds: NDArray[np.int64], streams: NDArray[np.int64]) -> Units:
        sizes = self.n_allies, self._row.n_enemies
        generators = list(map(np.random.default_rng, seeds))
        cannot_be_alone = self._templates["heals"][2] or self._templates["bursts"][2]
        teams = np.array([draw_teams(each, *sizes, cannot_be_alone) for each in generators])
        teams[:, self.n_allies :] += len(self._row.ally_types)
        units = _playable(self._templates.take(teams))
        points = np.array([draw_positions(each, *sizes) for each in generators])
        units["x"], units["y"], units["random_state"] = points.real, points.imag, streams
        settle(self._own_worlds, units)
        return units

    def _unit(self, name: str, is_ally: bool, x: float = 0, y: float = 0) -> Units:
        statistics, unit = _USUAL | read_table("units.yaml")[name], np.zeros((), UNIT)
        changes = statistics.pop("enemy", {})
        for statistic, value in (statistics | ({} if is_ally else changes)).items():
            unit[statistic] = value
        types = self._row.ally_types if is_ally else self._row.enemy_types
        unit["kind"] = list(read_table("units.yaml")).index(name)
        unit["type"] = types.index(name) if types else 0
        unit["health"], unit["shield"] = unit["max_health"], unit["max_shield"]
        unit["is_ally"], unit["x"], unit["y"] = is_ally, x, y
        unit["target"] = unit["missile_target"] = unit["last_target"] = unit["spotter"] = NOBODY
        unit["facing_x"], unit["facing_y"] = 0, -1
        unit["reach"] = max(unit["weapon_range"], LEAST_REACH)
        if not self._battle.unit_ranges:
            unit["sight"], unit["reach"] = SIGHT_RANGE, ATTACK_RANGE
        return unit

    def _armies(self) -> Units:
        """Every unit, still on its group's spawn point."""
        sides = (True, self._battle.allies), (False, self._battle.enemies)
        groups = [
            np.full(group.size, self._unit(group.unit, is_ally, group.x, group.y))
            for is_ally, side in sides
            for group in side
        ]
        return np.concatenate(groups, dtype=UNIT)

    def _formations(self, battles: Units) -> Units:
        """Spread the armies of [formation, unit], and give the enemies their opening order."""
        battles["random_state"] = np.arange(battles.size).reshape(battles.shape)
        settle(self._own_worlds, battles)
        enemies = battles[:, self.n_allies :]
        if self._battle.shares_targets:
            enemies["target"] = np.arange(self._row.n_enemies) % self.n_allies
            enemies["is_commanded"] = True
        if self._battle.attack:
            points, attack = enemies["x"] + 1j * enemies["y"], complex(*self._battle.attack)
            goals = points - points.mean(axis=1, keepdims=True) + attack
            cells = ground_cells(self._battle.ground)[
                goals.imag.astype(int), goals.real.astype(int)
            ]
            goals[cells != WALKABLE] = attack
            enemies["goal_x"], enemies["goal_y"] = _rounded(goals.real), _rounded(goals.imag)
            # Those on foot have marched for a tick when SMAC first looks.
            steps = enemies["speed"] * (enemies["acceleration"] == 0) * np.sign(goals - points)
            enemies["x"] += _rounded(steps.real)
            enemies["y"] += _rounded(steps.imag)
            enemies["has_goal"] = enemies["keeps_goal"] = True
        return battles


def _rounded(lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.rint(lengths * RESOLUTION) / RESOLUTION


def _playable(units: Units) -> Units:
    """Compiled code reads fields as attributes, and widens them to 64 bits."""
    return units.astype(_WIDENED).view(np.recarray) if IS_INTERPRETED else units
