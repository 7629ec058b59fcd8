"""The names and the layout of foraging tasks."""

import re

from sd_cql.components.layout import Block, Family, Layout, Roles, TaskSpec
from sd_cql.utils.errors import InputError

EPISODE_LIMIT = 50  # as in the package's registered environments
CELL, LEVEL = 0.25, 0.5  # the size of one cell and of one level in the features

_OWN = ("level", "player_north", "player_south", "player_west", "player_east")
_SEEN = ("relative_x", "relative_y", "distance", "level")
_PLACED = ("x", "y", "level")

# Foods take the enemies' place. x grows to the east and y to the north.
FAMILY = Family(
    name="foraging",
    observation=(Block("own", _OWN), Block("enemy", _SEEN), Block("ally", _SEEN)),
    state=(Block("ally", _PLACED), Block("enemy", _PLACED)),
    fixed_actions=("stay", "north", "south", "west", "east", "load"),
    attacks=False,
    state_holds_actions=False,
    roles=Roles(strength="level"),
)


def read_name(name: str) -> tuple[str, Layout]:
    """The name as it is stored, and the layout."""
    if not (match := re.fullmatch(r"lbf-([0-9]{1,3})-([0-9]{1,3})-([0-9]{1,3})", name)):
        raise InputError(
            f"unknown foraging task {name!r}; write lbf-SIDE-PLAYERS-FOODS, as in lbf-8-2-2"
        )
    side, players, foods = map(int, match.groups())
    if not 5 <= side <= 64:
        raise InputError(f"{name} has a side of {side}; choose 5 to 64")
    # Foods lie off the edge and apart. The package would silently place fewer than it is asked to.
    for what, count, most in (("players", players, 2 * side), ("foods", foods, side**2 // 14)):
        if not 1 <= count <= most:
            raise InputError(f"{name} has {count} {what}; on that side, choose 1 to {most}")
    return f"lbf-{side}-{players}-{foods}", Layout(FAMILY, players, foods)


def side_of(task: TaskSpec) -> int:
    return int(task.name.split("-")[1])
