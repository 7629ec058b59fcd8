"""How a task's flat observations and states split into entities."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

Kind = Literal["own", "enemy", "ally"]
Vector = Literal["obs", "state"]


@dataclass(frozen=True)
class Block:
    """A run of columns: these features, once for each entity of this kind."""

    kind: Kind
    features: tuple[str, ...]


@dataclass(frozen=True)
class Roles:
    """Which columns networks may rely on. A family that lacks one does without.

    Attributes:
        present: 1 for an ally or enemy that is there, and 0 for an empty slot, which attention,
            pooling and mixers then leave out. In a block without it, zeros are an unseen entity.
        unit_types: The own columns that give an agent's type. None takes those named `is_...`.
        health: An enemy's health, by which a team can focus its attacks.
        distance: How far an observed entity is.
        offset: The two axes of an observed entity's position, relative to the observer.
        position: The two axes of an entity's position in the state.
        strength: What an agent contributes, and what a place needs in all. The own, ally and enemy
            blocks must each have it.
        centred: Coordinates that the own block and other entities give in one common frame. The
            scaling subtracts the observer's, so that networks see where others are relative to it.
    """

    present: str | None = None
    unit_types: tuple[str, ...] | None = None
    health: str | None = "health"
    distance: str | None = "distance"
    offset: tuple[str, ...] = ("relative_x", "relative_y")
    position: tuple[str, ...] = ("x", "y")
    strength: str | None = None
    centred: tuple[str, ...] = ()


@dataclass(frozen=True)
class Family:
    """What tasks must share for one network to play them all: everything but the team sizes.

    Attributes:
        observation: Blocks in column order. "own" may occur twice; "ally" omits the observer.
        state: Blocks in column order; "ally" covers every agent.
        fixed_actions: The actions that every task has. Unless the data says who is alive, an
            agent whose only available action is the first one is out of play.
        attacks: Whether one action per enemy follows the fixed ones.
        state_holds_actions: Whether the state ends with each agent's previous action, one-hot.
        healer: An own feature that marks an agent whose action j targets agent j, not enemy j.
            Allies and enemies then need features of the same meaning.
        roles: What its columns mean.
    """

    name: str
    observation: tuple[Block, ...]
    state: tuple[Block, ...]
    fixed_actions: tuple[str, ...]
    attacks: bool
    state_holds_actions: bool
    healer: str | None = None
    roles: Roles = Roles()

    def names(self, vector: Vector, kind: Kind) -> list[str]:
        """The names of one entity's features in that vector, in the order of its token."""
        blocks = self.observation if vector == "obs" else self.state
        return [name for block in blocks if block.kind == kind for name in block.features]

    def observed_names(self, kind: Kind) -> list[str]:
        return self.names("obs", kind)

    def state_names(self, kind: Kind) -> list[str]:
        return self.names("state", kind)

    def observed_features(self, kind: Kind) -> int:
        """Features of one observed entity."""
        return len(self.observed_names(kind))

    def state_features(self, kind: Kind) -> int:
        """Features of one entity in the state."""
        return len(self.state_names(kind))

    @property
    def compact_actions(self) -> int:
        """Size of an action with all attacks merged into one entry."""
        return len(self.fixed_actions) + self.attacks

    @property
    def type_columns(self) -> list[int]:
        """The features of the own token that give the agent's unit type."""
        types, names = self.roles.unit_types, enumerate(self.observed_names("own"))
        return [i for i, name in names if (name[:3] == "is_" if types is None else name in types)]

    def presence_column(self, vector: Vector, kind: Kind) -> int | None:
        """The feature of this kind's tokens that says whether the entity is there, if any does."""
        names, name = self.names(vector, kind), self.roles.present
        return names.index(name) if kind != "own" and name is not None and name in names else None

    @property
    def target_presence(self) -> int | None:
        """The observed enemy's feature that says whether an attack has a target, if any does."""
        return self.presence_column("obs", "enemy") if self.attacks and not self.healer else None

    def check_roles(self) -> None:
        """Raise ValueError for a stated role that names no column where it is looked for."""
        own, enemies = {*self.observed_names("own")}, {*self.observed_names("enemy")}
        allies = {*self.observed_names("ally")}
        others = enemies | allies
        in_state = {*self.state_names("enemy"), *self.state_names("ally")}
        places = {
            "present": ("an ally's or enemy's", others | in_state),
            "unit_types": ("an own", own),
            "centred": ("an own", own),
            "health": ("an observed enemy's", enemies),
            "position": ("a state", in_state),
            "strength": ("an own, ally and enemy", own & allies & enemies),
        }
        for role, value in asdict(self.roles).items():
            if not value or value == getattr(Roles, role):
                continue
            if role in ("offset", "position") and len(set(value)) != 2:
                raise ValueError(
                    f"has roles.{role} of {len(set(value))} columns; name its two axes"
                )
            place, known = places.get(role, ("an observed ally's or enemy's", others))
            for name in [value] if isinstance(value, str) else value:
                if name not in known:
                    raise ValueError(
                        f"has roles.{role} '{name}', which is not {place} column; "
                        f"choose from {', '.join(sorted(known)) or 'none'}"
                    )

    def name_beside(self, other: "Family") -> str:
        """The name, marked if `other` has it too, as when a user has edited a family."""
        return f"differently laid out {self.name}" if self.name == other.name else self.name


@dataclass(frozen=True)
class Layout:
    """One task's shapes: a family and the team sizes."""

    family: Family
    n_agents: int
    n_enemies: int

    @property
    def n_actions(self) -> int:
        return len(self.family.fixed_actions) + self.family.attacks * self.n_targets

    @property
    def n_targets(self) -> int:
        return max(self.n_enemies, self.n_agents if self.family.healer else 0)

    @property
    def obs_size(self) -> int:
        return sum(self._observed(b.kind) * len(b.features) for b in self.family.observation)

    @property
    def state_size(self) -> int:
        entities = sum(self._in_state(b.kind) * len(b.features) for b in self.family.state)
        return entities + self.family.state_holds_actions * self.n_agents * self.n_actions

    def obs_columns(self, kind: Kind) -> list[int]:
        """Columns of the observation that describe entities of one kind, entity by entity."""
        return _columns([(b, self._observed(b.kind)) for b in self.family.observation], kind)

    def state_columns(self, kind: Kind) -> list[int]:
        """Columns of the state that describe entities of one kind, entity by entity."""
        return _columns([(b, self._in_state(b.kind)) for b in self.family.state], kind)

    def columns(self, vector: Vector, kind: Kind) -> list[int]:
        return self.obs_columns(kind) if vector == "obs" else self.state_columns(kind)

    def observed_entities(self) -> list[tuple[str, tuple[str, ...]]]:
        """The observation in column order: each entity's name, with its features."""
        return [
            ("own" if block.kind == "own" else f"{block.kind} {number}", block.features)
            for block in self.family.observation
            for number in range(self._observed(block.kind))
        ]

    def _observed(self, kind: Kind) -> int:
        return {"own": 1, "enemy": self.n_enemies, "ally": self.n_agents - 1}[kind]

    def _in_state(self, kind: Kind) -> int:
        return self.n_enemies if kind == "enemy" else self.n_agents


@dataclass(frozen=True)
class TaskSpec:
    """What a dataset must fit."""

    name: str
    layout: Layout
    episode_limit: int

    def check_data(self, path: Path, initial_states: Any) -> None:
        """Refuse episodes of the right shapes whose first states, [episode, feature], are wrong."""


def _columns(counted_blocks: list[tuple[Block, int]], kind: Kind) -> list[int]:
    columns: list[int] = []
    start = 0
    for block, count in counted_blocks:
        stop = start + count * len(block.features)
        if block.kind == kind:
            columns.extend(range(start, stop))
        start = stop
    return columns
