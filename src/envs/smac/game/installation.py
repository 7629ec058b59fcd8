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
from sd_cql.envs.smac.game.registry import package_of
from sd_cql.envs.smac.tasks import scenario_of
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
    packages = sorted(set(map(package_of, tasks))) or ["smac"]
    for package in packages:
        _check_smac_package() if package == "smac" else _check_smacv2_package()
    check_maps(tasks)
    for package in packages:
        check_smac_loads(package=package)


def check_maps(tasks: Sequence[Task]) -> None:
    """Raise InputError that names every task without a map file."""
    folder = game_folder() / "Maps" / "SMAC_Maps"
    maps = {each.file_name: each for each in map(scenario_of, tasks)}
    absent = {name: each for name, each in maps.items() if not os.access(folder / name, os.R_OK)}
    problems = []
    if missing := [name for name, each in absent.items() if each.is_published]:
        flag = " --smacv2" * any(each.row.is_v2 for each in absent.values())
        problems.append(
            f"{folder} lacks {', '.join(missing)}; run install_sc2.sh{flag} to add the maps"
        )
    if unknown := [each.name for each in absent.values() if not each.is_published]:
        problems.append(
            f"StarCraft II has no map for {', '.join(unknown)}; put {unknown[0]}.SC2Map in "
            f"{folder}, {_OR_SIMULATE}"
        )
    if problems:
        raise InputError("; also, ".join(problems))


def check_smac_loads(game_version: str | None = None, package: str = "smac") -> None:
    """Import SMAC in a worker, as playing does, and have it look for this version of the game."""
    game = Game(game_folder(), game_version=game_version, package=package)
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


def _check_smacv2_package() -> None:
    if not ((spec := importlib.util.find_spec("smacv2")) and spec.origin):
        raise InputError(
            f"SMACv2 is not installed for {sys.executable}; run install_sc2.sh --smacv2, "
            + _OR_SIMULATE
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
