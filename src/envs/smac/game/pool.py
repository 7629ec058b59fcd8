"""A bounded set of StarCraft II processes, lent out one episode at a time."""

import logging
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sd_cql.envs.smac.game.game import Game, GameLostError
from sd_cql.envs.smac.game.installation import check_smac_loads, game_folder
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic, can_write_in
from sd_cql.utils.text import plain

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GameSettings:
    """How the real game is run.

    Attributes:
        processes: The most games alive at any time.
        difficulty: SMAC's level for the opponent, "1" to "9" or "A".
        game_version: Such as "4.10"; None takes the newest one installed.
        replay_dir: Where replays go; None means the game's own Replays folder.
    """

    processes: int = 4
    difficulty: str = "7"
    game_version: str | None = None
    save_replay: bool = False
    replay_dir: Path | None = None


class GamePool:
    """Games are launched when first needed and then kept, also from one map to the next."""

    def __init__(self, settings: GameSettings, seed: int, package: str = "smac") -> None:
        self.settings = settings
        self._installation = game_folder()
        self._replay_dir = (
            Path(settings.replay_dir or self._installation / "Replays").expanduser().absolute()
        )
        self._generator = np.random.default_rng(seed)
        self._idle: list[Game] = []
        self._lent: list[Game] = []
        self._closed = False
        if settings.game_version:
            check_smac_loads(settings.game_version, package)
        if settings.save_replay:
            _check_writable(self._replay_dir)

    def next_seed(self) -> int:
        """A seed in the game's range, so that no two matches repeat each other."""
        return int(self._generator.integers(2**32))

    def borrow(self, map_name: str, package: str = "smac") -> Game | None:
        """A game for one episode, if possible one that has the map loaded; None if all are out."""
        if self._closed:
            raise InputError("these StarCraft II games were closed; make a new environment")
        for game in [each for each in self._idle if each.package != package]:
            self._idle.remove(game)  # one process cannot import both
            game.stop()
        if self._idle:
            game = max(self._idle, key=lambda game: game.map_name == map_name)
            self._idle.remove(game)
        elif len(self._lent) < self.settings.processes:
            settings = self.settings
            game = Game(
                self._installation,
                settings.difficulty,
                settings.game_version,
                settings.save_replay,
                package,
            )
        else:
            return None
        self._lent.append(game)
        game.map_name = map_name
        return game

    def hand_back(self, game: Game) -> None:
        """Take a game back. One that died, or was interrupted in a command, is discarded."""
        if game not in self._lent:  # the pool was closed first
            return
        self._lent.remove(game)
        if game.ready:
            self._idle.append(game)
        else:
            game.stop()

    def save_replays(self, map_name: str | None = None) -> None:
        """If the settings ask for it, save the replays of the idle games on this map, or on any."""
        if not self.settings.save_replay:
            return
        games = [game for game in self._idle if game.ready and map_name in (None, game.map_name)]
        for game in games:
            game.send("leave_map")
        try:
            for game in games:
                try:
                    game.receive()
                    self.keep_replays(game)
                except GameLostError as error:
                    _log.warning("A replay of %s was lost with its game: %s", game.map_name, error)
        finally:
            for game in games:
                if not game.ready:
                    self._idle.remove(game)
                    game.stop()

    def keep_replays(self, game: Game) -> None:
        """Move out the replays that a game has saved. SMAC's names alone would collide."""
        for replay in game.folder.glob("*.SC2Replay"):
            target = self._replay_dir / f"{replay.stem}_{uuid.uuid4().hex[:8]}{replay.suffix}"
            try:
                with atomic(target) as draft:
                    shutil.copyfile(replay, draft)
                say(plain(f"Saved a replay to {target}"))
            except OSError as error:
                _log.warning("The replay %s could not be written: %s", target, error)
            replay.unlink()

    def close(self) -> None:
        """Save the outstanding replays and end every game. Closing twice is harmless."""
        self._closed = True
        for game in list(self._lent):
            self.hand_back(game)
        try:
            self.save_replays()
        finally:
            while self._idle:
                self._idle.pop().stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _check_writable(folder: Path) -> None:
    if not can_write_in(folder):
        raise InputError(
            f"replays cannot be written to {folder}; set env_args.replay_dir to a writable folder"
        )
