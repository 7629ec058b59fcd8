"""A task family of the user's own: the `family` section of a task set. See docs/own-data.md."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from sd_cql.components.errors import InputError, suggest
from sd_cql.components.layout import Block, Family, Kind, Layout
from sd_cql.config.values import Count, Range, choose, convert, is_null
from sd_cql.config.yaml_files import read_named
from sd_cql.envs.base import Task

FORMAT = 1
FAMILY_KEY = "family"
MOST_STEPS = 10_000  # an environment that plays on for longer is taken never to end

_Agents = Annotated[int, Range(1, 256)]
_Enemies = Annotated[int, Range(0, 256)]
_REQUIRED = ("name", "observation", "state", "actions", "tasks")
_OPTIONAL = ("format", "enemy_actions", "state_holds_actions")
_MEANS = ("source", "unseen", "overall")  # a run's records use these names for means over tasks


@dataclass(frozen=True)
class OwnFamily:
    """How the vectors split into entities, and the tasks that have a name."""

    entities: Family
    tasks: tuple[Task, ...]

    def find_task(self, name: str) -> Task:
        by_name = {task.name: task for task in self.tasks}
        if found := by_name.get(name.strip().lower()):
            return found
        raise InputError(
            f"the {self.entities.name} family has no task '{name}'; add it to family.tasks in "
            f"the task set, or choose from {', '.join(by_name)}"
        )

    def to_dict(self) -> dict[str, Any]:
        """The inverse of `parse_family`, in JSON's types."""
        family = self.entities
        return {
            "format": FORMAT,
            "name": family.name,
            "observation": [{block.kind: list(block.features)} for block in family.observation],
            "state": [{block.kind: list(block.features)} for block in family.state],
            "actions": list(family.fixed_actions),
            "enemy_actions": family.attacks,
            "state_holds_actions": family.state_holds_actions,
            "tasks": {
                task.name: {"agents": task.layout.n_agents, "enemies": task.layout.n_enemies}
                for task in self.tasks
            },
        }


def read_family(key: str, task_set: str) -> OwnFamily:
    """The family that a task set's file describes. `key` is the argument that named the file."""
    name, settings = read_named(key, "task_sets", task_set)
    try:
        if family := parse_family(settings.get(FAMILY_KEY)):
            return family
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    raise InputError(f"{name} has no 'family' section; give the task set that describes yours")


def parse_family(section: object) -> OwnFamily | None:
    """Check a `family` section, as it was typed or stored. None if there is none."""
    if is_null(section):
        return None
    if isinstance(section, Mapping):
        version = convert("family.format", section.get("format", FORMAT), Count)
        if version > FORMAT:
            raise InputError(f"family has format {version}, from a newer release; upgrade sd-cql")
    fields = _fields(FAMILY_KEY, section, _REQUIRED, _OPTIONAL)
    attacks, holds_actions = (
        convert(f"family.{key}", fields.get(key, False), bool) for key in _OPTIONAL[1:]
    )
    family = Family(
        name=_title(fields["name"]),
        observation=_blocks("family.observation", fields["observation"], ("own", "ally", "enemy")),
        state=_blocks("family.state", fields["state"], ("ally", "enemy")),
        fixed_actions=_labels("family.actions", fields["actions"]),
        attacks=attacks,
        state_holds_actions=holds_actions,
    )
    if family.compact_actions < 2:
        raise InputError("family.actions leaves an agent no choice; list at least two actions")
    if attacks and not family.observed_features("enemy"):
        raise InputError(
            "family.enemy_actions needs enemies in the observation; add an 'enemy' block there"
        )
    return OwnFamily(family, _tasks(family, fields["tasks"]))


def _fields(
    key: str, section: object, required: tuple[str, ...], optional: tuple[str, ...]
) -> Mapping[str, Any]:
    if not isinstance(section, Mapping):
        raise InputError(
            f"{key} is a section of a task set's file, not {section!r}; "
            f"write {', '.join(required)} under it as indented 'key: value' lines"
        )
    known = (*required, *optional)
    fields = {choose(f"key of {key}", str(name), known): each for name, each in section.items()}
    if len(fields) < len(section):
        raise InputError(f"{key} has one key in two spellings; keep one")
    if missing := [name for name in required if name not in fields]:
        raise InputError(f"{key}.{missing[0]} is missing; {key} needs {', '.join(required)}")
    return fields


def _title(value: object) -> str:
    """Any text, on one line and without what a terminal would obey."""
    words = " ".join(convert("family.name", value, str).split())
    return "".join(each if each.isprintable() else "?" for each in words) or "?"


def _task_name(value: object) -> str:
    """One that can name a folder, and stand in a list of tasks."""
    name: str = convert("family.tasks", value, str).lower()
    if not re.fullmatch(r"\w[\w-]*", name) or is_null(name) or name in _MEANS:
        raise InputError(
            f"family.tasks: {name!r} cannot be a name; use letters, digits, - and _, and none of "
            f"{', '.join(_MEANS)}, none and null"
        )
    return name


def _labels(key: str, value: object) -> tuple[str, ...]:
    if not (isinstance(value, list | tuple) and value):
        raise InputError(f"{key} must be a list of names, not {value!r}; write one as in [x, y]")
    if not all(isinstance(each, str) and each.strip() for each in value):
        raise InputError(f"{key} holds something other than names; write it as in [x, y]")
    return tuple(each.strip() for each in value)


def _blocks(key: str, value: object, kinds: tuple[Kind, ...]) -> tuple[Block, ...]:
    """Takes `- kind: [features]` lines, with or without their dashes. `kinds[0]` must occur."""
    entries: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError(f"{key} must list blocks; write each as in '- {kinds[0]}: [x, y]'")
    blocks: list[Block] = []
    for typed, features in (pair for entry in entries for pair in entry.items()):
        kind = next((each for each in kinds if each == str(typed).lower()), None)
        if kind is None:
            raise InputError(f"{key} cannot have a block {typed!r}; {suggest(str(typed), kinds)}")
        if kind != "own" and any(block.kind == kind for block in blocks):
            raise InputError(
                f"{key} has two '{kind}' blocks; put each entity's columns side by side, in one"
            )
        blocks.append(Block(kind, _labels(f"{key}.{kind}", features)))
    if not any(block.kind == kinds[0] for block in blocks):
        raise InputError(f"{key} has no '{kinds[0]}' block; add one as in '- {kinds[0]}: [x, y]'")
    return tuple(blocks)


def _tasks(family: Family, section: object) -> tuple[Task, ...]:
    if not isinstance(section, Mapping) or not section:
        raise InputError("family.tasks names no task; add one as in 'duo: {agents: 2, enemies: 3}'")
    has_enemies = any(block.kind == "enemy" for block in (*family.observation, *family.state))
    tasks: dict[str, Task] = {}
    for typed, entry in section.items():
        name = _task_name(typed)
        key = f"family.tasks.{name}"
        if name in tasks:
            raise InputError(f"{key} is set twice, as names ignore case; keep one")
        fields = _fields(key, entry, ("agents", "enemies")[: 1 + has_enemies], ("enemies",))
        agents = convert(f"{key}.agents", fields["agents"], _Agents)
        enemies = convert(f"{key}.enemies", fields.get("enemies", 0), _Enemies)
        if bool(enemies) != has_enemies:
            fix = "set 1 or more" if has_enemies else "leave it out, or add an 'enemy' block"
            raise InputError(f"{key}.enemies={enemies} does not fit the family's blocks; {fix}")
        tasks[name] = Task(name, Layout(family, agents, enemies), MOST_STEPS, best_return=0)
    return tuple(tasks[name] for name in sorted(tasks))  # stored JSON may not keep their order
