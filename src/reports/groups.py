"""Which runs are seeds of one experiment, and which experiments stand side by side.

Runs are pooled only if they agree on everything that is not known to be harmless.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import Any, TypeVar

import yaml

from sd_cql.config.yaml_files import shipped
from sd_cql.envs.lookup import engine_label
from sd_cql.reports.traits import (
    AFTER,
    DATA_REQUESTS,
    EARLIER,
    PHRASES,
    Traits,
    differing,
    of_tasks,
    shown,
    trained,
    traits_of,
)
from sd_cql.runs.finished import Run
from sd_cql.runs.identity import testing_keys
from sd_cql.runs.metrics import Metric
from sd_cql.utils.text import counted, natural_order, plain

Item = TypeVar("Item")

_SHORT = "so the score is not that of the whole algorithm"


@dataclass(frozen=True, eq=False)
class Group:
    """The seeds of one experiment, one run each."""

    algorithm: str
    variant: tuple[str, ...]  # what tells it from the other groups of its comparison
    runs: Sequence[Run]
    traits: Traits = field(default_factory=dict)

    @property
    def label(self) -> str:
        return ", ".join((self.algorithm, *self.variant))

    @property
    def score(self) -> float:
        """The mean over seeds and tasks."""
        return fmean(each for run in self.runs for each in run.scores.values())

    @property
    def failed_checks(self) -> list[str]:
        """Sentences on the seeds that did not get the whole algorithm.

        They stay in the mean, since leaving them out would flatter it.
        """
        counts = Counter(filter(None, (run.failed_check for run in self.runs)))
        return [
            f"{self.label}: {count:,} of {counted(len(self.runs), 'seed')} {text}, {_SHORT}."
            for text, count in counts.items()
        ]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Experiments with the same source tasks, data qualities, test tasks and engine."""

    name: str  # the task set's, numbered if it occurs twice on one engine
    groups: Sequence[Group]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def example(self) -> Run:
        return self.groups[0].runs[0]

    @property
    def engine(self) -> str:
        return engine_label(self.example.engine, self.example.simulator_version)

    @property
    def metric(self) -> Metric:
        return self.example.metric

    @property
    def place(self) -> str:
        """Where the figures were measured, as in "in the built-in simulator"."""
        group = self.metric.key.partition("/")[0]
        return {"test": f"in {self.engine}", "validation": "on held-out episodes"}.get(
            group, "on the training data"
        )

    @property
    def caveats(self) -> dict[str, str]:
        """By task: why its scores may mislead."""
        found = {task: caveat for run in self.runs for task, caveat in run.caveats.items()}
        return {task: found[task] for task in self.example.roles if task in found}


def compare(runs: Sequence[Run]) -> tuple[list[Comparison], list[str]]:
    """Sort runs into comparisons. Also returns a note on each repeated seed and failed check."""
    notes: list[str] = []
    named = [(_name(members), members) for members in split(runs, _benchmark)]
    totals = Counter((name, _measurement(members[0])) for name, members in named)
    numbers: Counter[Hashable] = Counter()
    comparisons = []
    for name, members in sorted(named, key=lambda each: natural_order(each[0])):
        numbers[key := (name, _measurement(members[0]))] += 1
        number = f" ({numbers[key]})" if totals[key] > 1 else ""
        comparisons.append(Comparison(name + number, _groups(members, notes)))
    return comparisons, notes


def split(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Lists of the items with equal keys, in order of first appearance."""
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())


@cache
def algorithms() -> dict[str, Any]:
    """The look of each shipped algorithm's curves, in the order of a report's columns."""
    return dict(yaml.safe_load(files("sd_cql.reports").joinpath("algorithms.yaml").read_bytes()))


def algorithm_order(name: str) -> tuple[int, str]:
    """Shipped algorithms first; others follow by name."""
    return (*algorithms(), name).index(name), name


def telling_keys(related: Sequence[Traits]) -> set[str]:
    """The traits that tell apart experiments of one algorithm."""
    keys = {key for key in differing(related) if not key.startswith(EARLIER)}
    continued = differing([each for each in related if AFTER in each])
    return keys | {key for key in continued if key.startswith(EARLIER)} | set(PHRASES)


def shared_keys(every: Sequence[Traits]) -> set[str]:
    """The traits that experiments of any algorithms should agree on, and do not."""
    keys = {key for key in differing(every) if not key.startswith(EARLIER)}
    return keys & {*DATA_REQUESTS, *testing_keys(), *of_tasks(keys)}


def variant_order(variant: Sequence[str]) -> list[tuple[str, float, str]]:
    """A sort key that puts lr=0.5 before lr=10."""
    keys = []
    for part in variant:
        name, _, value = part.partition("=")
        try:
            keys.append((name, float(value), ""))
        except ValueError:
            keys.append((name, 0.0, value))
    return keys


def _name(runs: Sequence[Run]) -> str:
    """Of the names that these runs have for one task set: a shipped one, or else the plainest."""
    names, ours = {run.task_set for run in runs}, shipped("task_sets")
    return min(names, key=lambda name: (name not in ours, len(name), name))


def _measurement(run: Run) -> Hashable:
    return run.engine, run.simulator_version, run.metric


def _benchmark(run: Run) -> Hashable:
    """The content of its task set, whatever the file was called."""
    qualities = frozenset((task, each.quality) for task, each in run.data.items())
    tasks = [run.summary["tasks"], trained(run).settings.get("train_tasks")]
    names = (frozenset(map(str, each)) for each in tasks if isinstance(each, list | dict))
    return _measurement(run), qualities, frozenset(run.roles.items()), *names


def _groups(runs: list[Run], notes: list[str]) -> list[Group]:
    traits = {run: traits_of(run) for run in runs}
    for same_data in split(traits.values(), lambda each: each["data"]):  # however it was asked for
        asked = {key: same_data[0].get(key, "") for key in DATA_REQUESTS}
        for each in same_data:
            each.update(asked)
    pools = split(runs, lambda run: (run.algorithm, frozenset(traits[run].items())))
    shared = shared_keys([traits[pool[0]] for pool in pools])
    groups = []
    for related in split(pools, lambda pool: pool[0].algorithm):
        keys = telling_keys([traits[pool[0]] for pool in related]) | shared
        for pool in related:
            own, seeds = traits[pool[0]], _one_per_seed(pool, notes)
            notes += [
                plain(f"Cut short, but counted: {run.folder} (it {run.failed_check}, {_SHORT})")
                for run in seeds
                if run.failed_check
            ]
            groups.append(Group(pool[0].algorithm, shown(own, keys), seeds, own))
    return sorted(groups, key=lambda e: (algorithm_order(e.algorithm), variant_order(e.variant)))


def _seeds(run: Run) -> tuple[int, ...]:
    """Those that its policy was trained with, in its own run and in earlier ones."""
    seeds, origin = [] if run.evaluation_only else [run.seed], run.origin
    while origin:
        seeds.append(origin.seed)
        origin = origin.origin
    return tuple(seeds)


def _one_per_seed(runs: list[Run], notes: list[str]) -> list[Run]:
    """A seed run twice is still one sample: the run that finished last stands for it."""
    kept = []
    for repeats in split(runs, _seeds):
        *others, last = sorted(repeats, key=lambda run: run.finished_at)
        kept.append(last)
        what = "a policy" if last.evaluation_only else f"seed {last.seed}"
        notes += [
            plain(f"Repeated, left out: {run.folder} ({what} counts once: {last.folder})")
            for run in others
        ]
    return sorted(kept, key=lambda run: run.seed)
