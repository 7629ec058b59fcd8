"""The settings that every run has. docs/configuration.md explains them.

Their defaults are in default.yaml. A stored run that lacks a setting gets its default, so a new
setting's default must be what earlier runs did.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from sd_cql.components.layout import Family, Layout
from sd_cql.config.values import Count, Names, Positive, Range, Settings, Share, Whole

Seed = Annotated[int, Range(0, 2**32 - 1)]
EpisodeCount = Annotated[int, Range(1, 100_000)]
Unit = Literal["task_batch", "round"]  # a round has one batch from each source task
QUALITY_KEY = "train_tasks_data_quality"


class OnlineSettings(Settings):
    """Those of `runner=online`."""

    batch_size_run: EpisodeCount = 8
    updates_per_run: Annotated[int, Range(1, 1000)] = 1
    buffer_size: Count = 5000
    epsilon_start: Share = 1
    epsilon_finish: Share = 0.05
    epsilon_anneal_time: Count = 100_000
    medium_winrate: Share | None = None
    stop_at_medium: bool = False

    def epsilon(self, step: int) -> float:
        """The chance of a random action after this many environment steps."""
        progress = min(step / self.epsilon_anneal_time, 1)
        return self.epsilon_start + progress * (self.epsilon_finish - self.epsilon_start)


@dataclass(frozen=True)
class Component:
    """A run's learner, agent or mixer: a registered class, with checked settings."""

    name: str
    cls: Any
    settings: Any
    layout: Layout | None = None  # of the only task that it fits

    def build(self, family: Family) -> Any:
        """A new agent or mixer."""
        return self.cls(self.layout or family, self.settings)


class RunSettings(Settings):
    name: str
    env: str

    task_set: str
    train_tasks: Names
    test_tasks: Names
    offline_data_quality: str | None
    offline_data_folder: Path | None
    offline_data_name: str | None
    offline_data_size: Annotated[int, Range(-1)]
    offline_data_shuffle: bool
    validation_share: Share

    runner: Literal["offline", "online"] | None
    seed: Seed
    t_max: Count
    pretrain_steps: Whole
    step_unit: Unit
    update_unit: Unit
    batch_size: Count
    sequence_length: Annotated[int, Range(0, 10**6)]
    normalise_rewards: bool
    optimizer: Literal["adam", "soap", "muon"]
    weight_decay: Annotated[float, Range(0, 100)]
    lr: Positive
    lr_schedule: Literal["cosine", "constant"]
    grad_norm_clip: Positive | None
    return_weighting: Annotated[float, Range(0, 100)]

    test_nepisode: EpisodeCount
    test_interval: Count
    log_interval: Count
    save_model: bool
    save_model_interval: Count
    use_tensorboard: bool
    local_results_path: Path

    checkpoint_path: Path | None
    init_from: Path | None
    load_step: Annotated[int, Range(-(10**12))]
    evaluate: bool

    use_cuda: bool
    threads: Annotated[int, Range(0, 1024)]
    tuned: bool
    engine: str


class Config(RunSettings):
    """All that a run is set to. The settings of its last four fields are top-level keys too."""

    train_tasks: tuple[str, ...]  # in the case that their suite gives them
    test_tasks: tuple[str, ...]
    train_tasks_data_quality: dict[str, str]
    earlier_tasks: tuple[str, ...] = ()  # that the policy had been trained on before this run
    warnings: tuple[str, ...] = Field((), exclude=True)
    other_suites: Any = Field(exclude=True)  # the defaults that default.yaml lists for them
    suite: Any = Field(exclude=True)  # an `envs.Suite`
    online: OnlineSettings | None = Field(exclude=True)
    components: Mapping[str, Component] = Field(exclude=True)  # by role

    @property
    def steps_per_update(self) -> int:
        return len(self.train_tasks) if self.step_unit == "task_batch" else 1

    def to_dict(self) -> dict[str, Any]:
        """The settings as they would stand in one YAML file."""
        settings: dict[str, Any] = super().to_dict() | self.other_suites | {"mixer": None}
        settings |= self.suite.settings.to_dict() | (self.online.to_dict() if self.online else {})
        for role, component in self.components.items():
            settings |= {role: component.name, **component.settings.to_dict()}
        return settings
