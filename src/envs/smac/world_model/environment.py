"""Imagined battles behind the batched environment interface."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sd_cql.components.layout import Kind, Layout
from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.envs.smac.world_model import dynamics, observation
from sd_cql.envs.smac.world_model.features import FEATURES, N_FEATURES
from sd_cql.envs.smac.world_model.logs import SIDES, columns, state_columns, type_names
from sd_cql.envs.smac.world_model.reward import Reward
from sd_cql.envs.smac.world_model.units import UNIT, Floats, Integers, Physics

NO_ROWS = np.zeros((0, 0, 0), np.float32)


class Fitted(NamedTuple):
    """A battle model as arrays."""

    physics: Physics
    weights: dynamics.Weights
    reward: Reward


class ImaginedBattles(Environment):
    """`draw` gives the first rows, [episode, unit, column], and the kinds, [episode, unit]."""

    def __init__(
        self,
        task: Task,
        n_envs: int,
        seed: int,
        model: Fitted,
        draw: Callable[[int, np.random.Generator], tuple[Floats, Integers]],
    ) -> None:
        super().__init__(task, n_envs)
        self._model, self._draw, self._generator = model, draw, np.random.default_rng(seed)
        self._battles = np.zeros((n_envs, task.layout.n_agents + task.layout.n_enemies), UNIT)
        self._scratch, self._columns = new_scratch(task.layout), columns_of(task.layout)
        self._shown: Step | None = None

    def reset(self) -> Step:
        layout, count = self.task.layout, self.n_envs
        openings, kinds = self._draw(count, self._generator)
        dynamics.begin_battles(self._battles, layout.n_agents, openings, kinds)
        self._scales = self._model.reward.scales(openings, kinds, layout.n_agents)
        self._stock = self._take_stock()
        self._steps = 0
        step = Step(
            obs=np.empty((count, layout.n_agents, layout.obs_size), np.float32),
            state=np.empty((count, layout.state_size), np.float32),
            avail_actions=np.empty((count, layout.n_agents, layout.n_actions), bool),
            reward=np.zeros(count, np.float32),
            done=np.zeros(count, bool),
            won=np.zeros(count, bool),
            first=np.ones(count, bool),
        )
        return self._show(step, np.arange(count))

    def step(self, actions: ArrayLike) -> Step:
        last = self._shown
        chosen = np.ascontiguousarray(checked_actions(actions, last))
        assert last is not None
        (physics, weights, reward), running = self._model, np.flatnonzero(~last.done)
        seed = int(self._generator.integers(2**31))
        dynamics.step_battles(
            physics, weights, self._scratch, self._battles, running, chosen, NO_ROWS, NO_ROWS, seed
        )
        self._steps += 1
        before, self._stock = self._stock, self._take_stock()
        left, allies, enemies = self._stock.T
        won, lost = (allies > 0) & (enemies == 0), allies == 0
        for_win, for_defeat, for_step = reward.events
        earned = (before[:, 0] - left + for_win * won + for_defeat * lost + for_step) * self._scales
        step = Step(
            obs=last.obs.copy(),
            state=last.state.copy(),
            avail_actions=last.avail_actions.copy(),
            reward=(earned * ~last.done).astype(np.float32),
            done=won | lost | (self._steps >= self.task.episode_limit),
            won=won,
            first=np.zeros(self.n_envs, bool),
        )
        return self._show(step, running)

    def hidden_state(self, envs: Integers) -> Floats:
        hidden = np.empty((len(envs), self._battles.shape[1], len(observation.HIDDEN)), np.float32)
        observation.reveal(self._model.physics, self._battles, envs, hidden)
        return hidden

    def _take_stock(self) -> Floats:
        stock = np.empty((self.n_envs, 3), np.float32)
        observation.take_stock(self._model.physics, self._battles, self._model.reward.losses, stock)
        return stock

    def _show(self, step: Step, running: Integers) -> Step:
        shown = step.obs, step.state, step.avail_actions
        observation.observe_battles(
            self._model.physics, self._columns, self._battles, running, *shown
        )
        self._shown = step
        return step


def new_scratch(layout: Layout) -> dynamics.Scratch:
    sizes = N_FEATURES, (1, dynamics.WIDTH), layout.n_agents + layout.n_enemies + 4
    row, *others = (np.zeros(size, np.float32) for size in sizes)
    return dynamics.Scratch(row, row.view(FEATURES), *others)


@cache
def columns_of(layout: Layout) -> observation.Columns:
    types = type_names(layout.family)

    def observed(kind: Kind, names: tuple[str, ...]) -> Integers:
        return columns(
            layout.obs_columns(kind), layout.family.observed_names(kind), [*names, *types]
        )

    own, seen = observed("own", observation.OWN), [observed(e, observation.SEEN) for e in SIDES]
    state = state_columns(layout, [*observation.STATE, *types])
    return observation.Columns(own[0], np.concatenate(seen), state)
