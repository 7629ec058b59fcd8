"""From a task's name to its list of mazes and its layout."""

from dataclasses import dataclass

from sd_cql.components.errors import InputError, suggest
from sd_cql.components.layout import Block, Family, Layout
from sd_cql.envs.base import Task
from sd_cql.envs.four_rooms.mazes import LISTS, SIDE, Lists, Maze, draw_lists

SUITE = "four_rooms"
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
    def openings(self) -> int:
        return len(self.mazes)

    @property
    def limit_is_terminal(self) -> bool:
        return False


def rooms_task(name: str, lists: Lists | None = None, seed: int = 0) -> RoomsTask:
    """The task of this name, in either case, from `lists` or else from the package's own.

    `validation` is every fourth training maze, from a place that `seed` decides, and `tuning`
    is the rest.
    """
    typed, name, lists = name, name.strip().lower(), lists or draw_lists()
    if name not in NAMES:
        raise InputError(f"unknown four-room task '{typed}'; {suggest(name, NAMES)}")
    if name in LISTS:
        mazes = lists.get(name, ())
        fix = f"add a list called {name} to task_file, or leave that task out"
    else:
        mazes = tuple(
            maze
            for place, maze in enumerate(lists.get("train", ()))
            if ((place - seed) % FOLDS == 0) == (name == "validation")
        )
        fix = f"give task_file a train list of {FOLDS} or more"
    if not mazes:
        raise InputError(f"{name} has no mazes; {fix}")
    return RoomsTask(name, Layout(FAMILY, 1, 1), EPISODE_LIMIT, best_return=1, mazes=mazes)
