"""Games in the overcooked-ai package, behind the batched environment interface."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.envs.overcooked.kitchen import HEADINGS, Cook, Item, Kitchen, Moment, state_of
from sd_cql.envs.overcooked.package import open_game

_ACTIONS = ((0, 0), *HEADINGS, "interact")
_SOUP_REWARD = 20  # in the package


class OvercookedEnvironment(Environment):
    """The team earns 1 for each soup that it serves. Nothing in a game is random."""

    has_wins = False

    def __init__(self, task: Task, n_envs: int) -> None:
        super().__init__(task, n_envs)
        self._game = open_game(task.name)
        self._kitchen = Kitchen(self._game.terrain_mtx)
        self._shown: Step | None = None

    def reset(self) -> Step:
        self._states = [self._game.get_standard_start_state() for _ in range(self.n_envs)]
        self._steps = 0
        return self._show([0] * self.n_envs)

    def step(self, actions: ArrayLike) -> Step:
        chosen, soups = checked_actions(actions, self._shown), [0] * self.n_envs
        if self._steps < self.task.episode_limit:
            self._steps += 1
            for place, pair in enumerate(chosen):
                joint = [_ACTIONS[each] for each in pair]
                self._states[place], infos = self._game.get_state_transition(
                    self._states[place], joint
                )
                soups[place] = sum(infos["sparse_reward_by_agent"]) // _SOUP_REWARD
        return self._show(soups)

    def _show(self, soups: list[int]) -> Step:
        obs = self._kitchen.observations([_moment(each) for each in self._states])
        done = np.full(self.n_envs, self._steps >= self.task.episode_limit)
        self._shown = Step(
            obs=obs,
            state=state_of(obs),
            avail_actions=np.ones((*obs.shape[:2], len(_ACTIONS)), np.bool_),
            reward=np.array(soups, np.float32),
            done=done,
            won=np.zeros(self.n_envs, np.bool_),
            first=np.full(self.n_envs, self._steps == 0),
            truncated=done,
        )
        return self._shown


def _moment(state: Any) -> Moment:
    cooks = [
        Cook(each.position, each.orientation, each.held_object and each.held_object.name)
        for each in state.players
    ]
    return Moment(cooks, [_item(each) for each in state.objects.values()])


def _item(item: Any) -> Item:
    if item.name != "soup":
        return Item(item.position, item.name)
    cooked = 0 if item.is_idle else item.cook_time - item.cook_time_remaining
    return Item(item.position, item.name, len(item.ingredients), cooked)
