"""The episodes of a run's source tasks: read from disk, or else generated and cached."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product, starmap
from pathlib import Path
from typing import Any

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Config
from sd_cql.datasets.audit import copies, doubts, pool_fingerprint
from sd_cql.datasets.buffers.split import episode_ids
from sd_cql.datasets.cache import entries_of, read_entry
from sd_cql.datasets.footprint import check_memory, row_bytes, usual_rows
from sd_cql.datasets.formats.folders import candidate_runs
from sd_cql.datasets.formats.reading import Selection, folder_choices, select, select_run
from sd_cql.datasets.metadata import fingerprint
from sd_cql.datasets.qualities import shares
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import all_suites, tasks_of
from sd_cql.experiment.data.generate import FULL_SIZE, behaviour_of, cached
from sd_cql.experiment.data.place import DEFAULT_FOLDER, GENERATED, choose_folder, look_in
from sd_cql.runners.source_data import SourceData
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import plain

Say = Callable[[str], None]
Sources = Sequence[tuple[Task, str]]  # each task with its quality
Summaries = Mapping[str, Mapping[str, Any]]  # each task's `SourceData.summary`


def load_sources(
    sources: Sources,
    *,
    folder: Path | None,
    size: int,
    shuffle: bool,
    run_name: str | None,
    seed: int,
    say: Say,
    earlier: Summaries | None = None,
) -> list[SourceData]:
    """The data of each task at its quality. `seed` only chooses a shuffled subset.

    `earlier` describes the data that a run started on. That data is taken wherever it is still
    found, whatever has appeared beside it since.
    """
    names = [(task.name, quality) for task, quality in sources]
    rng = np.random.default_rng(seed) if shuffle else None
    if earlier and all(name in earlier for name, _ in names):
        root, missing, _ = look_in(folder, names, size)
        if not missing and (selections := _on_disk(sources, root, size, rng, earlier)):
            return _read(sources, selections, shuffle, say)
        if folder in (None, Path(GENERATED)):
            if loaded := _in_cache(sources, size, earlier, say):
                return loaded
            if missing and all(each["origin"] == "generated" for each in earlier.values()):
                folder = Path(GENERATED)
    if place := choose_folder(names, folder, size):
        selections = [
            select(place, task, quality, size=size, run_name=run_name, rng=rng)
            for task, quality in sources
        ]
        check_memory(sum(each.n_bytes for each in selections), f"the source tasks in {place}")
        return _read(sources, selections, shuffle, say)
    if run_name:
        raise InputError(
            f"offline_data_name is '{run_name}', but {DEFAULT_FOLDER.resolve()} has no source "
            "task; set offline_data_folder, or unset offline_data_name to train on generated data"
        )
    recorded = {task.name: _recorded(task, quality, size, rng, say) for task, quality in sources}
    if others := [each for each in sources if not recorded[each[0].name]]:
        _check_can_generate(others, size)
        if shuffle:
            say("Warning: offline_data_shuffle has no effect on generated data")
    return [recorded[t.name] or _generated(t, quality, size, say) for t, quality in sources]


def sources_of(config: Config, say: Say, earlier: Summaries | None = None) -> list[SourceData]:
    qualities = config.train_tasks_data_quality
    return load_sources(
        [(task, qualities[task.name]) for task in tasks_of(config, "train_tasks")],
        folder=config.offline_data_folder,
        size=config.offline_data_size,
        shuffle=config.offline_data_shuffle,
        run_name=config.offline_data_name,
        seed=config.seed,
        say=say,
        earlier=earlier,
    )


def data_folder(config: Config) -> Path | None:
    """Where the run reads its episodes; None if it generates them, or needs none."""
    if config.evaluate or config.online:
        return None
    sources = config.train_tasks_data_quality.items()
    folder = choose_folder(sources, config.offline_data_folder, config.offline_data_size)
    return folder.resolve() if folder else None


def _on_disk(
    sources: Sources, root: Path, size: int, rng: np.random.Generator | None, earlier: Summaries
) -> list[Selection] | None:
    """Among all the runs in `root`, those with the earlier episodes. None if each has one run."""
    ways = [
        [
            dict(zip(runs, counts.values(), strict=True))
            for counts in folder_choices(root, task.name, quality, size)
            for runs in product(*map(candidate_runs, counts))
        ]
        for task, quality in sources
    ]
    if all(len(each) == 1 for each in ways):
        return None
    selections = []
    for (task, _), own in zip(sources, ways, strict=True):
        for counts in own:
            drawn = copy.deepcopy(rng)
            with suppress(InputError):
                found = Selection(task, [select_run(e, task, n, drawn) for e, n in counts.items()])
                if fingerprint(found.read()) == earlier[task.name]["fingerprint"]:
                    selections.append(found)
                    rng = drawn
                    break
    return selections if len(selections) == len(sources) else None


def _in_cache(sources: Sources, size: int, earlier: Summaries, say: Say) -> list[SourceData] | None:
    """The earlier episodes of every task, even if this release would generate others."""
    loaded = []
    for task, quality in sources:
        known = earlier[task.name]
        matches = (
            SourceData(task, quality, each, "generated", mark, known.get("simulator_version"))
            for each in _cached_candidates(task, quality, size, known["fingerprint"])
            if (mark := fingerprint(each)) == known["fingerprint"]
        )
        if known["origin"] != "generated" or not (found := next(matches, None)):
            return None
        loaded.append(found)
    for each in loaded:
        summary = _summary(each.episodes, "generated")
        say(f"{each.task.name} {each.quality}: read the same {summary} from the cache")
    return loaded


def _cached_candidates(task: Task, quality: str, size: int, mark: str) -> Iterator[Episodes]:
    counts = _counts(task, quality, size)
    entries = [
        [
            entry
            for entry, card in entries_of(task.name, name).items()
            if (card.episodes == count if len(counts) > 1 else card.fingerprint == mark)
        ]
        for name, count in counts.items()
    ]
    for halves in product(*entries):
        if all(read := [read_entry(entry, task) for entry in halves]):
            yield Episodes.concatenate(filter(None, read))


def _read(
    sources: Sources, selections: Sequence[Selection], shuffled: bool, say: Say
) -> list[SourceData]:
    origins = [_origin(each) for each in selections]
    loaded = []
    for (task, quality), selection, (origin, version) in zip(
        sources, selections, origins, strict=True
    ):
        episodes = selection.read()
        is_subset = shuffled and any(run.count < run.total for run in selection.runs)
        marks = fingerprint(episodes), version, pool_fingerprint(selection) if is_subset else None
        loaded.append(SourceData(task, quality, episodes, origin, *marks))
        which = "a random" if shuffled else "the last"
        folders = " and ".join(
            f"{run.folder} (all {run.total:,})"
            if run.count == run.total
            else f"{run.folder} ({which} {run.count:,} of {run.total:,})"
            for run in selection.runs
        )
        say(plain(f"{task.name} {quality}: read {_summary(episodes, origin)} from {folders}"))
        if repeated := copies(episode_ids(episodes)):
            say(f"{task.name} {quality}: {repeated}")
        for doubt in doubts(selection, episodes, task):
            say(plain(f"Warning: {task.name}: {doubt}"))
    if len({source.origin for source in loaded}) > 1:
        generated = ", ".join(each.task.name for each in loaded if each.origin == "generated")
        say(f"Warning: this run mixes recorded data with generated data ({generated})")
    return loaded


def _recorded(
    task: Task, quality: str, size: int, rng: np.random.Generator | None, say: Say
) -> SourceData | None:
    """The recordings that are a task's default data, if its suite has any."""
    if (recordings := task.suite.recordings(task)) is None:
        return None
    episodes, pool = recordings.episodes, None
    if 0 < size < (total := len(episodes)):
        pool = fingerprint(episodes) if rng else None
        kept = np.sort(rng.choice(total, size, replace=False)) if rng else np.arange(total)[-size:]
        episodes = episodes.select(kept)
    summary = _summary(episodes, "recorded")
    say(plain(f"{task.name} {quality}: using {summary} of {recordings.description}"))
    return SourceData(task, quality, episodes, "recorded", fingerprint(episodes), None, pool)


def _origin(selection: Selection) -> tuple[str, int | None]:
    """The origin and simulator version, which the halves of medium-expert must share."""
    built_in = {suite.engine_name for suite in all_suites() if not suite.selected_by}
    origins = {
        ("generated", run.metadata.simulator_version)
        if run.metadata and run.metadata.engine in built_in
        else ("recorded", None)
        for run in selection.runs
    }
    if len(origins) > 1:
        folders = " and ".join(str(run.folder) for run in selection.runs)
        raise InputError(
            f"{folders} come from different engines or simulator versions; "
            "collect both halves of medium-expert on the same one"
        )
    return origins.pop()


def _counts(task: Task, quality: str, size: int) -> dict[str, int]:
    full = task.n_initial_states or FULL_SIZE
    return {name: count or full for name, count in shares(quality, size).items()}


def _check_can_generate(sources: Sources, size: int) -> None:
    n_bytes = 0
    for task, quality in sources:
        behaviour_of(task)
        count = sum(_counts(task, quality, size).values())
        n_bytes += count * usual_rows(task) * row_bytes(task.layout)
    check_memory(n_bytes, "the generated data")


def _generated(task: Task, quality: str, size: int, say: Say) -> SourceData:
    notes = []

    def load(name: str, count: int) -> Episodes:
        episodes, note = cached(task, name, count)
        notes.append(note)
        return episodes

    episodes = Episodes.concatenate(starmap(load, _counts(task, quality, size).items()))
    version = task.suite.builtin_engine().simulator_version
    say(
        f"{task.name} {quality}: no dataset on disk, so using {_summary(episodes, 'generated')} "
        f"of {behaviour_of(task).description}{' in the simulator' if version else ''}, "
        + " and ".join(dict.fromkeys(notes))
    )
    return SourceData(task, quality, episodes, "generated", fingerprint(episodes), version)


def _summary(episodes: Episodes, origin: str) -> str:
    return f"{len(episodes):,} {origin} episodes (mean return {episodes.returns.mean():.2f})"
