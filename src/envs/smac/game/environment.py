"""The batched interface over real StarCraft II games."""

import logging
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.envs.base import Engine, Environment, Step, Task, checked_actions
from sd_cql.envs.smac.game.game import Game, GameLostError
from sd_cql.envs.smac.game.installation import check_installation, check_maps
from sd_cql.envs.smac.game.pool import GamePool, GameSettings
from sd_cql.envs.smac.game.registry import package_of, registry_entry
from sd_cql.utils.errors import InputError, RunError

ATTEMPTS = 3  # at one episode, before giving up
SPAWN_SECONDS = 60.0  # for a loaded map to show its units

_VIEW = ("obs", "state", "avail_actions")
_log = logging.getLogger(__name__)


class StarCraftEnvironment(Environment):
    """Plays as many episodes at once as the pool has games; the rest start as those finish.

    A game is held only while its episode runs, so environments can take turns on one pool.
    """

    def __init__(
        self,
        task: Task,
        n_envs: int,
        pool: GamePool,
        owns_pool: bool = False,
        *,
        records: bool = True,
    ) -> None:
        check_maps([task])
        super().__init__(task, n_envs)
        self._pool = pool
        self._owns_pool = owns_pool
        self._records = records
        self._package = package_of(task)
        self._games: dict[int, Game] = {}  # by episode
        self._waiting: deque[int] = deque()
        self._failures = np.zeros(n_envs, np.int64)
        self._returns = np.zeros(n_envs)
        self._fields = self._blank_fields()
        self._previous: Step | None = None

    def reset(self) -> Step:
        self._hand_back_games()
        self._waiting = deque(range(self.n_envs))
        self._failures[:] = 0
        self._returns[:] = 0
        self._fields = self._blank_fields()
        return self._start_waiting_episodes()

    def step(self, actions: ArrayLike) -> Step:
        chosen = checked_actions(actions, self._previous)
        if not all(game.ready for game in self._games.values()):
            raise InputError("these StarCraft II games were closed; make a new environment")
        self._previous = None  # if this step is interrupted, only a reset can follow
        self._fields["reward"][:] = 0
        self._fields["first"][:] = False
        for episode, game in self._games.items():
            game.send("step", chosen[episode].tolist())
        for episode in list(self._games):
            if self._receive(episode):
                self._returns[episode] += self._fields["reward"][episode]
                if self._fields["done"][episode]:
                    self._pool.hand_back(self._games.pop(episode))
        return self._start_waiting_episodes()

    def close(self) -> None:
        """Hand the games back and save their replays, if asked; close the pool if it is ours."""
        try:
            self._hand_back_games()
            self._pool.save_replays(self.task.name)
        finally:
            if self._owns_pool:
                self._pool.close()

    def _start_waiting_episodes(self) -> Step:
        """Give every free game an episode, then show the batch."""
        while starting := self._borrow_games():
            for episode in starting:
                seed, entry = self._pool.next_seed(), registry_entry(self.task)
                self._games[episode].send(
                    "begin", self.task.name, entry, seed, SPAWN_SECONDS, self._records
                )
            for episode in starting:
                if self._receive(episode):
                    self._fields["first"][episode] = True
                    self._fields["reward"][episode] -= self._returns[episode]
                    self._returns[episode] = 0
                    if self._pool.settings.save_replay:
                        self._pool.keep_replays(self._games[episode])
        if self._waiting and not self._games:
            raise InputError(
                f"all {self._pool.settings.processes} games are in another environment's episodes; "
                "finish or close that environment first"
            )
        self._previous = Step(**{name: array.copy() for name, array in self._fields.items()})
        return self._previous

    def _borrow_games(self) -> list[int]:
        """The waiting episodes that got a game."""
        starting = []
        while self._waiting and (game := self._pool.borrow(self.task.name, self._package)):
            starting.append(self._waiting.popleft())
            self._games[starting[-1]] = game
        return starting

    def _receive(self, episode: int) -> bool:
        """Store what an episode's game answers. If it died, queue the episode again instead."""
        try:
            answer = self._games[episode].receive()
        except GameLostError as error:
            self._queue_again(episode, str(error))
            return False
        for name in _VIEW:
            found, expected = np.shape(answer[name]), self._fields[name].shape[1:]
            if found != expected:
                raise InputError(
                    f"SMAC gives {self.task.name} {name} of shape {found}, not {expected}; this "
                    "SMAC has been modified, so run install_sc2.sh --replace-smac for the original"
                )
        for name, value in answer.items():
            self._fields[name][episode] = value
        return True

    def _queue_again(self, episode: int, reason: str) -> None:
        self._pool.hand_back(self._games.pop(episode))
        self.crashes += 1
        self._failures[episode] += 1
        if self._failures[episode] == ATTEMPTS:
            self._hand_back_games()
            raise RunError(
                f"StarCraft II failed {ATTEMPTS} times in one episode of {self.task.name}, "
                f"which was not scored: {reason}"
            )
        _log.warning("StarCraft II failed on %s; replaying the episode: %s", self.task.name, reason)
        # Its place in the pool is free again, so it restarts within this very step.
        self._waiting.appendleft(episode)

    def _hand_back_games(self) -> None:
        self._previous = None
        while self._games:
            self._pool.hand_back(self._games.popitem()[1])

    def _blank_fields(self) -> dict[str, NDArray[Any]]:
        """The fields of a Step in which no episode has started."""
        layout, n_envs = self.task.layout, self.n_envs
        avail_actions = np.zeros((n_envs, layout.n_agents, layout.n_actions), np.bool_)
        avail_actions[..., 0] = True
        return {
            "obs": np.zeros((n_envs, layout.n_agents, layout.obs_size), np.float32),
            "state": np.zeros((n_envs, layout.state_size), np.float32),
            "avail_actions": avail_actions,
            "reward": np.zeros(n_envs, np.float32),
            **{name: np.zeros(n_envs, np.bool_) for name in ("done", "won", "first")},
        }


class GameEngine(Engine):
    def __init__(self, settings: GameSettings, seed: int, tasks: Sequence[Task]) -> None:
        super().__init__("sc2", "StarCraft II", self.make)
        check_installation(tasks)
        self._pool = GamePool(settings, seed, *map(package_of, tasks[:1]))

    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        return StarCraftEnvironment(task, n_envs, self._pool, owns_pool=last)

    def make_for_training(self, task: Task, n_envs: int, seed: int) -> Environment:
        return StarCraftEnvironment(task, n_envs, self._pool, records=False)

    def close(self) -> None:
        self._pool.close()
