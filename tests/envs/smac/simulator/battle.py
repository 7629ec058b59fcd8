"""One battle, seen and commanded as through the game's own interface rather than SMAC's."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.fidelity import orders as game_orders
from sd_cql.envs.smac.scenarios import WALKABLE, ground_cells, read_table, scenario
from sd_cql.envs.smac.simulator.spawning import Spawner
from sd_cql.envs.smac.simulator.unit import TICKS_PER_STEP
from sd_cql.utils.errors import InputError


@dataclass(frozen=True)
class UnitView:
    """A unit as the game reports it. Positions are exact in single precision."""

    index: int  # in creation order, allies first; orders name units by it
    smac_id: int  # within its side
    type: str
    is_ally: bool
    x: float
    y: float
    radius: float
    health: float  # 0 once dead
    max_health: float
    shield: float
    max_shield: float
    cooldown: float  # in ticks
    energy: float


class Battle:
    """The battle that `BattleEnvironment` plays as this episode of this reset, counted from 0.

    Orders take effect at the next `advance`. A unit without a new order keeps its old one.
    """

    def __init__(self, name: str, seed: int, reset: int = 0, episode: int = 0) -> None:
        armies = scenario(name)
        spawner = Spawner(armies, seed)
        battles, rosters = spawner.spawn(reset, episode + 1)
        self._worlds = spawner.worlds()
        self.ground = ground_cells(armies.battle.ground) == WALKABLE
        self._n_allies = spawner.n_allies
        self._battles = battles[episode:]
        self._slots = np.argsort(rosters[episode])
        self._orders = np.zeros((1, spawner.n_allies), game_orders.ORDER)

    def units(self) -> list[UnitView]:
        """Every unit, dead ones too, in creation order."""
        copied = ("x", "y", "radius", "health", "max_health", "shield", "max_shield", "energy")
        return [
            UnitView(
                index=index,
                smac_id=int(self._slots[index]) - (0 if unit["is_ally"] else self._n_allies),
                type=list(read_table("units.yaml"))[unit["kind"]],
                is_ally=bool(unit["is_ally"]),
                cooldown=max(float(unit["cooldown"]), 0.0),
                **{field: float(unit[field]) for field in copied},
            )
            for index, unit in enumerate(self._battles[0])
        ]

    def stop(self, ally: int) -> None:
        """Order an ally to stand and hold fire."""
        self._order(ally, (game_orders.HALT, 0, 0.0, 0.0))

    def move(self, ally: int, x: float, y: float) -> None:
        """Order an ally to walk to a point."""
        if not math.isfinite(x + y):
            raise InputError(f"cannot walk to ({x}, {y}); give a point on the map")
        self._order(ally, (game_orders.WALK, 0, x, y))

    def attack(self, ally: int, enemy: int) -> None:
        """Order an ally to attack an enemy, from any distance. Ignored if that enemy is dead."""
        if not self._n_allies <= enemy < len(self._slots):
            raise InputError(f"unit {enemy} is no enemy; give the index of one from units()")
        self._order(ally, (game_orders.ATTACK, enemy, 0.0, 0.0))

    def heal(self, ally: int, patient: int) -> None:
        self._order(ally, (game_orders.ATTACK, patient, 0.0, 0.0))

    def advance(self, ticks: int = TICKS_PER_STEP) -> None:
        """Run the game, by default for one SMAC step."""
        game_orders.play_orders(self._worlds, self._battles, self._orders, ticks)
        self._orders["kind"] = game_orders.KEEP

    def _order(self, ally: int, order: tuple[int, int, float, float]) -> None:
        if not 0 <= ally < self._n_allies:
            raise InputError(f"unit {ally} is no ally; give the index of one from units()")
        self._orders[0, ally] = order
