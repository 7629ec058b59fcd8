"""The `family` section of a task set, which describes tasks of a user's own."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    model_serializer,
    model_validator,
)

from sd_cql.components.layout import Block, Family, Roles
from sd_cql.config.values import Count, Range, Section, is_null
from sd_cql.utils.errors import suggest
from sd_cql.utils.stored import Format

FORMAT = Format("family")
_MEANS = ("source", "unseen", "overall")  # a run's metrics use these names for means over tasks


def _title(text: str) -> str:
    """Any text, on one line and without what a terminal would obey."""
    return "".join(each if each.isprintable() else "?" for each in " ".join(text.split())) or "?"


def _blocks(kinds: tuple[str, ...], value: object) -> list[dict[str, Any]]:
    """Takes `- kind: [features]` lines, with or without their dashes. `kinds[0]` must occur."""
    entries: Any = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise ValueError(f"must list blocks; write each as in '- {kinds[0]}: [x, y]'")
    pairs = [(str(kind).lower(), names) for entry in entries for kind, names in entry.items()]
    found = [kind for kind, _ in pairs]
    for kind in found:
        if kind not in kinds:
            raise ValueError(f"cannot have a block {kind!r}; {suggest(kind, kinds)}")
        if kind != "own" and found.count(kind) > 1:
            raise ValueError(f"has two '{kind}' blocks; put each entity's columns in one")
    if kinds[0] not in found:
        raise ValueError(f"has no '{kinds[0]}' block; add one as in '- {kinds[0]}: [x, y]'")
    return [{kind: names} for kind, names in pairs]


def _by_name(tasks: object) -> dict[str, Any]:
    """Each name can name a folder, and stand in a list of tasks."""
    if not isinstance(tasks, Mapping) or not tasks:
        raise ValueError("names no task; add one as in 'duo: {agents: 2, enemies: 3}'")
    named = {str(name).strip().lower(): sizes for name, sizes in tasks.items()}
    if len(named) < len(tasks):
        raise ValueError("has a task that is set twice, as names ignore case; keep one")
    for name in named:
        if not re.fullmatch(r"\w[\w-]*", name) or is_null(name) or name in _MEANS:
            raise ValueError(
                f"cannot have the name {name!r}; use letters, digits, - and _, and none of "
                f"{', '.join(_MEANS)}, none and null"
            )
    return dict(sorted(named.items()))  # stored JSON may not keep their order


_Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Labels = Annotated[list[_Label], Field(min_length=1)]
_Blocks = list[dict[str, _Labels]]


class Sizes(Section):
    agents: Annotated[int, Range(1, 256)]
    enemies: Annotated[int, Range(0, 256)] = 0


class RolesSection(Section):
    """See `Roles`."""

    present: _Label | None = Roles.present
    unit_types: list[_Label] | None = None
    health: _Label | None = Roles.health
    distance: _Label | None = Roles.distance
    offset: list[_Label] | None = Field(list(Roles.offset))
    position: list[_Label] | None = Field(list(Roles.position))
    strength: _Label | None = Roles.strength
    centred: list[_Label] | None = None

    @property
    def roles(self) -> Roles:
        types = None if self.unit_types is None else tuple(self.unit_types)
        axes = tuple(self.offset or ()), tuple(self.position or ())
        return Roles(
            self.present,
            types,
            self.health,
            self.distance,
            *axes,
            self.strength,
            tuple(self.centred or ()),
        )


class FamilySection(Section):
    format: Count = FORMAT.version
    name: Annotated[str, AfterValidator(_title)]
    observation: Annotated[_Blocks, BeforeValidator(partial(_blocks, ("own", "ally", "enemy")))]
    state: Annotated[_Blocks, BeforeValidator(partial(_blocks, ("ally", "enemy")))] | None = None
    actions: _Labels
    enemy_actions: bool = False
    state_holds_actions: bool = False
    roles: RolesSection | None = None
    tasks: Annotated[dict[str, Sizes], BeforeValidator(_by_name)]

    @property
    def entities(self) -> Family:
        own = [name for block in self.observation for name in block.get("own", ())]
        seen = [{"ally": own}, *(block for block in self.observation if "enemy" in block)]
        vectors: list[Any] = [self.observation, self.state or seen]
        observation, state = (
            tuple(Block(kind, tuple(names)) for each in blocks for kind, names in each.items())
            for blocks in vectors
        )
        flags = self.enemy_actions, self.state_holds_actions
        roles = self.roles.roles if self.roles else Roles()
        return Family(self.name, observation, state, tuple(self.actions), *flags, roles=roles)

    @model_serializer(mode="wrap")
    def _without_unstated(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A run stores the description as it was written, whichever release reads it."""
        return {key: value for key, value in dump(self).items() if value is not None}

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, section: object) -> object:
        FORMAT.check("family", section)
        return section

    @model_validator(mode="after")
    def _check(self) -> Self:
        family = self.entities
        family.check_roles()
        if family.compact_actions < 2:
            raise ValueError("leaves an agent no choice; list at least two actions")
        if family.attacks and not family.observed_features("enemy"):
            raise ValueError("has enemy_actions; add an 'enemy' block to its observation")
        if self.state_holds_actions and not self.state:
            raise ValueError("has state_holds_actions but no state; describe it, or drop that key")
        has_enemies = bool(family.observed_features("enemy") or family.state_features("enemy"))
        for name, sizes in self.tasks.items():
            if bool(sizes.enemies) != has_enemies:
                fix = "set 1 or more" if has_enemies else "leave it out, or add an 'enemy' block"
                raise ValueError(f"does not fit tasks.{name}.enemies={sizes.enemies}; {fix}")
        return self
