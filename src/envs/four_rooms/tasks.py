"""The layout, and a task as a list of mazes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sd_cql.components.layout import Block, Family
from sd_cql.envs.base import Task
from sd_cql.envs.four_rooms.mazes import LISTS, SIDE, Maze

NAMES = (*LISTS, "tuning", "validation")
CHANNELS = ("agent", "faced", "wall", "goal")
LEFT, RIGHT, FORWARD = range(3)
EPISODE_LIMIT = 100
FOLDS = 4


def _pixels(*channels: str) -> tuple[str, ...]:
    return tuple(f"{channel}_{cell}" for channel in channels for cell in range(SIDE * SIDE))


FAMILY = Family(
    name="four-room",
    # The goal takes the enemy's place.
    observation=(Block("own", _pixels(*CHANNELS[:-1])), Block("enemy", _pixels(CHANNELS[-1]))),
    # Positions count from the grid's centre, and doors from the middle of their wall.
    state=(
        Block("ally", ("x", "y", "facing_x", "facing_y", "upper", "lower", "left", "right")),
        Block("enemy", ("x", "y")),
    ),
    fixed_actions=("left", "right", "forward"),
    attacks=False,
    state_holds_actions=False,
)


@dataclass(frozen=True)
class RoomsTask(Task):
    mazes: tuple[Maze, ...] = ()

    @property
    def n_initial_states(self) -> int:
        return len(self.mazes)

    def starting_from(self, numbers: Sequence[int]) -> Self:
        return replace(self, mazes=tuple(self.mazes[number] for number in numbers))
