"""The five kitchens of the recorded games, and the layout of their observations."""

from typing import NamedTuple

from sd_cql.components.layout import Block, Family, Layout

EPISODE_LIMIT = 1204  # the length of a whole recorded game: three minutes
DIRECTIONS = ("north", "south", "east", "west")
ITEMS = ("onion", "dish", "soup")
# What a cook may walk to. The first three lie on a counter.
GOALS = (
    *ITEMS,
    "onion_supply",
    "dish_supply",
    "open_pot",
    "next_pot",
    "serving_window",
    "shared_counter",
    "empty_counter",
    "use",  # an open pot for an onion, the next pot for a dish, and a window for a soup
)


class Origin(NamedTuple):
    layout: str  # its name in the package
    logged_as: str
    starts: tuple[tuple[int, int], ...] | None = None  # where the games' differ from the package's


TASKS = {
    "overcooked-cramped": Origin("cramped_room", "cramped_room"),
    "overcooked-asymmetric": Origin("asymmetric_advantages", "asymmetric_advantages"),
    "overcooked-ring": Origin("coordination_ring", "coordination_ring"),
    "overcooked-forced": Origin("forced_coordination", "random0"),
    "overcooked-circuit": Origin("counter_circuit_o_1order", "random3", ((6, 3), (1, 3))),
}

_BODY = (*(f"faces_{each}" for each in DIRECTIONS), *(f"holds_{each}" for each in ITEMS))
_OWN = (
    "x",
    "y",
    *_BODY,
    *(f"{what}_{each}" for what in ("floor", "partner") for each in DIRECTIONS),
    "can_interact",
    "has_no_use",
    *(f"{goal}_{each}" for goal in GOALS for each in ("nearness", "ahead", *DIRECTIONS)),
    "open_pot_onions",
    "next_pot_progress",
    "ready_pots",
    "onions_wanted",
)
_PARTNER = (
    "relative_x",
    "relative_y",
    *_BODY,
    *(f"{goal}_nearness" for goal in GOALS),
    "has_no_use",
)

FAMILY = Family(
    name="overcooked",
    observation=(Block("own", _OWN), Block("ally", _PARTNER)),
    state=(Block("ally", _OWN),),
    fixed_actions=("stay", *DIRECTIONS, "interact"),
    attacks=False,
    state_holds_actions=False,
)
LAYOUT = Layout(FAMILY, 2, 0)
