"""`fires-N`: N firefighters and N fires on a street. One who stands at a fire can put it out."""

import re
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql import InputError
from sd_cql.plugins import Block, Environment, Family, Layout, Range, Script, Step, Suite, Task

STEP_LIMIT = 10
WAIT, LEFT, RIGHT, FIRST_FIRE = range(4)
NOISE = {"expert": 0.0, "medium": 0.5}  # the chance of a random action

FAMILY = Family(
    name="street",
    observation=(
        Block("own", ("position",)),
        Block("enemy", ("burning", "offset")),  # once for each fire
        Block("ally", ("offset",)),  # once for each other firefighter
    ),
    state=(Block("ally", ("position",)), Block("enemy", ("burning", "position"))),
    fixed_actions=("wait", "left", "right"),
    attacks=True,  # then one action for each fire: put it out
    state_holds_actions=False,
)


class StreetSuite(Suite):
    class Settings(Suite.Settings):
        street_length: Annotated[int, Range(2, 100)] = 8

    description = "the example's street of fires"
    qualities = ("expert", "medium", "medium-expert")
    task_prefix = "fires"

    def find_task(self, name: str) -> Task:
        if not (found := re.fullmatch("fires-([1-9][0-9]?)", name)):
            raise InputError(f"unknown task {name!r}; choose fires-1 to fires-99")
        size = int(found[1])
        return Task(name, Layout(FAMILY, size, size), STEP_LIMIT, self, best_return=1)

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        return Street(task, n_envs, seed, self.settings.street_length)

    def behaviour(self, task: Task, *, scripted: bool = False) -> Script:
        return Script(Firefighters, lambda _, quality, count: np.full(count, NOISE[quality]), "1")


class Street(Environment):
    """Arrays are [env, firefighter or fire]. The team earns 1 for putting out every fire."""

    def __init__(self, task: Task, n_envs: int, seed: int, length: int) -> None:
        super().__init__(task, n_envs)
        self._length, self._size = length, task.layout.n_agents
        self._generator = np.random.default_rng(seed)

    def reset(self) -> Step:
        shape = self.n_envs, self._size
        self._agents, self._fires = self._generator.integers(self._length, size=(2, *shape))
        self._burning, self._steps = np.ones(shape, bool), 0
        return self._observe(np.zeros(self.n_envs))

    def step(self, actions: ArrayLike) -> Step:
        chosen = np.where(self._done[:, None], WAIT, actions)  # a finished episode stays frozen
        put_out = (chosen[..., None] == FIRST_FIRE + np.arange(self._size)).any(1) & self._burning
        self._burning &= ~put_out
        self._agents += (chosen == RIGHT).astype(int) - (chosen == LEFT)
        self._steps += 1
        return self._observe(put_out.mean(1))

    def _observe(self, reward: NDArray[np.float64]) -> Step:
        n_envs, size, burning = self.n_envs, self._size, self._burning
        agents, fires = self._agents / self._length, self._fires / self._length
        offsets = burning[:, None] * (fires[:, None] - agents[..., None])  # [env, agent, fire]
        seen = np.stack(np.broadcast_arrays(burning[:, None], offsets), axis=-1)
        allies = (agents[:, None] - agents[..., None])[:, ~np.eye(size, dtype=bool)]
        obs = [agents[..., None], seen.reshape(n_envs, size, -1), allies.reshape(n_envs, size, -1)]
        state = [agents, np.stack([burning, fires], axis=-1).reshape(n_envs, -1)]
        moves = [self._agents >= 0, self._agents > 0, self._agents < self._length - 1]
        at_fire = burning[:, None] & (self._agents[..., None] == self._fires[:, None])
        won = ~burning.any(1)
        self._done = won | (self._steps >= STEP_LIMIT)
        return Step(
            obs=np.concatenate(obs, axis=-1, dtype=np.float32),
            state=np.concatenate(state, axis=-1, dtype=np.float32),
            avail_actions=np.concatenate([np.stack(moves, axis=-1), at_fire], axis=-1),
            reward=reward.astype(np.float32),
            done=self._done,
            won=won,
            first=np.full(n_envs, self._steps == 0),
        )


class Firefighters:
    """Each walks to the nearest fire and puts it out. `noise` has a number for each episode."""

    def __init__(self, noise: NDArray[np.float64], seed: int) -> None:
        self._noise, self._generator = noise[:, None], np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        self._columns = env.task.layout.obs_columns("enemy")

    def act(self, step: Step) -> NDArray[np.int64]:
        burning, offsets = (step.obs[..., self._columns[start::2]] for start in (0, 1))
        nearest = np.where(burning, abs(offsets), np.inf).argmin(-1)
        offset = np.take_along_axis(offsets, nearest[..., None], -1)[..., 0]
        best = np.select([offset < 0, offset > 0], [LEFT, RIGHT], FIRST_FIRE + nearest)
        available = step.avail_actions
        uniform = np.where(available, self._generator.random(available.shape), -1).argmax(-1)
        return np.where(self._generator.random(best.shape) < self._noise, uniform, best)
