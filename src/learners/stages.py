"""A run as a list of named stages, each with its own optimisers, batch source and length."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.learners.optimisers import Optimiser

Metrics = Mapping[str, Tensor | float]
Losses = Callable[[Batch], dict[str, Tensor]]


@dataclass
class StageRun:
    """What the hooks at a stage's start and end can do to the run."""

    say: Callable[[str], None]  # prints a line
    folder: Path  # the run directory
    entries: dict[str, Any] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)

    def report(self, **entries: Any) -> None:
        """Put these JSON values in summary.json, under `stages` and the stage's name."""
        self.entries |= entries

    def skip(self, *stages: str) -> None:
        """Leave out later stages, or from a start hook this one."""
        self.skipped.update(stages)


@dataclass(frozen=True, eq=False)
class Stage:
    """One part of a run. The last runs from step 0 to `t_max`; the others end to end before it.

    Attributes:
        steps: Its length, as its source counts. With 0, only its hooks run. The last stage's
            length is always `t_max`.
        optimisers: By name. They start afresh with the stage.
        source: A registered batch source, or None if the stage needs none. `runner` is `dataset`
            offline, and `replay` online.
        losses: What to minimise on a batch, in place of the learner's `losses`.
        update: One round of training, in place of the learner's `update`. It is given what the
            source yields, and returns metrics to log.
        batch_size, log_interval: In place of the run's.
        start, end: Each is called once. A resumed run does not call them again.
        measures: It only measures the data, and keeps its result in the learner's `memory`. Such
            stages come first, and are repeated when a new run trains on from a checkpoint.
    """

    name: str
    steps: int = 0
    optimisers: Mapping[str, Optimiser] = field(default_factory=dict)
    _: KW_ONLY
    source: str | None = "runner"
    losses: Losses | None = None
    update: Callable[[Any], Metrics] | None = None
    batch_size: int | None = None
    log_interval: int | None = None
    start: Callable[[StageRun], None] | None = None
    end: Callable[[StageRun], None] | None = None
    measures: bool = False


def stage_spans(stages: Sequence[Stage], steps_per_round: int) -> dict[str, range]:
    """The steps of each stage, by name. Those on a dataset take whole rounds."""
    spans = [range(stages[-1].steps)]
    for stage in reversed(stages[:-1]):
        unit, end = steps_per_round if stage.source == "dataset" else 1, spans[0].start
        spans.insert(0, range(end + -stage.steps // unit * unit, end))
    return {stage.name: span for stage, span in zip(stages, spans, strict=True)}
