"""The batched interface that every environment offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.episodes import Episodes, living_agents
from sd_cql.components.layout import Block, TaskSpec
from sd_cql.config import values
from sd_cql.utils.errors import InputError


@dataclass(frozen=True)
class Task(TaskSpec):
    """What is known of a task without playing it."""

    suite: "TaskSource" = field(compare=False, repr=False)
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
    flags_time_outs = False  # whether `truncated` tells them, for a suite without step limits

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

    def hidden_state(self, envs: NDArray[np.int64]) -> NDArray[np.float32]:
        """What a world model knows of these episodes beyond the state, [env, entity, feature].

        The critic reads its `n_hidden_features`. The entities are the agents, then the enemies.
        """
        layout = self.task.layout
        return np.zeros((len(envs), layout.n_agents + layout.n_enemies, 0), np.float32)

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


class Recordings(NamedTuple):
    """Episodes that somebody recorded, and that a suite reads by itself."""

    episodes: Episodes
    description: str  # completes "episodes of ...", and credits their makers


class TaskSource(ABC):
    """The part of a `Suite` that names tasks and plays them, and that needs no run."""

    class Settings(values.Settings):
        """Each needs a default. A field `env_args` may hold a group of them."""

    description: str | None = None  # completes "Win rates in ..."
    engine_name: str | None = None  # in stored runs and datasets; None: the suite's name
    engines: Sequence[str] = ("auto", "builtin")  # the values of `engine`
    qualities: Sequence[str] = ("expert", "medium", "medium-replay", "medium-expert")
    knows_step_limits = True
    truncates_at_limit = False  # whether a task's step limit is a time-out, and not terminal
    team_reward: Literal["sum", "mean"] | None = None  # if each agent earns its own reward

    def __init__(self, name: str, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        self.name, self.seed = name, seed
        self.settings: Any = self.Settings.read(settings or {})
        self.engine_name = self.engine_name or name

    @abstractmethod
    def find_task(self, name: str) -> Task:
        """The task of this name, with `suite=self`. Raises InputError for any other name."""

    @abstractmethod
    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        """`n_envs` episodes in the engine that needs nothing installed."""

    def builtin_engine(self) -> Engine:
        """The engine that generates data."""
        name = self.engine_name or self.name
        return Engine(name, self.description or f"the {name} engine", self.make_env)

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        """The engine that `choice`, one of `engines`, asks for. It will play `tasks`."""
        return self.builtin_engine()

    def files_read(self) -> Mapping[str, object]:
        """For a setting that names a file, what was read from it, as JSON data.

        It identifies the experiment in place of the path. Any other file that a setting names
        counts by its bytes.
        """
        return {}

    def user_code(self) -> Sequence[object]:
        """The user's functions and classes that this suite calls. They identify the experiment."""
        return ()

    def native_obs_size(self, task: Task) -> int | None:
        """The width of an observation in the environment's own package.

        The layout holds its first columns. Any others are always zero. None if the layout's
        columns are not the package's.
        """
        return task.layout.obs_size

    def native_observations(self, task: Task, obs: NDArray[Any]) -> NDArray[Any] | None:
        """The layout's columns of the package's observations, [..., feature]; None of others."""
        kept = task.layout.obs_size
        if obs.shape[-1] != self.native_obs_size(task) or obs[..., kept:].any():
            return None
        return obs[..., :kept]

    def state_from_observations(self, task: Task, obs: NDArray[Any]) -> NDArray[Any] | None:
        """From [..., agent, feature] to [..., feature]; None if the state holds more than that."""
        family = task.layout.family
        own = Block("ally", tuple(family.observed_names("own")))
        if family.state != (own,) or family.state_holds_actions:
            return None
        return obs[..., task.layout.obs_columns("own")].reshape(*obs.shape[:-2], -1)

    def is_defeat(self, task: Task, state: NDArray[np.float32]) -> bool:
        """Whether an episode with this last state was lost. If so it did not merely time out."""
        return False

    def recordings(self, task: Task) -> Recordings | None:
        """The task's default data, if that is recorded and not generated."""
        return None

    def overlaps(self, task: Task, source: Task) -> bool:
        """Whether a policy that was trained on `source` has seen `task`."""
        return task.name == source.name

    def check_data(self, task: Task, path: Path, initial_states: Any) -> None:  # noqa: B027
        """Refuse episodes of another task with the same shapes. States are [episode, feature]."""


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
