"""The episodes of a run's source tasks: read from disk, or else generated and cached."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Config
from sd_cql.datasets.audit import doubts, pool_fingerprint
from sd_cql.datasets.footprint import check_memory, row_bytes, usual_rows
from sd_cql.datasets.formats.folders import find_folder, find_runs
from sd_cql.datasets.formats.reading import Selection, quality_folders, select
from sd_cql.datasets.metadata import fingerprint
from sd_cql.datasets.qualities import shares
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import all_suites, tasks_of
from sd_cql.experiment.data.generate import FULL_SIZE, behaviour_of, cached
from sd_cql.runners.source_data import SourceData
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import plain, spelling

DEFAULT_FOLDER = Path("dataset")


def load_sources(
    sources: Sequence[tuple[Task, str]],
    *,
    folder: Path | None,
    size: int,
    shuffle: bool,
    run_name: str | None,
    seed: int,
    say: Callable[[str], None],
) -> list[SourceData]:
    """The data of each task at its quality. `seed` only chooses a shuffled subset."""
    root = choose_folder([(task.name, quality) for task, quality in sources], folder, size)
    if root is not None:
        return _read(sources, root, size, run_name, seed if shuffle else None, say)
    if run_name:
        raise InputError(
            f"offline_data_name is '{run_name}', but {DEFAULT_FOLDER.resolve()} has no source "
            "task; set offline_data_folder, or unset offline_data_name to train on generated data"
        )
    _check_can_generate(sources, size)
    if shuffle:
        say("Warning: offline_data_shuffle has no effect on generated data")
    if nearby := _nearby_data({spelling(task.name) for task, _ in sources}):
        wanted = DEFAULT_FOLDER / sources[0][0].name / sources[0][1]
        say(plain(f"Warning: {nearby} is not read; this run looks for {wanted}"))
    return [_generated(task, quality, size, say) for task, quality in sources]


def sources_of(config: Config, say: Callable[[str], None]) -> list[SourceData]:
    qualities = config.train_tasks_data_quality
    return load_sources(
        [(task, qualities[task.name]) for task in tasks_of(config, "train_tasks")],
        folder=config.offline_data_folder,
        size=config.offline_data_size,
        shuffle=config.offline_data_shuffle,
        run_name=config.offline_data_name,
        seed=config.seed,
        say=say,
    )


def data_folder(config: Config) -> Path | None:
    """Where the run reads its episodes; None if it generates them, or needs none."""
    if config.evaluate or config.online:
        return None
    sources = config.train_tasks_data_quality.items()
    folder = choose_folder(sources, config.offline_data_folder, config.offline_data_size)
    return folder.resolve() if folder else None


def choose_folder(
    sources: Iterable[tuple[str, str]], folder: Path | None, size: int
) -> Path | None:
    """Where to read these tasks at these qualities; None to generate them.

    A given `folder` must hold every source. Otherwise `dataset/` is read if it holds every
    source, and the data is generated if it holds none.
    """
    root = DEFAULT_FOLDER if folder is None else folder.expanduser()
    try:
        root = (folder is None and find_folder(Path(), root.name)) or root
        wanted = [each for source in sources for each in quality_folders(root, *source, size)]
        missing = [each.relative_to(root).as_posix() for each in wanted if not each.is_dir()]
    except OSError as error:
        raise InputError(
            f"cannot read {root} ({error.strerror}); check offline_data_folder and permissions"
        ) from None
    if not missing:
        return root
    if folder is not None:
        raise _missing_from_folder(root, missing)
    if len(missing) < len(wanted):
        raise InputError(
            f"{root.resolve()} has some source tasks but lacks {', '.join(missing)}; add them, "
            "or move that folder away to train on generated data alone"
        )
    return None


def _missing_from_folder(root: Path, missing: list[str]) -> InputError:
    if not root.is_dir():
        return InputError(
            f"offline_data_folder {root} is not a folder; correct it, or unset it to generate data"
        )
    fix = "it must hold <task>/<quality>/<run>/part_0.h5 for every source task"
    task, quality = missing[0].split("/")
    if (own := find_folder(root, task)) and (others := [e.name for e in own.glob("[!.]*/")]):
        fix = suggest(quality, others, f"add it, or set offline_data_quality={min(others)}")
    for near in (root / DEFAULT_FOLDER, *root.resolve().parents[:3]):
        if (near / missing[0]).is_dir():
            fix = f"did you mean {near}?"
    return InputError(f"offline_data_folder {root} lacks {', '.join(missing)}; {fix}")


def _nearby_data(tasks: set[str]) -> Path | None:
    """Any data of these tasks where a user may expect it to be found."""
    for name in (DEFAULT_FOLDER.name, "datasets", "data"):
        with suppress(InputError):
            for run in find_runs(root, 5) if (root := find_folder(Path(), name)) else ():
                if any(task in spelling(str(run)) for task in tasks):
                    return run
    return None


def _read(
    sources: Sequence[tuple[Task, str]],
    root: Path,
    size: int,
    run_name: str | None,
    shuffle_seed: int | None,
    say: Callable[[str], None],
) -> list[SourceData]:
    rng = None if shuffle_seed is None else np.random.default_rng(shuffle_seed)
    selections = [
        select(root, task, quality, size=size, run_name=run_name, rng=rng)
        for task, quality in sources
    ]
    check_memory(sum(each.n_bytes for each in selections), f"the source tasks in {root}")
    origins = [_origin(each) for each in selections]
    loaded = []
    for (task, quality), selection, (origin, version) in zip(
        sources, selections, origins, strict=True
    ):
        episodes = selection.read()
        is_subset = rng and any(run.count < run.total for run in selection.runs)
        marks = fingerprint(episodes), version, pool_fingerprint(selection) if is_subset else None
        loaded.append(SourceData(task, quality, episodes, origin, *marks))
        which = "the last" if rng is None else "a random"
        folders = " and ".join(
            f"{run.folder} (all {run.total:,})"
            if run.count == run.total
            else f"{run.folder} ({which} {run.count:,} of {run.total:,})"
            for run in selection.runs
        )
        say(plain(f"{task.name} {quality}: read {_summary(episodes, origin)} from {folders}"))
        for doubt in doubts(selection, episodes, task.best_return):
            say(plain(f"Warning: {task.name}: {doubt}"))
    if len({source.origin for source in loaded}) > 1:
        generated = ", ".join(each.task.name for each in loaded if each.origin == "generated")
        say(f"Warning: this run mixes recorded data with generated data ({generated})")
    return loaded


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


def _check_can_generate(sources: Sequence[tuple[Task, str]], size: int) -> None:
    n_bytes = 0
    for task, quality in sources:
        behaviour_of(task)
        count = sum(_counts(task, quality, size).values())
        n_bytes += count * usual_rows(task) * row_bytes(task.layout)
    check_memory(n_bytes, "the generated data")


def _generated(task: Task, quality: str, size: int, say: Callable[[str], None]) -> SourceData:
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
