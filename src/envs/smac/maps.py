"""A row of the table of maps, and the layout that follows from it."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from sd_cql.components.layout import Block, Family, Layout
from sd_cql.config.values import Range, Section

MAX_TEAM_SIZE = 64
FIXED_ACTIONS = ("no_op", "stop", "north", "south", "east", "west")
# The order of SMAC's type bits, by map_type.
UNIT_TYPES = {
    "stalkers_and_zealots": ("stalker", "zealot"),
    "colossi_stalkers_zealots": ("colossus", "stalker", "zealot"),
    "MMM": ("marauder", "marine", "medivac"),
    "bane": ("baneling", "zergling"),
    "terran_gen": ("marine", "marauder", "medivac"),
    "protoss_gen": ("stalker", "zealot", "colossus"),
    "zerg_gen": ("zergling", "hydralisk", "baneling"),
}
_FAMILY_NAMES = {"marines TvT": "marine", "stalkers_and_zealots PvP": "stalker-zealot"}
_Size = Annotated[int, Range(1, MAX_TEAM_SIZE)]
_Race = Literal["T", "P", "Z"]


class MapRow(Section):
    """The columns of SMAC's registry: by name, or as a list in this order."""

    n_agents: _Size
    n_enemies: _Size
    limit: Annotated[int, Range(1, 10_000)]
    a_race: _Race
    b_race: _Race
    unit_type_bits: Annotated[int, Range(0, 16)]
    map_type: str

    @model_validator(mode="wrap")
    @classmethod
    def _from_list(cls, row: Any, validate: Any) -> Self:
        if isinstance(row, list):
            if len(row) != len(cls.model_fields):
                raise ValueError(f"must list {', '.join(cls.model_fields)}")
            row = dict(zip(cls.model_fields, row, strict=True))
        checked: Self = validate(vars(row) if isinstance(row, cls) else row)
        return checked

    @property
    def is_v2(self) -> bool:
        return self.map_type.endswith("_gen")

    @property
    def ally_types(self) -> tuple[str, ...]:
        """What each type bit of an ally stands for."""
        known = UNIT_TYPES.get(self.map_type, ())
        numbered = tuple(f"type_{number}" for number in range(self.unit_type_bits))
        return known if len(known) == self.unit_type_bits else numbered

    @property
    def enemy_types(self) -> tuple[str, ...]:
        return self.ally_types[::-1] if self.map_type == "stalkers_and_zealots" else self.ally_types

    @property
    def layout(self) -> Layout:
        ally_shield, enemy_shield = (("shield",) * (r == "P") for r in (self.a_race, self.b_race))
        flags = tuple(f"is_{each}" for each in self.ally_types)
        ally = *ally_shield, *flags
        enemy = *enemy_shield, *(f"is_{each}" for each in self.enemy_types)
        seen = ("distance", "relative_x", "relative_y", "health")
        name = f"{self.map_type} {self.a_race}v{self.b_race}"
        family = Family(
            name=self.map_type.removesuffix("_gen")
            if self.is_v2
            else _FAMILY_NAMES.get(name, name),
            observation=(
                Block("own", tuple(f"can_move_{way}" for way in FIXED_ACTIONS[2:])),
                Block("enemy", ("attackable", *seen, *enemy)),
                Block("ally", ("visible", *seen, *ally)),
                Block("own", ("health", *ally_shield, *("x", "y") * self.is_v2, *flags)),
            ),
            state=(
                Block("ally", ("health", "cooldown", "x", "y", *ally)),
                Block("enemy", ("health", "x", "y", *enemy)),
            ),
            fixed_actions=FIXED_ACTIONS,
            attacks=True,
            state_holds_actions=True,
        )
        if "is_medivac" in flags and ally == enemy:
            family = replace(family, healer="is_medivac")
        return Layout(family, self.n_agents, self.n_enemies)
