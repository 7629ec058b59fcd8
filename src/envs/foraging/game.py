"""One episode in the lbforaging package, behind PyMARL's methods."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import TaskSpec
from sd_cql.envs.adapters.spaces import Floats
from sd_cql.envs.foraging.tasks import CELL, LEVEL, side_of
from sd_cql.utils.extras import import_extra

_MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])  # north, south, west and east, as row, column


class ForagingGame:
    """The package plays by its own rules. The observations are made here, from its board.

    Its own list the foods that are left, so that their slots shift when one is eaten. Here a food
    keeps its slot for the whole episode, and is all zeros once eaten.
    """

    def __init__(self, task: TaskSpec, seed: int) -> None:
        self._layout, self._limit = task.layout, task.episode_limit
        self._seed: int | None = seed
        side, count = side_of(task), task.layout.n_agents
        self.env = environment_class()(
            players=count,
            min_player_level=1,
            max_player_level=2,
            min_food_level=1,
            max_food_level=None,
            field_size=(side, side),
            max_num_food=task.layout.n_enemies,
            sight=side,
            max_episode_steps=task.episode_limit,
            force_coop=False,
        )
        self._others = np.array([np.delete(np.arange(count), each) for each in range(count)])

    def reset(self) -> None:
        self.env.reset(seed=self._seed)
        self._seed = None
        placed = np.argwhere(self.env.field)
        # A slot that the package left empty points to a corner, where no food lies.
        self._food_cells = np.pad(placed, ((0, self._layout.n_enemies - len(placed)), (0, 0)))
        self._look()

    def step(self, actions: NDArray[np.int64]) -> tuple[float, bool, dict[str, bool]]:
        """The package calls its step limit a termination. Here it is a time-out."""
        _, rewards, done, _, _ = self.env.step(actions.tolist())
        self._look()
        won = not self.env.field.any()
        return sum(rewards), done, {"won": won, "episode_limit": not won}

    def get_obs(self) -> Floats:
        count = self._layout.n_agents
        players, foods = self._entities[:count], self._entities[count:]
        seen = np.concatenate([foods[None].repeat(count, 0), players[self._others]], axis=1)
        offsets, levels = seen[..., :2] - players[:, None, :2], seen[..., 2:]
        tokens = np.concatenate([offsets, np.abs(offsets).sum(-1, keepdims=True), levels], axis=-1)
        beside = ((self._cells[:, None] + _MOVES)[:, :, None] == self._cells).all(-1).any(-1)
        columns = players[:, 2:], beside, (tokens * (levels > 0)).reshape(count, -1)
        obs: Floats = np.hstack(columns)
        return obs

    def get_state(self) -> Floats:
        return self._entities.ravel()

    def get_avail_actions(self) -> NDArray[np.bool_]:
        """The package's valid actions: no move onto food or off the board, and no idle load."""
        ahead = self._cells[:, None] + _MOVES
        within = ahead.clip(0, len(self.env.field) - 1)
        is_food = self.env.field[within[..., 0], within[..., 1]] > 0
        available = np.ones((len(ahead), 6), np.bool_)
        available[:, 1:5], available[:, 5] = (ahead == within).all(-1) & ~is_food, is_food.any(1)
        return available

    def close(self) -> None:
        self.env.close()

    def _look(self) -> None:
        """The x, y and level of each player and then of each food."""
        self._cells = np.array([each.position for each in self.env.players])
        cells = np.concatenate([self._cells, self._food_cells])
        levels = [each.level for each in self.env.players]
        levels += self.env.field[tuple(self._food_cells.T)].tolist()
        rows = np.column_stack([cells[:, 1], len(self.env.field) - 1 - cells[:, 0], levels])
        self._entities: Floats = (rows * (rows[:, 2:] > 0) * (CELL, CELL, LEVEL)).astype(np.float32)


@cache
def environment_class() -> Any:
    base = import_extra("lbforaging.foraging", "lbf", "a foraging task").ForagingEnv
    # Its observations take most of its time, and are not used.
    return type(base.__name__, (base,), {"_make_gym_obs": lambda self: ()})
