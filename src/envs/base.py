"""The batched interface that every environment offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.errors import InputError
from sd_cql.components.layout import Layout


@dataclass(frozen=True)
class Task:
    """What is known of a task without playing it."""

    name: str
    layout: Layout
    episode_limit: int
    best_return: float = 20  # SMAC scales every map's rewards to this

    @property
    def openings(self) -> int | None:
        """For a task that is a list of fixed openings, their number. A test plays each once."""
        return None

    @property
    def limit_is_terminal(self) -> bool:
        """Whether nothing follows the step limit, or it only cuts an episode short."""
        return True


@dataclass(frozen=True, eq=False)
class Step:
    """What all episodes of a batch show after a reset or a step. Later steps leave it intact.

    A finished episode stays frozen: reward 0, actions ignored, `won` kept.

    `first` marks an episode's opening step. An engine with fewer games than episodes starts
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


class Environment(ABC):
    """`n_envs` episodes of one task, played side by side."""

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


class Team(Protocol):
    """Anything that can play: a trained policy or a script."""

    def reset(self, env: Environment) -> None:
        """Forget all history and get ready for this environment."""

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
