"""A user's function as the behaviour policy of a dataset."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.base import Environment, Step, Task
from sd_cql.envs.behaviour import BATCH_EPISODES, Behaviour, RolloutBatch
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import plain

_FORM = "a function of (obs, avail_actions, rng) that returns an action for each agent"


def own_policy(name: str) -> Behaviour:
    """`name` is MODULE:NAME, of a function or of a class whose instances are such functions."""
    if ":" not in name or name.partition(":")[0].endswith(".py"):
        raise InputError(f"--policy {name} names no function; write MODULE:NAME, without .py")
    try:
        player = pkgutil.resolve_name(name)
    except InputError:
        raise
    except Exception as error:  # the user's module may raise anything
        cause = plain(f"{type(error).__name__}: {error}")
        raise InputError(
            f"--policy {name} cannot be loaded ({cause}); correct it, and install the module or "
            "put its folder on PYTHONPATH"
        ) from error
    if not callable(player):
        raise InputError(f"--policy {name} is no function; give {_FORM}")
    return _OwnBehaviour(name, player)


@dataclass(frozen=True)
class _OwnBehaviour(Behaviour):
    description: str
    player: Callable[..., Any]

    def batches(self, task: Task, quality: str, count: int) -> Iterator[RolloutBatch]:
        for first in range(0, count, BATCH_EPISODES):
            yield RolloutBatch(min(BATCH_EPISODES, count - first), partial(_OwnPolicy, self))

    def label(self, quality: str) -> str:
        return self.description


class _OwnPolicy:
    """Calls the function once for each running episode. A class gets an instance an episode."""

    def __init__(self, behaviour: _OwnBehaviour, seed: int) -> None:
        self._name, self._player = behaviour.description, behaviour.player
        self._rng = np.random.default_rng(seed)

    def reset(self, env: Environment) -> None:
        self._calls: dict[int, Callable[..., Any]] = {}

    def act(self, step: Step) -> NDArray[np.int64]:
        actions = np.zeros(step.avail_actions.shape[:2], np.int64)
        for episode in np.flatnonzero(~step.done).tolist():
            if step.first[episode]:
                self._calls[episode] = self._new_call()
            if call := self._calls.get(episode):  # or else it has not begun
                available, playing = step.avail_actions[episode], step.living[episode]
                chosen = call(step.obs[episode].copy(), available.copy())
                actions[episode] = self._checked(chosen, available, playing)
        return actions

    def _new_call(self) -> Callable[..., Any]:
        call: Any = self._player() if inspect.isclass(self._player) else self._player
        for added in ({"rng": self._rng}, {}):
            with suppress(TypeError):
                inspect.signature(call).bind("obs", "avail_actions", **added)
                return partial(call, **added)
        with suppress(TypeError):  # the generator has another name
            inspect.signature(call).bind("obs", "avail_actions", "rng")
            return lambda obs, available: call(obs, available, self._rng)
        raise InputError(f"--policy {self._name} takes other arguments; give {_FORM}")

    def _checked(
        self, chosen: Any, available: NDArray[np.bool_], playing: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        """What is chosen for an agent that is out of play does not matter."""
        actions = np.array(chosen, ndmin=1)
        if actions.shape != playing.shape or actions.dtype.kind not in "iu":
            raise InputError(
                f"--policy {self._name} returned {actions.dtype} of shape {actions.shape}; return "
                f"a whole number for each of the {len(playing)} agents"
            )
        actions = np.where(playing, actions, 0)
        for agent, action in enumerate(actions.tolist()):
            if not (0 <= action < available.shape[1] and available[agent, action]):
                raise InputError(
                    f"--policy {self._name} chose action {action}, which agent {agent} does not "
                    "have in that step; choose among avail_actions"
                )
        return actions.astype(np.int64)
