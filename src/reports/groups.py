"""Which runs are seeds of one experiment, and which experiments stand side by side.

Runs are pooled only if they agree on everything that is not known to be harmless.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sd_cql.envs.lookup import engine_label
from sd_cql.reports.paper import algorithms
from sd_cql.runs.finished import Run, starts_from
from sd_cql.runs.identity import experiment_settings, testing_keys
from sd_cql.runs.metrics import Metric
from sd_cql.runs.settings import completed
from sd_cql.utils.text import natural_order, plain

Item = TypeVar("Item")

_DATA_REQUESTS = ("offline_data_size", "offline_data_shuffle")
# Shown whenever columns differ in them, even columns of different algorithms.
_SHARED = (*_DATA_REQUESTS, "data", "evaluation of step")
_AFTER = "after a checkpoint"
_EARLIER = "earlier "


@dataclass(frozen=True, eq=False)
class Group:
    """The seeds of one experiment, one run each."""

    algorithm: str
    variant: tuple[str, ...]  # what tells it from the other groups of its comparison
    runs: Sequence[Run]

    @property
    def label(self) -> str:
        return ", ".join((self.algorithm, *self.variant))


@dataclass(frozen=True, eq=False)
class Comparison:
    """Experiments with the same source tasks, data qualities, test tasks and engine."""

    name: str  # the task set's, numbered if it occurs twice on one engine
    groups: Sequence[Group]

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


def compare(runs: Sequence[Run]) -> tuple[list[Comparison], list[str]]:
    """Sort runs into comparisons. Also returns a note on each repeated seed."""
    notes: list[str] = []
    alike = sorted(split(runs, _benchmark), key=lambda each: natural_order(each[0].task_set))
    totals = Counter(_named_benchmark(each[0]) for each in alike)
    numbers: Counter[Hashable] = Counter()
    comparisons = []
    for members in alike:
        name, key = members[0].task_set, _named_benchmark(members[0])
        numbers[key] += 1
        name += f" ({numbers[key]})" if totals[key] > 1 else ""
        comparisons.append(Comparison(name, _groups(_with_pools(members), notes)))
    return comparisons, notes


def split(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Lists of the items with equal keys, in order of first appearance."""
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())


def algorithm_order(name: str) -> tuple[int, str]:
    """The paper's order; others follow by name."""
    return (*algorithms(), name).index(name), name


def setting_of(group: Group, key: str) -> str | None:
    return _flat(training_settings(group.runs[0]), False).get(key)


def recipes(groups: Sequence[Group], but: str = "") -> list[str]:
    """A label that tells each group from the others, but for its data, its size and one setting."""
    traits = dict(zip(groups, _all_traits([group.runs[0] for group in groups]), strict=True))
    labels = {}
    for related in split(groups, lambda group: group.algorithm):
        differing = _differing([traits[group] for group in related])
        differing -= {"data", "offline_data_size", but}
        for group in related:
            shown = (
                _show(key, traits[group][key]) for key in sorted(differing & traits[group].keys())
            )
            labels[group] = ", ".join((group.algorithm, *shown))
    return [labels[group] for group in groups]


def data_mark(run: Run) -> str:
    """A few characters that stand for the run's data."""
    content: list[object] = [
        (
            task,
            each.origin,
            each.episodes,
            each.pool or ("" if samples_subset(run) else each.fingerprint),
        )
        for task, each in sorted(run.data.items())
    ]
    return _digest(content + (_place(run) if _lacks_pool(run) else []))


def samples_subset(run: Run) -> bool:
    """Whether the seed chose the episodes, so that their fingerprint differs from seed to seed."""
    settings = training_settings(run)
    sizes = {each.episodes for each in run.data.values() if each.origin == "recorded"}
    shuffled = settings.get("offline_data_shuffle") is True
    has_pool = any(each.pool for each in run.data.values())
    return has_pool or (shuffled and settings.get("offline_data_size") in sizes)


def _lacks_pool(run: Run) -> bool:
    return samples_subset(run) and not any(each.pool for each in run.data.values())


def _place(run: Run) -> list[object]:
    return [training_settings(run).get(f"offline_data_{key}") for key in ("folder", "name")]


def _with_pools(runs: list[Run]) -> list[Run]:
    """A run that stored no pool takes that of the runs that name its folder, if they agree."""
    completed_runs = []
    for run in runs:
        if _lacks_pool(run):
            alike = [e for e in runs if _place(e) == _place(run) and not _lacks_pool(e)]
            pools = {
                tuple(e.data[task].pool for task in run.data) for e in alike if samples_subset(e)
            }
            if len(pools) == 1:
                pairs = zip(run.data.items(), pools.pop(), strict=True)
                data = {
                    task: each.model_copy(update={"pool": pool}) for (task, each), pool in pairs
                }
                run = replace(run, data=data)
        completed_runs.append(run)
    return completed_runs


def training_settings(run: Run) -> dict[str, Any]:
    """The settings that the policy was trained with."""
    return run.checkpoint["settings"] if run.checkpoint and run.evaluation_only else run.settings


def _named_benchmark(run: Run) -> Hashable:
    return os.path.normpath(run.task_set), run.engine, run.simulator_version, run.metric


def _benchmark(run: Run) -> Hashable:
    qualities = frozenset((task, each.quality) for task, each in run.data.items())
    return _named_benchmark(run), qualities, frozenset(run.roles.items())


def _groups(runs: list[Run], notes: list[str]) -> list[Group]:
    traits = dict(zip(runs, _all_traits(runs), strict=True))
    pools = split(runs, lambda run: (run.algorithm, frozenset(traits[run].items())))
    shared = _differing([traits[pool[0]] for pool in pools]) & {*_SHARED, *testing_keys()}
    groups = []
    for related in split(pools, lambda pool: pool[0].algorithm):
        own = [traits[pool[0]] for pool in related]
        differing = _differing(own) | shared
        continued = [each for each in own if _AFTER in each]
        differing = {key for key in differing if not key.startswith(_EARLIER)}
        differing |= {key for key in _differing(continued) if key.startswith(_EARLIER)}
        for pool, mine in zip(related, own, strict=True):
            shown = sorted((differing | {"evaluation of step", _AFTER}) & mine.keys())
            variant = tuple(_show(key, mine[key]) for key in shown)
            groups.append(Group(pool[0].algorithm, variant, _one_per_seed(pool, notes)))
    return sorted(groups, key=lambda each: (algorithm_order(each.algorithm), _sort_key(each)))


def _sort_key(group: Group) -> list[tuple[str, float, str]]:
    keys = []
    for part in group.variant:
        name, _, value = part.partition("=")
        try:
            keys.append((name, float(value), ""))
        except ValueError:
            keys.append((name, 0.0, value))
    return keys


def _show(key: str, value: str) -> str:
    return plain(
        f"{key} {value}".strip() if key in ("evaluation of step", _AFTER) else f"{key}={value}"
    )


def _all_traits(runs: Sequence[Run]) -> list[dict[str, str]]:
    """Components' defaults need torch, so they are added only if one algorithm's keys differ."""
    keys = {(run.algorithm, frozenset(completed(training_settings(run)))) for run in runs}
    components = len(keys) > len({run.algorithm for run in runs})
    every = [_traits(run, components) for run in runs]
    for same_data in split(every, lambda traits: traits["data"]):  # however it was asked for
        asked = {key: same_data[0].get(key, "") for key in _DATA_REQUESTS}
        for traits in same_data:
            traits |= asked
    return every


def _traits(run: Run, components: bool) -> dict[str, str]:
    """Everything about a run that may change its result, but for its seed and its benchmark."""
    trained = training_settings(run)
    testing = {*testing_keys(), "target_return"}
    played = {k: v for k, v in _flat(run.settings, components).items() if k in testing}
    traits = _flat(trained, components) | played
    traits["data"] = data_mark(run)
    if run.evaluation_only:
        traits["evaluation of step"] = f"{run.step:,}"
    if starts_from(trained) and trained.get("evaluate") is not True:
        traits[_AFTER] = ""
    if run.checkpoint and not run.evaluation_only:
        earlier = _flat(run.checkpoint["settings"], components)
        earlier["step"] = str(run.checkpoint.get("step"))
        earlier["data"] = _digest(run.checkpoint.get("data"))
        traits |= {_EARLIER + key: value for key, value in earlier.items()}
        trained = run.checkpoint["settings"]
    if starts_from(trained):  # no record tells how that one was trained
        traits[_EARLIER + "run" if _AFTER in traits else "run"] = str(starts_from(trained))
    return traits


def _flat(settings: Mapping[str, Any], components: bool) -> dict[str, str]:
    deciding = experiment_settings(settings, components=components)
    return {key: str(value) for key, value in deciding.items()}


def _differing(traits: Sequence[Mapping[str, str]]) -> set[str]:
    keys = {key for each in traits for key in each}
    return {key for key in keys if len({each.get(key) for each in traits}) > 1}


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


def _seeds(run: Run) -> tuple[int, int | None]:
    """Its own, and that of the run that it started from."""
    return run.seed, run.checkpoint["settings"]["seed"] if run.checkpoint else None


def _one_per_seed(runs: list[Run], notes: list[str]) -> list[Run]:
    """A seed run twice is still one sample: the run that finished last stands for it."""
    kept = []
    for repeats in split(runs, _seeds):
        *others, last = sorted(repeats, key=lambda run: run.finished_at)
        kept.append(last)
        notes += [
            plain(f"Repeated, left out: {run.folder} (seed {run.seed} counts once: {last.folder})")
            for run in others
        ]
    return sorted(kept, key=lambda run: run.seed)
