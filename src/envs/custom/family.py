"""The `family` section of a task set, which describes tasks of a user's own."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from sd_cql.components.layout import Block, Family
from sd_cql.config.values import Count, Range, Section, is_null
from sd_cql.utils.errors import suggest
from sd_cql.utils.stored import FORMAT, check_format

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


class FamilySection(Section):
    format: Count = FORMAT
    name: Annotated[str, AfterValidator(_title)]
    observation: Annotated[_Blocks, BeforeValidator(partial(_blocks, ("own", "ally", "enemy")))]
    state: Annotated[_Blocks, BeforeValidator(partial(_blocks, ("ally", "enemy")))]
    actions: _Labels
    enemy_actions: bool = False
    state_holds_actions: bool = False
    tasks: Annotated[dict[str, Sizes], BeforeValidator(_by_name)]

    @property
    def entities(self) -> Family:
        vectors: list[Any] = [self.observation, self.state]
        observation, state = (
            tuple(Block(kind, tuple(names)) for each in blocks for kind, names in each.items())
            for blocks in vectors
        )
        flags = self.enemy_actions, self.state_holds_actions
        return Family(self.name, observation, state, tuple(self.actions), *flags)

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, section: object) -> object:
        check_format("family", section)
        return section

    @model_validator(mode="after")
    def _check(self) -> Self:
        family = self.entities
        if family.compact_actions < 2:
            raise ValueError("leaves an agent no choice; list at least two actions")
        if family.attacks and not family.observed_features("enemy"):
            raise ValueError("has enemy_actions; add an 'enemy' block to its observation")
        has_enemies = bool(family.observed_features("enemy") or family.state_features("enemy"))
        for name, sizes in self.tasks.items():
            if bool(sizes.enemies) != has_enemies:
                fix = "set 1 or more" if has_enemies else "leave it out, or add an 'enemy' block"
                raise ValueError(f"does not fit tasks.{name}.enemies={sizes.enemies}; {fix}")
        return self
