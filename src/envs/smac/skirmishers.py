"""A scripted team for any army: close in, focus fire, keep away from melee units, and heal.

Each agent decides from its own observation and last action, so that a clone can play other sizes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.layout import Kind
from sd_cql.envs.base import Environment, Step, Task
from sd_cql.envs.smac.maps import FIXED_ACTIONS
from sd_cql.envs.smac.scenarios import MAP_SIZE, SIGHT_RANGE, read_table
from sd_cql.envs.smac.tasks import scenario_of

_STOP, _FIRST_MOVE, _FIRST_TARGET = 1, 2, len(FIXED_ACTIONS)
_WAYS = np.array([1j, -1j, 1, -1])
_STATISTICS = (
    "max_health",
    "max_shield",
    "weapon_range",
    "sight",
    "hits_air",
    "heals",
    "beams",
    "bursts",
)
_MELEE = 1.0  # the longest weapon range that counts as one


class Tactics(NamedTuple):
    """Lengths are in map units. A target costs its points of life, plus the `_cost` entries."""

    melee_distance_cost: float = 60
    ranged_distance_cost: float = 3
    ranged_target_cost: float = 0
    rare_target_cost: float = 0  # of a medivac, colossus or baneling
    kiting_gap: float = 4  # after a shot, a ranged unit backs away from a melee unit this near
    ranged_charge: float = 11  # a ranged unit walks at an enemy only this near
    baneling_gap: float = 0  # a melee unit keeps so far from an enemy's baneling
    escort_gap: float = 2.5
    regroup_gap: float = 3


# By family; found by a search on 5 against 5 in the simulator.
TACTICS = {
    "terran": Tactics(
        ranged_distance_cost=0,
        ranged_target_cost=-46,
        rare_target_cost=-44,
        kiting_gap=0,
        ranged_charge=11,
        escort_gap=3.3,
        regroup_gap=0.9,
    ),
    "zerg": Tactics(
        melee_distance_cost=79,
        ranged_distance_cost=11,
        ranged_target_cost=-8.5,
        rare_target_cost=-96,
        kiting_gap=3.6,
        ranged_charge=7.4,
        baneling_gap=6.2,
        regroup_gap=0,
    ),
}

Columns = dict[str, NDArray[Any]]  # by feature or statistic: [agent, unit]


def skirmish_noise(task: Task, quality: str, count: int) -> NDArray[np.float64]:
    if quality == "medium-replay":  # improves as it goes, like a replay buffer
        return np.linspace(0.5, 0.2, count)
    return np.full(count, {"expert": 0.0, "medium": 0.2}[quality])


class Skirmishers:
    """`noise` is the chance of a uniformly random action: one number, or one for each episode."""

    def __init__(self, noise: ArrayLike = 0.0, seed: int = 0) -> None:
        self._noise = np.asarray(noise, np.float64).reshape(-1, 1)
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        self._layout, self._scenario = env.task.layout, scenario_of(env.task)
        self._attacked = np.zeros((env.n_envs, self._layout.n_agents), bool)

    def act(self, step: Step) -> NDArray[np.int64]:
        living = step.avail_actions[..., _STOP] & ~step.done[:, None]
        actions = np.zeros(living.shape, np.int64)
        attacked = (self._attacked & ~step.first[:, None])[living]
        available = step.avail_actions[living]
        actions[living] = self._decide(step.obs[living], available, living.nonzero()[1], attacked)
        lapsed = living & (self._rng.random(living.shape) < self._noise)
        available = step.avail_actions[lapsed]
        actions[lapsed] = np.where(available, self._rng.random(available.shape), -1).argmax(axis=1)
        self._attacked = actions >= _FIRST_TARGET
        return actions

    def _decide(
        self,
        obs: NDArray[np.float32],
        available: NDArray[np.bool_],
        ids: NDArray[np.int64],
        attacked: NDArray[np.bool_],
    ) -> NDArray[np.int64]:
        own, enemies, allies = (self._columns(obs, kind) for kind in ("own", "enemy", "ally"))
        tactics = TACTICS.get(self._layout.family.name, Tactics())
        sight = own["sight"] if self._scenario.has_unit_ranges else SIGHT_RANGE
        to_enemy, to_ally = (
            (e["relative_x"] + 1j * e["relative_y"]) * sight for e in (enemies, allies)
        )
        agents, is_melee = np.arange(len(obs)), own["weapon_range"] <= _MELEE

        def nearest(offsets: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
            """The offset of the nearest chosen unit; 0 if there is none."""
            table = np.pad(np.where(chosen, offsets, 1e3), ((0, 0), (0, 1)), constant_values=999)
            found = table[agents, abs(table).argmin(1)]
            return np.where(chosen.any(1), found, 0)

        def walk(way: NDArray[Any]) -> NDArray[np.int64]:
            progress = (way[:, None] * _WAYS.conj()).real
            moves = available[:, _FIRST_MOVE:_FIRST_TARGET]
            return np.asarray(_FIRST_MOVE + np.where(moves, progress, -np.inf).argmax(1))

        hittable = (enemies["health"] > 0) & ((own["hits_air"] > 0) | (enemies["heals"] == 0))
        in_reach = hittable & available[:, _FIRST_TARGET : _FIRST_TARGET + hittable.shape[1]]
        costs = (
            enemies["health"] * enemies["max_health"]
            + enemies.get("shield", 0) * enemies["max_shield"]
        )
        costs += np.where(
            is_melee, tactics.melee_distance_cost, tactics.ranged_distance_cost
        ) * abs(to_enemy)
        is_rare = enemies["heals"] + enemies["beams"] + enemies["bursts"]
        costs += tactics.rare_target_cost * is_rare
        costs += tactics.ranged_target_cost * (enemies["weapon_range"] > _MELEE)
        threat = nearest(to_enemy, (enemies["health"] > 0) & (enemies["weapon_range"] <= _MELEE))
        kites = ~is_melee[:, 0] & attacked & (threat != 0) & (abs(threat) < tactics.kiting_gap)
        baneling = nearest(to_enemy, (enemies["health"] > 0) & (enemies["bursts"] > 0))
        dodges = (is_melee & (own["bursts"] == 0))[:, 0] & (baneling != 0)
        dodges &= abs(baneling) < tactics.baneling_gap
        prey = nearest(to_enemy, hittable)
        charge = np.where(is_melee[:, 0], np.inf, tactics.ranged_charge)
        seen = allies["health"] > 0
        team = (to_ally * seen).sum(1) / seen.sum(1).clip(1)
        if (battle := self._scenario.battle) and battle.allies:  # where the enemy starts
            way = complex(*battle.enemies[0][2:]) - complex(*battle.allies[0][2:])
            centre = np.full(len(obs), way)
        else:
            centre = MAP_SIZE * (0.5 + 0.5j - own["x"] - 1j * own["y"])[:, 0]

        # A healer's action j is for the agent with id j, which its own view leaves out.
        heals, slots = own["heals"][:, 0] > 0, np.arange(seen.shape[1])
        heal_actions = (_FIRST_TARGET + slots + (slots >= ids[:, None])).clip(
            max=available.shape[1] - 1
        )
        hurt = seen & (allies["health"] < 1) & (allies["heals"] == 0)
        treatable = hurt & np.take_along_axis(available, heal_actions, axis=1)
        urgency = np.pad(
            np.where(treatable, allies["health"], 2), ((0, 0), (0, 1)), constant_values=3
        )
        heal = np.pad(heal_actions, ((0, 0), (0, 1)))[agents, urgency.argmin(1)]
        escorted = np.where(hurt.any(1), nearest(to_ally, hurt), team)

        rules = [  # the first that applies wins
            (heals & treatable.any(1), heal),
            (heals & (abs(escorted) > tactics.escort_gap), walk(escorted)),
            (heals & seen.any(1), np.full(len(obs), _STOP)),
            (~heals & kites, walk(-threat)),
            (dodges, walk(-baneling)),
            (~heals & in_reach.any(1), _FIRST_TARGET + np.where(in_reach, costs, np.inf).argmin(1)),
            (~heals & hittable.any(1) & (abs(prey) < charge), walk(prey)),
            (abs(team) > tactics.regroup_gap, walk(team)),
            (~hittable.any(1) & (abs(centre) > tactics.regroup_gap), walk(centre)),
        ]
        actions = np.select([when for when, _ in rules], [action for _, action in rules], _STOP)
        return np.where(available[agents, actions], actions, _STOP)

    def _columns(self, obs: NDArray[np.float32], kind: Kind) -> Columns:
        """The observed features of one kind of unit, and the statistics of their types."""
        names, battle = self._layout.family.observed_names(kind), self._scenario.battle
        assert battle
        table = obs[:, self._layout.obs_columns(kind)]
        columns = {name: table[:, place :: len(names)] for place, name in enumerate(names)}
        types = {name[3:]: columns[name] for name in names if name.startswith("is_")}
        if not types:
            only = (battle.enemies if kind == "enemy" else battle.allies)[0].unit
            types = {only: np.ones_like(columns["health"])}
        for key in _STATISTICS:
            shares = [
                read_table("units.yaml")[unit].get(key, 0) * each for unit, each in types.items()
            ]
            columns[key] = np.sum(shares, axis=0)
        return columns
