"""The engines: two that play SMAC's maps, the choice between them, and those of the grids."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from sd_cql.components.errors import InputError
from sd_cql.envs.base import Environment, Task
from sd_cql.envs.battle.scenarios import SIMULATOR_VERSION
from sd_cql.envs.four_rooms.environment import RoomsEnvironment
from sd_cql.envs.starcraft.environment import StarCraftEnvironment
from sd_cql.envs.starcraft.installation import check_installation, game_is_installed
from sd_cql.envs.starcraft.pool import GamePool, GameSettings


@dataclass(frozen=True)
class EngineRequest:
    """What a run asks of whatever plays its tasks."""

    choice: str  # auto, sc2 or builtin
    seed: int
    threads: int
    game: GameSettings = field(default_factory=GameSettings)


class Engine(ABC):
    """Makes environments, and holds what they share until it is closed."""

    name: str
    description: str  # completes "Win rates in ..."
    simulator_version: int | None = None

    @abstractmethod
    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        """A new environment. Closing the `last` one closes the engine."""

    def close(self) -> None:  # noqa: B027 - a simulator holds nothing
        """Release whatever the engine holds."""


class BuiltinEngine(Engine):
    name = "builtin"
    description = "the built-in simulator, not StarCraft II"
    simulator_version = SIMULATOR_VERSION

    def __init__(self, request: EngineRequest) -> None:
        if key := _game_only_setting(request.game):
            raise InputError(
                f"{key} needs StarCraft II, but this run uses the built-in simulator; "
                "leave it out, or install the game and set engine=sc2"
            )
        self._threads = request.threads

    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        from sd_cql.envs.battle.environment import BattleEnvironment  # imports numba

        return BattleEnvironment(task, n_envs, seed, self._threads)


class StarCraftEngine(Engine):
    name = "sc2"
    description = "StarCraft II"

    def __init__(self, request: EngineRequest, tasks: Sequence[Task]) -> None:
        check_installation(tasks)
        self._pool = GamePool(request.game, request.seed)

    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        return StarCraftEnvironment(task, n_envs, self._pool, owns_pool=last)

    def close(self) -> None:
        self._pool.close()


class NavigationEngine(Engine):
    """The task itself, not a stand-in for another program."""

    name = "navigation"
    description = "the cooperative navigation grid"

    def __init__(self, request: EngineRequest, tasks: Sequence[Task]) -> None:
        refuse_game_settings(request, "navigation")

    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        from sd_cql.envs.navigation.environment import NavigationEnvironment  # imports scipy

        return NavigationEnvironment(task, n_envs, seed)


class RoomsEngine(Engine):
    name = "four_rooms"
    description = "the four-room grid"

    def __init__(self, request: EngineRequest, tasks: Sequence[Task]) -> None:
        refuse_game_settings(request, "the four rooms")

    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        return RoomsEnvironment(task, n_envs)


def open_battle_engine(request: EngineRequest, tasks: Sequence[Task]) -> Engine:
    """StarCraft II if it is asked for or, with `auto`, installed. A broken game is an error."""
    if request.choice == "sc2" or (request.choice == "auto" and game_is_installed()):
        return StarCraftEngine(request, tasks)
    return BuiltinEngine(request)


def refuse_game_settings(request: EngineRequest, tasks: str) -> None:
    """For engines of `tasks` that StarCraft II cannot play."""
    if key := "engine=sc2" if request.choice == "sc2" else _game_only_setting(request.game):
        raise InputError(f"{key} is for StarCraft II, not for {tasks}; leave it out")


def _game_only_setting(game: GameSettings) -> str | None:
    """The key of a setting that is in use and that only StarCraft II can honour."""
    if game.save_replay:
        return "save_replay"
    return "env_args.difficulty" if game.difficulty != GameSettings.difficulty else None
