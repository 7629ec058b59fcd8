"""From a map's name to its armies, step limit and layout. Imports neither numba nor torch."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from sd_cql.components.layout import Block, Family, Layout
from sd_cql.utils.errors import InputError, suggest

SIMULATOR_VERSION = 1  # raised by any release that changes how a battle plays out
SIMULATOR_FILES = ("envs/smac/simulator/*.py", "envs/smac/scenarios.py", "envs/smac/*.yaml")
MAX_TEAM_SIZE = 64
FULL_RETURN = 20.0  # SMAC scales every map's rewards to this
SIGHT_RANGE = 9.0  # SMAC uses these two for every unit type, centre to centre
ATTACK_RANGE = 6.0
MAP_SCALE = 28.0  # SMAC divides positions by this
FIXED_ACTIONS = ("no_op", "stop", "north", "south", "east", "west")

Army = dict[str, int]  # units of each type of the family, in creation order


@dataclass(frozen=True)
class Scenario:
    """Who fights on a map, and for how many steps at most."""

    name: str
    family: str
    allies: Army
    enemies: Army
    episode_limit: int

    @property
    def layout(self) -> Layout:
        return Layout(_family(self.family), sum(self.allies.values()), sum(self.enemies.values()))


@cache
def unit_types() -> dict[str, dict[str, float]]:
    """The statistics of each unit type."""
    return _read("units.yaml")


def scenario(name: str) -> Scenario:
    """The scenario called `Nm`, `Nm_vs_Km`, `NsKz` or `NsKz_vs_MsLz`, in either case.

    An unpublished map gets the longest step limit among the published maps of its family that
    have no more units than it has, or the family's shortest if they all have more.
    """
    canonical = name.strip().lower()
    for family, entry in _families().items():
        if armies := _armies(canonical, entry["units"]):
            for army in armies:
                if not 1 <= sum(army.values()) <= MAX_TEAM_SIZE:
                    raise InputError(
                        f"map '{name}' has a team of {sum(army.values())} units; "
                        f"choose 1 to {MAX_TEAM_SIZE} a side"
                    )
            return Scenario(canonical, family, *armies, _step_limit(armies, entry))
    published = [each for entry in _families().values() for each in entry["step_limits"]]
    raise InputError(
        f"unknown map '{name}': a name reads like 3m, 5m_vs_6m, 2s3z or 3s5z_vs_3s6z; "
        + suggest(canonical, published, "correct it")
    )


def _read(file_name: str) -> dict[str, Any]:
    text = files("sd_cql.envs.smac").joinpath(file_name).read_text(encoding="utf-8")
    return dict(yaml.safe_load(text))


@cache
def _families() -> dict[str, Any]:
    return _read("scenarios.yaml")


def _armies(name: str, units: dict[str, str]) -> tuple[Army, Army] | None:
    """Allies and enemies, if the name is one of the family with these unit letters."""
    side = "".join(f"(0|[1-9][0-9]{{0,17}}){letter}" for letter in units)
    match = re.fullmatch(f"{side}(?:_vs_{side})?", name)
    if match is None:
        return None
    counts = [int(count) for count in match.groups() if count is not None]
    allies, enemies = counts[: len(units)], counts[-len(units) :]
    return (
        dict(zip(units.values(), allies, strict=True)),
        dict(zip(units.values(), enemies, strict=True)),
    )


def _step_limit(armies: tuple[Army, Army], family: dict[str, Any]) -> int:
    limits: dict[str, int] = family["step_limits"]
    longest = min(limits.values())
    for name, limit in limits.items():
        published = _armies(name, family["units"])
        assert published is not None
        if published == armies:
            return limit
        if _head_count(published) <= _head_count(armies):
            longest = max(longest, limit)
    return longest


def _head_count(armies: tuple[Army, Army]) -> int:
    return sum(sum(army.values()) for army in armies)


def _family(name: str) -> Family:
    types = list(_families()[name]["units"].values())
    shield = ("shield",) if any(unit_types()[each]["max_shield"] for each in types) else ()
    flags = tuple(f"is_{each}" for each in types) if len(types) > 1 else ()
    ally, enemy = (*shield, *flags), (*shield, *reversed(flags))  # SMAC's order differs by side
    seen = ("distance", "relative_x", "relative_y", "health")
    return Family(
        name=name,
        observation=(
            Block("own", tuple(f"can_move_{way}" for way in FIXED_ACTIONS[2:])),
            Block("enemy", ("attackable", *seen, *enemy)),
            Block("ally", ("visible", *seen, *ally)),
            Block("own", ("health", *ally)),
        ),
        state=(
            Block("ally", ("health", "cooldown", "x", "y", *ally)),
            Block("enemy", ("health", "x", "y", *enemy)),
        ),
        fixed_actions=FIXED_ACTIONS,
        attacks=True,
        state_holds_actions=True,
    )
