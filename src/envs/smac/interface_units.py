"""The part of SMAC's `StarCraft2Env` that tells about single units and the ground."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from sd_cql.envs.smac.maps import UNIT_TYPES
from sd_cql.envs.smac.scenarios import (
    MAP_SCALE,
    MAP_SIZE,
    WALKABLE,
    Scenario,
    ground_cells,
    read_table,
)
from sd_cql.envs.smac.simulator.healing import MOST_ENERGY
from sd_cql.envs.smac.simulator.orders import DIRECTIONS, MOVE_DISTANCE
from sd_cql.envs.smac.simulator.unit import IN_THE_AIR, Units
from sd_cql.utils.errors import InputError

# The game's numbers for its own units. A map's allies are copies, numbered on alphabetically.
_ENEMY_TYPE_IDS = {
    **{"baneling": 9, "colossus": 4, "hydralisk": 107, "marauder": 51, "marine": 48},
    **{"medivac": 54, "spine_crawler": 98, "stalker": 74, "zealot": 73, "zergling": 105},
}
_FIRST_ALLY_TYPE_ID = 1970
_V2_ALLIES = {name for kind, names in UNIT_TYPES.items() if "_gen" in kind for name in names}
_AROUND = (0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)  # in moves
_FIELDS = {
    **{"health": "health", "health_max": "max_health", "shield": "shield", "radius": "radius"},
    **{"shield_max": "max_shield", "energy": "energy", "weapon_cooldown": "cooldown"},
}


class UnitQueries:
    """Units have the field names of the game's own. `_show` replaces them after each step."""

    medivac_id: int

    def __init__(self, scenario: Scenario) -> None:
        assert scenario.battle
        self._scenario, self._battle = scenario, scenario.battle
        self._records: Units | None = None
        self._previous: Units | None = None
        allies = _V2_ALLIES if scenario.row.is_v2 else {each.unit for each in self._battle.allies}
        self._ally_type_ids = {e: n for n, e in enumerate(sorted(allies), _FIRST_ALLY_TYPE_ID)}
        for name in _V2_ALLIES:
            setattr(self, f"{name}_id", self._ally_type_ids.get(name, 0))
        self.map_x = self.map_y = MAP_SIZE
        self.max_distance_x = self.max_distance_y = MAP_SCALE
        self.pathing_grid = (ground_cells(self._battle.ground) == WALKABLE).T  # [x, y]

    @property
    def agents(self) -> dict[int, SimpleNamespace]:
        return self._side(self._units, True)

    @property
    def enemies(self) -> dict[int, SimpleNamespace]:
        return self._side(self._units, False)

    @property
    def previous_ally_units(self) -> dict[int, SimpleNamespace] | None:
        return None if self._previous is None else self._side(self._previous, True)

    @property
    def previous_enemy_units(self) -> dict[int, SimpleNamespace] | None:
        return None if self._previous is None else self._side(self._previous, False)

    @property
    def death_tracker_ally(self) -> Any:
        return (self._units["health"][self._units["is_ally"]] <= 0).astype(float)

    @property
    def death_tracker_enemy(self) -> Any:
        return (self._units["health"][~self._units["is_ally"]] <= 0).astype(float)

    def get_unit_by_id(self, a_id: int) -> SimpleNamespace:
        return self._unit(range(self._scenario.row.n_agents)[a_id], self._units)

    def get_unit_types(self) -> list[int]:
        return [unit.unit_type for side in (self.agents, self.enemies) for unit in side.values()]

    def get_unit_type_id(self, unit: Any, ally: bool) -> int:
        """Its place among the type bits."""
        return int(self._units["type"][unit.tag - 1])

    def only_medivac_left(self, ally: bool) -> bool:
        units = self._units[(self._units["is_ally"] == ally) & (self._units["health"] > 0)]
        return "medivac" in self._scenario.row.ally_types and bool(units["heals"].all())

    def unit_shoot_range(self, agent_id: int) -> float:
        return float(self._units["reach"][agent_id])

    def unit_sight_range(self, agent_id: int) -> float:
        return float(self._units["sight"][agent_id])

    def unit_max_cooldown(self, unit: Any) -> float:
        return float(self._units["cooldown_scale"][unit.tag - 1])

    def unit_max_shield(self, unit: Any) -> float | None:
        return float(unit.shield_max) or None

    @staticmethod
    def distance(x1: float, y1: float, x2: float, y2: float) -> float:
        return math.hypot(x2 - x1, y2 - y1)

    def check_bounds(self, x: float, y: float) -> bool:
        return 0 <= x < self.map_x and 0 <= y < self.map_y

    def can_move(self, unit: Any, direction: int) -> bool:
        """`direction` is 0 to 3: north, south, east or west."""
        east, north = (MOVE_DISTANCE / 2 * each for each in DIRECTIONS[direction])
        x, y = int(unit.pos.x + east), int(unit.pos.y + north)
        return self.check_bounds(x, y) and bool(self.pathing_grid[x, y])

    def get_surrounding_points(self, unit: Any, include_self: bool = False) -> list[Any]:
        x, y, move = int(unit.pos.x), int(unit.pos.y), int(MOVE_DISTANCE)
        return [(x + move * i, y + move * j) for i, j in (*_AROUND, *[(0, 0)] * include_self)]

    def get_surrounding_pathing(self, unit: Any) -> list[bool]:
        points = self.get_surrounding_points(unit)
        return [not self.check_bounds(*each) or bool(self.pathing_grid[each]) for each in points]

    def _show(self, records: Units, is_first: bool) -> None:
        self._previous, self._records = None if is_first else self._records, records

    @property
    def _units(self) -> Units:
        """The allies in the order of SMAC's ids, then the enemies."""
        if self._records is None:
            raise InputError("no episode is running; call reset() first")
        return self._records

    def _side(self, units: Units, is_ally: bool) -> dict[int, SimpleNamespace]:
        slots = np.flatnonzero(units["is_ally"] == is_ally).tolist()
        return {number: self._unit(slot, units) for number, slot in enumerate(slots)}

    def _unit(self, slot: int, units: Units) -> SimpleNamespace:
        record = units[slot]
        name, is_ally = list(read_table("units.yaml"))[record["kind"]], bool(record["is_ally"])
        return SimpleNamespace(
            tag=slot + 1,
            unit_type=(self._ally_type_ids if is_ally else _ENEMY_TYPE_IDS)[name],
            owner=1 if is_ally else 2,
            alliance=1 if is_ally else 4,
            pos=SimpleNamespace(x=float(record["x"]), y=float(record["y"])),
            facing=math.atan2(record["facing_y"], record["facing_x"]) % math.tau,
            is_flying=bool(record["layer"] == IN_THE_AIR),
            energy_max=MOST_ENERGY * bool(record["heals"]),
            **{theirs: max(float(record[ours]), 0) for theirs, ours in _FIELDS.items()},
        )
