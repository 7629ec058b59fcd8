"""Objects that each play one episode, in PyMARL's, PettingZoo's or Gymnasium's style."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.episodes import living_agents, without_absent_targets
from sd_cql.envs.adapters.from_gymnasium import TupleEnv, is_gymnasium
from sd_cql.envs.adapters.from_pettingzoo import ParallelGame
from sd_cql.envs.adapters.spaces import fault
from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.utils.errors import InputError

Maker = Callable[[str, int], Any]  # from a task's name and a seed

MOST_STEPS = 10_000  # an environment that plays on for longer is taken never to end
_METHODS = ("reset", "step", "get_obs")


class BatchedEnvironment(Environment):
    """One object for each episode. Its seed does not depend on `n_envs`."""

    has_wins = False  # until an `info` says whether an episode was won

    def __init__(self, task: Task, n_envs: int, seed: int, make: Maker) -> None:
        super().__init__(task, n_envs)
        self._shown: Step | None = None
        self._games: list[Any] = []
        self._rebuild_state = partial(task.suite.state_from_observations, task)
        with ExitStack() as opened:
            for own_seed in (np.random.SeedSequence(seed).generate_state(n_envs) >> 1).tolist():
                game = make(task.name, own_seed)
                if callable(getattr(game, "close", None)):
                    opened.callback(game.close)
                if hasattr(game, "possible_agents"):
                    game = ParallelGame(game, task, own_seed)
                elif is_gymnasium(game):
                    game = ParallelGame(TupleEnv(game, task.name), task, own_seed, "sum")
                if lacking := [m for m in _METHODS if not callable(getattr(game, m, None))]:
                    raise self._fault(f"has no {lacking[0]}()", f"give it {', '.join(_METHODS)}")
                self._games.append(game)
            self._opened = opened.pop_all()

    def reset(self) -> Step:
        self._steps = 0
        self._views = []
        for game in self._games:
            game.reset()
            self._views.append(self._view(game, running=True))
        return self._show(np.zeros(self.n_envs, np.float32), *np.zeros((3, self.n_envs), np.bool_))

    def step(self, actions: ArrayLike) -> Step:
        chosen = checked_actions(actions, self._shown)
        assert self._shown is not None
        reward = np.zeros(self.n_envs, np.float32)
        done, won, truncated = np.array([self._shown.done, self._shown.won, self._shown.truncated])
        for place in np.flatnonzero(~done):
            game = self._games[place]
            outcome = self._outcome(game.step(chosen[place].copy()))
            reward[place], done[place], won[place], truncated[place] = outcome
            self._views[place] = self._view(game, running=not done[place])
        self._steps += 1
        if self._steps >= self.task.episode_limit and not done.all():
            raise self._fault(f"has not ended after {self._steps:,} steps", "give it a step limit")
        return self._show(reward, done, won, truncated)

    def close(self) -> None:
        self._opened.close()

    def _show(self, reward: NDArray[np.float32], *flags: NDArray[np.bool_]) -> Step:
        done, won, truncated = flags
        obs, state, available = map(np.stack, zip(*self._views, strict=True))
        first = np.full(self.n_envs, self._steps == 0)
        says = isinstance(self._games[0], ParallelGame)
        alive = np.array([game.get_alive() for game in self._games]) if says else None
        layout, masks = self.task.layout, available != 0
        if layout.family.target_presence is not None:
            alive = living_agents(alive, masks)  # an agent with no target left is in play
            masks = without_absent_targets(layout, obs, masks)
        self._shown = Step(obs, state, masks, reward, done, won, first, truncated, alive)
        return self._shown

    def _view(self, game: Any, running: bool) -> list[NDArray[np.float32]]:
        layout = self.task.layout
        obs = self._numbers("get_obs()", game.get_obs(), (layout.n_agents, layout.obs_size))
        state = game.get_state() if hasattr(game, "get_state") else None
        if state is None or np.size(state) != layout.state_size:
            rebuilt = self._rebuild_state(obs)
            state = state if rebuilt is None else rebuilt
        if state is None:
            fix = "add one, or describe the family's state as the agents' own columns"
            raise self._fault("has no state() or get_state()", fix)
        state = self._numbers("its state", state, (layout.state_size,))
        shape = layout.n_agents, layout.n_actions
        mask = game.get_avail_actions() if hasattr(game, "get_avail_actions") else np.ones(shape)
        available = self._numbers("get_avail_actions()", mask, shape)
        if ((available != 0) & (available != 1)).any():
            cause = "gives other numbers than 0 and 1 as get_avail_actions()"
            raise self._fault(cause, "give 1 for an available action, and 0 for any other")
        if running and not available.any(axis=-1).all():
            raise self._fault("leaves an agent no action", "let one out of play have the first")
        return [obs, state, available]

    def _outcome(self, returned: object) -> tuple[float, bool, bool, bool]:
        match returned:
            case (_, reward, terminated, truncated, Mapping() as info):  # EPyMARL's form
                flags = {"step()'s terminated": terminated, "step()'s truncated": truncated}
                ended, is_cut = (bool(self._numbers(k, value, ())) for k, value in flags.items())
                info = {"episode_limit": not ended, **info}
                return self._outcome((reward, ended or is_cut, info))
            case (reward, done, Mapping() as info):
                self.flags_time_outs |= "episode_limit" in info
                self.has_wins |= "won" in info or "battle_won" in info
                won = info.get("won", info.get("battle_won", False))
                parts = {"step()'s reward": reward, "step()'s done": done, "step()'s won": won}
                reward, done, won = (self._numbers(k, value, ()) for k, value in parts.items())
                cut = self._numbers("step()'s episode_limit", info.get("episode_limit", False), ())
                return float(reward), bool(done), bool(done and won), bool(done and cut)
        raise self._fault("gives something else from step()", "return (reward, done, info)")

    def _numbers(self, source: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """A copy of `value`, which the user's code may go on to change."""
        try:
            with np.errstate(over="ignore"):
                array = np.array(value, np.float32)
        except (TypeError, ValueError):
            array = np.full(shape, np.nan, np.float32)
        if array.shape != shape:
            cause = f"gives shape {array.shape} as {source}, not {shape}"
            raise self._fault(cause, "correct it, or the family's layout")
        if not np.isfinite(array).all():
            cause = f"gives NaN, infinity or no array of numbers as {source}"
            raise self._fault(cause, f"return finite numbers of shape {shape}")
        return array

    def _fault(self, cause: str, fix: str) -> InputError:
        return fault(self.task.name, cause, fix)


def check_shapes(tasks: Sequence[Task]) -> None:
    """Open an episode of each task, so that a wrong shape is refused before any training."""
    for task in tasks:
        with task.suite.make_env(task, 1, 0) as env:
            env.reset()
