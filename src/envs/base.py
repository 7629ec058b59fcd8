"""The batched interface that every environment offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.episodes import living_agents
from sd_cql.components.layout import TaskSpec
from sd_cql.utils.errors import InputError

if TYPE_CHECKING:
    from sd_cql.envs.suite import Suite


@dataclass(frozen=True)
class Task(TaskSpec):
    """What is known of a task without playing it."""

    suite: "Suite" = field(compare=False, repr=False)
    best_return: float | None = None  # None if unknown

    @property
    def n_initial_states(self) -> int | None:
        """For a task that is a list of fixed initial states, their number. A test plays each."""
        return None

    def starting_from(self, numbers: Sequence[int]) -> Self:
        """Such a task with only these initial states, in this order."""
        raise NotImplementedError

    def check_data(self, path: Path, initial_states: Any) -> None:
        self.suite.check_data(self, path, initial_states)


@dataclass(frozen=True, eq=False)
class Step:
    """What all episodes of a batch show after a reset or a step. Later steps leave it intact.

    A finished episode stays frozen: reward 0, actions ignored, `won` kept.

    `first` marks an episode's first step. An engine with fewer games than episodes starts
    some late (until then their agents have only action 0), and starts an episode again when its
    game crashes. The reward of such a restart takes back the lost attempt's, so sums stay right.
    """

    obs: NDArray[np.float32]  # [env, agent, feature]
    state: NDArray[np.float32]  # [env, feature]
    avail_actions: NDArray[np.bool_]  # [env, agent, action]
    reward: NDArray[np.float32]  # [env]
    done: NDArray[np.bool_]  # [env]
    won: NDArray[np.bool_]  # [env]
    first: NDArray[np.bool_]  # [env]
    truncated: NDArray[np.bool_] | None = None  # [env]: done, but to be bootstrapped
    alive: NDArray[np.bool_] | None = None  # [env, agent], if the environment says; see `living`

    @property
    def living(self) -> NDArray[np.bool_]:
        """Which agents are in play, [env, agent]. The others have only the first action."""
        return living_agents(self.alive, self.avail_actions)


class Environment(ABC):
    """`n_envs` episodes of one task, played side by side."""

    has_wins = True  # if not, a policy is scored by its return

    def __init__(self, task: Task, n_envs: int) -> None:
        self.task = task
        self.n_envs = n_envs
        self.crashes = 0  # episodes started again because their game died

    @abstractmethod
    def reset(self) -> Step:
        """Start `n_envs` new episodes."""

    @abstractmethod
    def step(self, actions: ArrayLike) -> Step:
        """Play one step. `actions` holds integers, [env, agent]."""

    def close(self) -> None:  # noqa: B027 - most environments hold nothing
        """Release whatever the environment holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@dataclass
class Engine:
    """Makes environments, and holds what they share until it is closed."""

    name: str
    description: str  # completes "Win rates in ..."
    make_env: Callable[[Task, int, int], Environment]  # from a task, n_envs and a seed
    simulator_version: int | None = None

    def make(self, task: Task, n_envs: int, seed: int, *, last: bool = False) -> Environment:
        """A new environment. Closing the `last` one closes the engine."""
        return self.make_env(task, n_envs, seed)

    def make_for_training(self, task: Task, n_envs: int, seed: int) -> Environment:
        """One for rollouts, of which nothing is recorded."""
        return self.make(task, n_envs, seed)

    def close(self) -> None:
        """Release whatever the engine holds."""


class Policy(Protocol):
    """Anything that can play: a trained policy or a script."""

    def reset(self, env: Environment) -> None:
        """Clear any hidden state and get ready for this environment."""

    def act(self, step: Step) -> NDArray[np.int64]:
        """Choose available actions, [env, agent]."""


def checked_actions(actions: ArrayLike, previous: Step | None) -> NDArray[np.int64]:
    """`actions` as integers, [env, agent], zeroed in finished episodes and available elsewhere."""
    if previous is None:
        raise InputError("step() was called before reset(); call reset() first")
    chosen = np.asarray(actions)
    n_envs, n_agents, n_actions = previous.avail_actions.shape
    if chosen.shape != (n_envs, n_agents) or chosen.dtype.kind not in "iu":
        raise InputError(
            f"actions must be integers of shape ({n_envs}, {n_agents}), "
            f"not {chosen.dtype} of shape {chosen.shape}"
        )
    running = ~previous.done[:, None]
    chosen = chosen.astype(np.int64) * running
    within = chosen.clip(0, n_actions - 1)
    offsets = np.arange(0, chosen.size * n_actions, n_actions).reshape(chosen.shape)
    refused = running & ((chosen != within) | ~previous.avail_actions.take(offsets + within))
    if refused.any():
        env, agent = np.argwhere(refused)[0]
        raise InputError(
            f"action {chosen[env, agent]} is not available to agent {agent} in episode {env}; "
            "choose among step.avail_actions"
        )
    return chosen
