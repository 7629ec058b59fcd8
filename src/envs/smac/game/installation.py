"""Finding StarCraft II, and checking before any work is done that it can play the given tasks."""

import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sd_cql.envs.base import Task
from sd_cql.envs.smac.game.game import Game, GameLostError
from sd_cql.envs.smac.game.maps import PUBLISHED_MAPS
from sd_cql.utils.errors import InputError

_MACOS = sys.platform == "darwin"
_DEFAULT_FOLDER = "/Applications/StarCraft II" if _MACOS else "~/StarCraftII"
_EXECUTABLE = "SC2.app/Contents/MacOS/SC2" if _MACOS else "SC2_x64"
_EXECUTE_INFO = "~/Library/Application Support/Blizzard/StarCraft II/ExecuteInfo.txt"
_OR_SIMULATE = "or set engine=builtin to use the simulator"


def game_folder() -> Path:
    """Where the game is expected: SC2PATH, or else where pysc2 would look."""
    folder = os.environ.get("SC2PATH") or _launcher_folder() or _DEFAULT_FOLDER
    return Path(folder).expanduser().absolute()


def game_is_installed() -> bool:
    """Whether the user has a game, working or not: a broken one is an error, not a fallback."""
    return bool(os.environ.get("SC2PATH")) or os.path.lexists(game_folder())


def check_installation(tasks: Sequence[Task]) -> None:
    """Raise InputError unless the game, SMAC and the tasks' maps are in place. Launches no game."""
    _check_game()
    _check_smac_package()
    check_maps(tasks)
    check_smac_loads()


def check_maps(tasks: Sequence[Task]) -> None:
    """Raise InputError that names every task without a map file."""
    folder = game_folder() / "Maps" / "SMAC_Maps"
    names = dict.fromkeys(task.name for task in tasks)
    absent = [name for name in names if not os.access(folder / f"{name}.SC2Map", os.R_OK)]
    problems = []
    if missing := [f"{name}.SC2Map" for name in absent if name in PUBLISHED_MAPS]:
        problems.append(f"{folder} lacks {', '.join(missing)}; run install_sc2.sh to add the maps")
    if unknown := [name for name in absent if name not in PUBLISHED_MAPS]:
        problems.append(
            f"StarCraft II has no map for {', '.join(unknown)}; choose from "
            f"{', '.join(PUBLISHED_MAPS)}, {_OR_SIMULATE}"
        )
    if problems:
        raise InputError("; also, ".join(problems))


def check_smac_loads(game_version: str | None = None) -> None:
    """Import SMAC in a worker, as playing does, and have it look for this version of the game."""
    game = Game(game_folder(), game_version=game_version)
    try:
        game.send("check")
        game.receive()
    except GameLostError as error:
        raise InputError(f"SMAC cannot start ({error}); run install_sc2.sh again") from None
    finally:
        game.stop()


def _launcher_folder() -> str | None:
    """On macOS, the game notes its own place each time that it starts."""
    with suppress(OSError, UnicodeError):
        text = Path(_EXECUTE_INFO).expanduser().read_text("utf-8") if _MACOS else ""
        if found := re.search(r"executable\s*=\s*(.+?)/Versions/", text):
            return found[1]
    return None


def _check_game() -> None:
    if os.name != "posix":
        raise InputError("engine=sc2 needs Linux (or WSL) or macOS; set engine=builtin")
    folder = game_folder()
    builds = [path for path in folder.glob("Versions/Base*") if path.name[4:].isdecimal()]
    if not builds:
        problem = "holds no Versions/Base* folder" if folder.is_dir() else "is not a folder"
        raise InputError(
            f"StarCraft II was not found: {folder} {problem}; run install_sc2.sh, point SC2PATH "
            f"at the game, {_OR_SIMULATE}"
        )
    executable = max(builds, key=lambda path: int(path.name[4:])) / _EXECUTABLE
    if not executable.is_file():
        raise InputError(
            f"StarCraft II is incomplete: {executable} is missing; move {folder} away and run "
            f"install_sc2.sh, {_OR_SIMULATE}"
        )
    if not os.access(executable, os.X_OK):
        raise InputError(
            f"{executable} cannot be run; use chmod +x on it, or move the game to a disk that "
            "allows programs"
        )


def _check_smac_package() -> None:
    spec = importlib.util.find_spec("smac")
    if spec is None or spec.origin is None:  # no origin: only a folder of that name
        raise InputError(
            f"SMAC is not installed for {sys.executable}; run install_sc2.sh "
            f"('pip install smac' gives an unrelated package), {_OR_SIMULATE}"
        )
    package = Path(spec.origin).parent
    if not (package / "env" / "starcraft2").is_dir():
        raise InputError(
            f"the 'smac' in {package} is not the StarCraft Multi-Agent Challenge (PyPI's smac is "
            "an unrelated optimiser); run 'pip uninstall smac', then install_sc2.sh"
        )
