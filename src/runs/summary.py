"""summary.json: the final policy's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from sd_cql.components.episodes import Outcomes
from sd_cql.config.schema import QUALITY_KEY
from sd_cql.config.yaml_files import read_named, shipped
from sd_cql.envs import REGISTRY
from sd_cql.envs.lookup import role_of, suite_name
from sd_cql.runs.inputs import Inputs
from sd_cql.runs.migrations import results as formats
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import Stored
from sd_cql.utils.text import plain

Text = Annotated[str, AfterValidator(plain)]
Rate = Annotated[float, Field(ge=0, le=1)]


class DataSummary(BaseModel, strict=True, frozen=True):
    quality: Text
    origin: Text
    episodes: int
    fingerprint: Text
    pool: Text | None = None  # of the files that a random subset came from


class TaskSummary(BaseModel, strict=True):
    role: Literal["source", "unseen"]
    win_rate: Rate
    timeout_rate: Rate | None
    caveat: Text | None  # why the score may mislead


class Summary(Stored, frozen=True, strict=True):
    """The fields that a report reads."""

    FORMAT = formats.SUMMARY

    algorithm: Text
    task_set: Text
    seed: int
    step: int
    engine: Text
    simulator_version: int | None = None
    evaluation_only: bool = False
    has_wins: bool
    inputs: Inputs
    validation: dict[Text, float]
    data: dict[Text, DataSummary]
    tasks: dict[Text, TaskSummary]
    stages: dict[Text, dict[str, Any]]

    @property
    def stopped_early(self) -> bool:
        """Whether the user's callback ended its training."""
        return any(each.get("stopped") for each in self.stages.values())


@dataclass(frozen=True)
class TaskResult:
    task: str
    role: str  # source or unseen
    outcomes: Outcomes
    crashes: int
    episode_limit: int | None  # None if only the environment knows it
    has_wins: bool = True

    def metrics(self) -> dict[str, Any]:
        """An episode has timed out if it reached the step limit without a win."""
        won, lengths, limit = self.outcomes.won, self.outcomes.lengths, self.episode_limit
        at_limit = self.outcomes.truncated if limit is None else lengths >= limit
        return {
            "role": self.role,
            "episodes": len(won),
            "win_rate": float(won.mean()),
            "timeout_rate": None if at_limit is None else float((at_limit & ~won).mean()),
            "return_mean": float(self.outcomes.returns.mean()),
            "length_mean": float(lengths.mean()),
            "crashes": self.crashes,
        }


def mean_win_rates(results: Sequence[TaskResult]) -> dict[str, float]:
    """Source, unseen and overall means, each task with equal weight; empty groups are left out."""
    return _means(results, "win_rate")


def mean_returns(results: Sequence[TaskResult]) -> dict[str, float]:
    return _means(results, "return_mean")


def has_wins(results: Sequence[TaskResult]) -> bool:
    """If not, the tasks are scored by their return."""
    return not results or any(each.has_wins for each in results)


def _means(results: Sequence[TaskResult], metric: str) -> dict[str, float]:
    groups = {
        name: [each.metrics()[metric] for each in results if name in (each.role, "overall")]
        for name in ("source", "unseen", "overall")
    }
    return {name: fmean(values) for name, values in groups.items() if values}


def task_set_title(name: str, settings: Mapping[str, Any]) -> str:
    """A shipped task set's name, unless the run replaced all its source tasks, or their data."""
    if name not in shipped("task_sets"):
        return name
    own, sources = _shipped_set(name), settings.get("train_tasks")
    usual, qualities = own.get(QUALITY_KEY, {}), settings.get(QUALITY_KEY) or {}
    if sources and not _any_seen(settings, own.get("train_tasks", sources)):
        return " ".join(["+".join(sources), *dict.fromkeys(qualities.values())])
    changed = [
        f"{task} {each}" for task, each in qualities.items() if usual.get(task, each) != each
    ]
    return f"{name} with {', '.join(changed)}" if changed else name


@cache
def _shipped_set(name: str) -> dict[str, Any]:
    return read_named("task_set", "task_sets", name)[1]


def _any_seen(settings: Mapping[str, Any], tasks: Sequence[str]) -> bool:
    """Whether a run trained on any of these tasks, or on a part of one."""
    try:
        suite = REGISTRY[suite_name(settings)](suite_name(settings))
        return any(role_of(suite.find_task(e), settings["train_tasks"]) == "source" for e in tasks)
    except InputError:
        return bool({*tasks} & {*settings["train_tasks"]})
