"""From a map's name to its row and its battle. Imports neither numba nor torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from sd_cql.envs.smac.maps import MAX_TEAM_SIZE, UNIT_TYPES, MapRow
from sd_cql.utils.errors import InputError, suggest

SIMULATOR_VERSION = 2  # raised by any change to how a battle plays out; a test holds it to that
FULL_RETURN = 20.0  # SMAC scales every map's rewards to this
SIGHT_RANGE = 9.0  # SMAC uses these two for every unit type, centre to centre
ATTACK_RANGE = 6.0
MAP_SCALE = 28.0  # SMAC divides positions by this
MAP_SIZE = 32
PIT, CLIFF, WALKABLE = range(3)  # the kinds of cell
DRAWN_SHARES = (0.45, 0.45, 0.1)  # of SMACv2's three unit types

_NUMBER = "(0|[1-9][0-9]{0,17})"
_SPELT = {"3m": {"m": "marine"}, "2s3z": {"s": "stalker", "z": "zealot"}}  # by an example
_RACES = {"terran": "T", "protoss": "P", "zerg": "Z"}
_V2_LIMIT = 200


class Group(NamedTuple):
    unit: str
    size: int
    x: float
    y: float


@dataclass(frozen=True)
class Battle:
    """How the simulator starts a map. SMACv2 has no groups: each episode draws its own."""

    allies: tuple[Group, ...] = ()
    enemies: tuple[Group, ...] = ()
    ground: str = "strip"
    attack: tuple[float, float] | None = None
    attack_spread: float = 0
    shares_targets: bool = False
    unit_ranges: bool = False  # each type has its own sight and attack range


@dataclass(frozen=True)
class Scenario:
    name: str
    row: MapRow
    battle: Battle | None  # None if only the real game has the map

    @property
    def file_name(self) -> str:
        return f"{'32x32_flat' if self.row.is_v2 else self.name}.SC2Map"

    @property
    def has_unit_ranges(self) -> bool:
        return self.battle.unit_ranges if self.battle else self.row.is_v2

    @property
    def is_published(self) -> bool:
        return self.row.is_v2 or self.name in published_maps()


@cache
def published_maps() -> dict[str, MapRow]:
    return {name: MapRow.read(row) for name, row in read_table("maps.yaml")["rows"].items()}


@cache
def read_table(file_name: str) -> dict[str, Any]:
    return dict(yaml.safe_load(files("sd_cql.envs.smac").joinpath(file_name).read_bytes()))


@cache
def ground_cells(ground: str) -> NDArray[np.int8]:
    """[y, x]"""
    cells, entry = np.full((MAP_SIZE, MAP_SIZE), PIT, np.int8), read_table("grounds.yaml")[ground]
    for key, kind in (("cells", WALKABLE), ("cliffs", CLIFF)):
        for south, north, west, east in entry.get(key, ()):
            cells[south : north + 1, west : east + 1] = kind
    return cells


def scenario(name: str, own_maps: Mapping[str, MapRow] | None = None) -> Scenario:
    """The map of this name, in any case: a user's, a published one, or one that its name spells."""
    typed = name.strip().lower()
    known = {each.lower(): each for each in (*published_maps(), *(own_maps or ()))}
    name = known.get(typed, typed)
    if own_maps and name in own_maps:
        return Scenario(name, own_maps[name], None)
    if entry := read_table("battles.yaml").get(name):
        groups = {side: tuple(Group(*g) for g in entry[side]) for side in ("allies", "enemies")}
        attack = tuple(entry["attack"]) if "attack" in entry else None
        return Scenario(name, published_maps()[name], Battle(**entry | groups | {"attack": attack}))
    if found := _spelt(name) or _drawn(name):
        return found
    examples = [*known.values(), *(f"{race}_{n}_vs_{n}" for race in _RACES for n in (5, 10, 20))]
    raise InputError(
        f"unknown map '{name}': a name reads like 3m, 5m_vs_6m, 2s3z, MMM2 or terran_5_vs_5; "
        + suggest(name, examples, "correct it, or add a row under 'maps' in the task set", count=3)
    )


def _spelt(name: str) -> Scenario | None:
    """`Nm`, `Nm_vs_Km`, `NsKz` or `NsKz_vs_MsLz`."""
    for example, units in _SPELT.items():
        side = "".join(_NUMBER + letter for letter in units)
        if not (match := re.fullmatch(f"{side}(?:_vs_{side})?", name)):
            continue
        counts = [int(count) for count in match.groups() if count is not None]
        ours, theirs = counts[: len(units)], counts[-len(units) :]
        sizes = _sizes(name, sum(ours), sum(theirs))
        allies, enemies = (
            tuple(Group(u, n, x, 16) for u, n in zip(units.values(), army, strict=True) if n)
            for army, x in ((ours, 9), (theirs, 23))
        )
        row = published_maps()[example].model_copy(update=sizes)
        row = row.model_copy(update={"limit": _step_limit(name, row)})
        return Scenario(name, row, Battle(allies, enemies, attack=(9, 16)))
    return None


def _drawn(name: str) -> Scenario | None:
    """SMACv2's `RACE_N_vs_K`."""
    if not (match := re.fullmatch(f"({'|'.join(_RACES)})_{_NUMBER}_vs_{_NUMBER}", name)):
        return None
    race, kind = _RACES[match[1]], f"{match[1]}_gen"
    sizes = _sizes(name, int(match[2]), int(match[3])).values()
    row = MapRow.read([*sizes, _V2_LIMIT, race, race, len(UNIT_TYPES[kind]), kind])
    return Scenario(name, row, Battle(ground="open", unit_ranges=True))


def _sizes(name: str, allies: int, enemies: int) -> dict[str, int]:
    for size in (allies, enemies):
        if not 1 <= size <= MAX_TEAM_SIZE:
            raise InputError(
                f"map '{name}' has a team of {size} units; choose 1 to {MAX_TEAM_SIZE} a side"
            )
    return {"n_agents": allies, "n_enemies": enemies}


def _step_limit(name: str, row: MapRow) -> int:
    """The published one; or else the longest among its family's maps that are no larger.

    If they are all larger, it is the family's shortest.
    """
    first, _, second = name.partition("_vs_")
    if published := published_maps().get(first if first == second else name):
        return published.limit
    kin = [
        e for e in published_maps().values() if (e.map_type, e.b_race) == (row.map_type, row.b_race)
    ]
    smaller = [e.limit for e in kin if e.n_agents + e.n_enemies <= row.n_agents + row.n_enemies]
    return max(smaller, default=min(each.limit for each in kin))
