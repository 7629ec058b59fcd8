"""The settings that every run has. The strings under the fields become docs/settings.md.

Their defaults are in default.yaml. For a new setting, runs/migrations/settings.yaml states what
earlier runs did.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar, overload

from pydantic import Field, InstanceOf

from sd_cql.components.layout import Family, Layout
from sd_cql.config.values import Count, Names, Positive, Range, Settings, Share, Whole

if TYPE_CHECKING:  # they are built on this module
    from sd_cql.envs.suite import Suite
    from sd_cql.learners.base import Learner
    from sd_cql.modules.agents.base import Agent
    from sd_cql.modules.mixers.base import Mixer
else:
    Suite = Any

Part = TypeVar("Part")
Own = TypeVar("Own", bound=Settings)
Seed = Annotated[int, Range(0, 2**32 - 1)]
EpisodeCount = Annotated[int, Range(1, 100_000)]
Unit = Literal["task_batch", "round"]  # a round has one batch from each source task
Schedule = Literal["cosine", "inverse_sqrt", "constant"]
TestPolicy = Literal["greedy", "sample", "auto"]
QUALITY_KEY = "train_tasks_data_quality"


class OnlineSettings(Settings):
    """Those of `runner=online`."""

    batch_size_run: EpisodeCount = 8
    """Episodes played side by side before each round of updates."""
    updates_per_run: Annotated[int, Range(1, 1000)] = 1
    """Updates after each batch of played episodes."""
    buffer_size: Count = 5000
    """Episodes in the replay buffer."""
    epsilon_start: Share = 1
    """Each agent's first probability of a random action."""
    epsilon_finish: Share = 0.05
    """Its last probability of a random action."""
    epsilon_anneal_time: Count = 100_000
    """Environment steps over which ε falls, in a line."""
    medium_winrate: Share | None = None
    """The first test to reach it saves a checkpoint, and the last `offline_data_size` episodes of
    the buffer in the run's `replay/STEP/`."""
    stop_at_medium: bool = False
    """End the run at that test."""

    def epsilon(self, step: int) -> float:
        """The probability of a random action after this many environment steps."""
        progress = min(step / self.epsilon_anneal_time, 1)
        return self.epsilon_start + progress * (self.epsilon_finish - self.epsilon_start)


@dataclass(frozen=True)
class Component(Generic[Part]):
    """A run's learner, agent or mixer: a registered class, with checked settings."""

    name: str
    cls: type[Part]
    settings: Settings  # `Config.settings_of` gives them as their own class
    layout: Layout | None = None  # of the only task that it fits

    def build(self, family: Family) -> Part:
        """A new agent or mixer."""
        make: Callable[[Family | Layout, Settings], Part] = self.cls
        return make(self.layout or family, self.settings)


class Components(dict[str, Component[Any]]):
    """A run's learner, its agent and any mixer, by role."""

    @overload  # type: ignore[override]
    def __getitem__(self, role: Literal["learner"]) -> "Component[Learner]": ...
    @overload
    def __getitem__(self, role: Literal["agent"]) -> "Component[Agent]": ...
    @overload
    def __getitem__(self, role: Literal["mixer"]) -> "Component[Mixer]": ...
    def __getitem__(self, role: str) -> Component[Any]:
        return super().__getitem__(role)


class RunSettings(Settings):
    name: str
    """The algorithm's name in results. It defaults to that of its file."""
    env: str
    """The suite. A shipped task set brings its own."""

    task_set: str
    """A shipped task set, or the path of a YAML file."""
    train_tasks: Names
    """The source tasks, in place of the task set's."""
    test_tasks: Names
    """The tasks to play, in place of the task set's. `none` plays no episode."""
    offline_data_quality: str | None
    """One quality for every source task, in place of the task set's."""
    offline_data_folder: Path | None
    """The root of a dataset. Unset, `dataset/` is read, and data is generated only if there is no
    sign of your own. `generated` asks for generated data."""
    offline_data_name: str | None
    """The run folder to read where a quality has several; list one for each task with commas."""
    offline_data_size: Annotated[int, Range(-1)]
    """Episodes per source task: the last ones, or all if there are fewer. 0 takes all."""
    offline_data_shuffle: bool
    """Take a random subset instead, chosen by the run's seed."""
    validation_share: Share
    """The share of each source task's episodes that is held out of training."""

    runner: Literal["offline", "online"] | None
    """Where batches come from: a dataset, or the policy's own episodes. Unset, the learner
    decides."""
    seed: Seed
    """Unset, one is drawn and recorded. With the same machine and threads, the same seed gives the
    same weights."""
    t_max: Count
    """Steps to train; online, environment steps. `toy` sets 10,000."""
    pretrain_steps: Whole
    """Steps of a first stage, on top of `t_max`. A learner that has none takes it as 0."""
    step_unit: Unit
    """What a step counts: one task's batch, or a round of one batch from each source task."""
    update_unit: Unit
    """What the optimiser steps on: each task's batch, or the sum over a round."""
    batch_size: Count
    """Episodes or windows per source task. For a learner of single steps, those steps."""
    sequence_length: Annotated[int, Range(0, 10**6)]
    """Train on windows of this many steps, each from a zero hidden state; 0 is whole episodes. A
    window may overhang its episode, so every step is sampled equally often."""
    normalise_rewards: bool
    """Scale each source task's rewards so that the largest return from any step on is 20. Not
    online, nor for an agent that reads the return."""
    scale_observations: bool
    """Standardise the columns of observations and states by the training episodes. The policy
    keeps the scaling, so it plays from raw features. Unset, the suite decides. A run that starts
    online has no episodes to measure, and scales nothing."""
    optimizer: Literal["adam", "soap", "muon"]
    """`soap` (Vyas et al., 2024) is Adam in the eigenbasis of each matrix's gradients. `muon` is
    orthogonalised momentum for matrices of 8 or more outputs, and Adam for the rest."""
    weight_decay: Annotated[float, Range(0, 100)]
    """Each update shrinks the weights by this times the learning rate."""
    lr: Positive
    """The learning rate."""
    lr_schedule: Schedule
    """A cosine falls to 0 in each stage. Offline, `inverse_sqrt` also falls as 1/√rounds."""
    grad_norm_clip: Positive | None
    """The largest gradient norm. Unset, no norm is limited or logged."""
    return_weighting: Annotated[float, Range(0, 100)]
    """k: an episode whose return is d standard deviations below its task's upper quartile is
    sampled with weight exp(-k d)."""

    test_policy: TestPolicy
    """How the policy plays in tests. `greedy` takes the arg max, `sample` draws from the policy's
    distribution, and `auto` takes the arg max until it deadlocks. Unset, it is `greedy` in
    benchmarks whose published protocol is greedy, and `auto` in every other suite."""
    test_nepisode: EpisodeCount
    """Episodes per task in a test."""
    test_interval: Count
    """Steps between tests. The final policy is always tested."""
    log_interval: Count
    """Steps between logged losses."""
    save_model: bool
    """Save checkpoints, the final policy included."""
    save_model_interval: Count
    """Steps between checkpoints."""
    use_tensorboard: bool
    """Write the metrics for TensorBoard too."""
    local_results_path: Path
    """Run directories go in `sacred/` under this folder."""

    checkpoint_path: Path | None
    """A run or checkpoint to train on from, or to evaluate. Its settings replace the files', and
    those that shape the network cannot change."""
    init_from: Path | None
    """A run whose policy weights to start from, with a fresh optimiser, step and schedule."""
    load_step: Annotated[int, Range(-(10**12))]
    """The step of the checkpoint to load; 0 is the latest."""
    evaluate: bool
    """Only test the checkpoint's policy."""

    use_cuda: bool
    """Use an NVIDIA GPU if the installed torch can run on it."""
    threads: Annotated[int, Range(0, 1024)]
    """For PyTorch and the environment; 0 is `OMP_NUM_THREADS`, or else 1. The matrices are small,
    so more threads gain little, and lose much on a busy machine."""
    tuned: bool
    """False trains through the plain loop: the same mathematics, slower."""
    engine: str
    """What plays the episodes: `builtin`, another of the suite's engines, or `auto`, which takes
    the real game if it is installed."""


class Config(RunSettings):
    """All that a run is set to. The settings of its last three fields are top-level keys too."""

    train_tasks: tuple[str, ...]  # in the case that their suite gives them
    test_tasks: tuple[str, ...]
    train_tasks_data_quality: dict[str, str]
    earlier_tasks: tuple[str, ...] = ()  # that the policy had been trained on before this run
    warnings: tuple[str, ...] = Field((), exclude=True)
    suite: Suite = Field(exclude=True)
    online: OnlineSettings | None = Field(exclude=True)
    components: InstanceOf[Components] = Field(exclude=True)

    @property
    def steps_per_update(self) -> int:
        return len(self.train_tasks) if self.step_unit == "task_batch" else 1

    def settings_of(self, schema: type[Own]) -> Own:
        """The settings of the component whose `Settings` class is, or extends, this one."""
        every = (each.settings for each in self.components.values())
        return next(each for each in every if isinstance(each, schema))

    def to_dict(self) -> dict[str, Any]:
        """The settings as they would stand in one YAML file."""
        settings: dict[str, Any] = super().to_dict() | {"mixer": None}
        settings |= self.suite.settings.to_dict() | (self.online.to_dict() if self.online else {})
        for role, component in self.components.items():
            settings |= {role: component.name, **component.settings.to_dict()}
        return settings
