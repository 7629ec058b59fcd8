"""The typed settings of a run. Defaults live in the YAML files; docs/configuration.md explains.

A setting added after a release has a default in its class too: the value that earlier runs had in
effect. Their checkpoints and records get it when they are read.
"""

import dataclasses
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from sd_cql.components.errors import InputError
from sd_cql.config.family import FAMILY_KEY, OwnFamily, parse_family
from sd_cql.config.parts import REGISTRY, Part
from sd_cql.config.task_file import read_task_file
from sd_cql.config.values import Count, Names, Positive, Range, Share, Whole, choose, convert
from sd_cql.envs.four_rooms.mazes import Lists
from sd_cql.envs.registry import find_task

Settings = TypeVar("Settings")
Seed = Annotated[int, Range(0, 2**32 - 1)]
EpisodeCount = Annotated[int, Range(1, 100_000)]
EngineChoice = Literal["auto", "sc2", "builtin"]
Unit = Literal["task_batch", "round"]  # a round draws one batch from each source task
QUALITY_KEY = "train_tasks_data_quality"
# Settings that the first records of format 1 lack, with the values that those ran with.
_OPTIONAL_SETTINGS: dict[str, Any] = {
    "task_file": None,
    "augment": "none",
    "optimizer": "adam",
    **dict.fromkeys(("weight_decay", "mirror_share", "return_weighting"), 0.0),
}


@dataclass(frozen=True)
class EnvArguments:
    difficulty: Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"]
    game_version: str | None
    replay_dir: Path | None


@dataclass(frozen=True)
class Config:
    name: str
    env: str

    task_set: str
    train_tasks: Names
    test_tasks: Names
    task_file: Path | None
    offline_data_quality: str | None
    offline_data_folder: Path | None
    offline_data_name: str | None
    offline_data_size: Annotated[int, Range(-1)]
    offline_data_shuffle: bool

    seed: Seed
    t_max: Count
    pretrain_steps: Whole
    step_unit: Unit
    update_unit: Unit
    batch_size: Count
    optimizer: Literal["adam", "soap", "muon"]
    weight_decay: Annotated[float, Range(0, 100)]
    lr: Positive
    lr_schedule: Literal["cosine", "constant"]
    grad_norm_clip: Positive | None
    augment: Literal["none", "symmetry"]
    mirror_share: Share
    return_weighting: Annotated[float, Range(0, 100)]

    test_nepisode: EpisodeCount
    test_interval: Count
    log_interval: Count
    save_model: bool
    save_model_interval: Count
    use_tensorboard: bool
    local_results_path: Path

    checkpoint_path: Path | None
    load_step: Annotated[int, Range(-(10**12))]
    evaluate: bool

    use_cuda: bool
    threads: Annotated[int, Range(0, 1024)]
    tuned: bool
    engine: EngineChoice
    game_processes: Annotated[int, Range(1, 256)]
    save_replay: bool

    env_args: EnvArguments
    train_tasks_data_quality: Mapping[str, str]
    parts: Mapping[str, Part]  # by role; their settings are top-level keys in YAML
    family: OwnFamily | None = None  # None for the package's own tasks

    sequence_length: Annotated[int, Range(0, 10**6)] = 0
    normalise_rewards: bool = False

    @property
    def steps_per_update(self) -> int:
        return len(self.train_tasks) if self.step_unit == "task_batch" else 1

    @property
    def online(self) -> bool:
        return REGISTRY["learner"][self.parts["learner"].name].online

    @property
    def draws_steps(self) -> bool:
        return REGISTRY["learner"][self.parts["learner"].name].draws_steps

    @cached_property
    def maze_lists(self) -> Lists | None:
        """What `task_file` holds. It is read once, so that an edit cannot change a running job."""
        return read_task_file(self.task_file) if self.task_file else None

    def to_dict(self) -> dict[str, Any]:
        """The settings as they would stand in one YAML file, in JSON's types."""
        settings = dataclasses.asdict(dataclasses.replace(self, parts={}))
        del settings["parts"], settings[FAMILY_KEY]
        if self.family:
            settings[FAMILY_KEY] = self.family.to_dict()
        settings |= dict.fromkeys(REGISTRY)
        for role, part in self.parts.items():
            settings |= {role: part.name, **dataclasses.asdict(part.settings)}
        return dict(_plain(settings))


def setting_types(schema: type, prefix: str = "") -> dict[str, Any]:
    """The type of each setting that holds one value or one list."""
    hints = typing.get_type_hints(schema, include_extras=True)
    nested = ("env_args", QUALITY_KEY, "parts", FAMILY_KEY)
    return {prefix + key: hint for key, hint in hints.items() if key not in nested}


def added_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The default of each setting, of the run or of the parts that it names, that has one."""
    schemas: list[type] = [Config]
    for role, entries in REGISTRY.items():
        if entry := entries.get(str(settings.get(role))):
            schemas.append(entry.settings)
    return {key: value for schema in schemas for key, value in _defaults(schema).items()}


def completed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, with those that their release did not have."""
    return {**_OPTIONAL_SETTINGS, **added_settings(settings), **settings}


def _defaults(schema: type) -> dict[str, Any]:
    return {
        field.name: field.default
        for field in dataclasses.fields(schema)
        if field.default is not dataclasses.MISSING and field.name != FAMILY_KEY
    }


def read_settings(
    schema: type[Settings], values: Mapping[str, object], prefix: str = "", **nested: Any
) -> Settings:
    """Fill a settings class from dotted keys."""
    fields = {}
    values = {**{prefix + key: value for key, value in _defaults(schema).items()}, **values}
    for key, hint in setting_types(schema, prefix).items():
        if key not in values:
            raise InputError(f"{key} has no value; set it in the algorithm's YAML file")
        fields[key.removeprefix(prefix)] = convert(key, values[key], hint)
    return schema(**fields, **nested)


def read_part(role: str, values: Mapping[str, object]) -> Part:
    """The learner, agent or mixer that `values` name, with its settings."""
    name = choose(role, convert(role, values.get(role), str), REGISTRY[role])
    entry = REGISTRY[role][name]
    sources = convert("train_tasks", values.get("train_tasks"), Names) if entry.one_task else ()
    own = parse_family(values.get(FAMILY_KEY))
    layout = (own.find_task if own else find_task)(sources[0]).layout if sources else None
    return Part(role, name, read_settings(entry.settings, values), layout)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(value)
    return str(value) if isinstance(value, Path) else value
