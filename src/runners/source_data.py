"""The episodes of a run's source tasks: read from disk, or else generated and cached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.components.errors import InputError
from sd_cql.datasets.cache import cache_entry, read_entry, remove_abandoned_drafts
from sd_cql.datasets.cards import GENERATING_ENGINES, fingerprint
from sd_cql.datasets.memory import check_memory, row_bytes
from sd_cql.datasets.qualities import QUALITIES, shares
from sd_cql.datasets.reading import Selection, select
from sd_cql.datasets.scripts import Script, find_script
from sd_cql.datasets.writing import write_dataset
from sd_cql.envs.base import Task
from sd_cql.envs.registry import open_builtin_engine
from sd_cql.runners.episode_runner import record

DEFAULT_FOLDER = Path("dataset")
FULL_SIZE = 2000  # episodes generated of each quality when a run asks for all
DATA_SEED = 0
_BATCH_EPISODES = 500


@dataclass(frozen=True)
class Source:
    """One source task's data. `origin` is "generated" (in a built-in engine) or "recorded"."""

    task: Task
    quality: str
    episodes: Episodes
    origin: str
    fingerprint: str
    simulator_version: int | None


def load_sources(
    sources: Sequence[tuple[Task, str]],
    *,
    folder: Path | None,
    size: int,
    shuffle: bool,
    run_name: str | None,
    seed: int,
    say: Callable[[str], None],
) -> list[Source]:
    """The data of each task at its quality. `seed` only chooses a shuffled subset.

    A given `folder` must hold every source. Otherwise `dataset/` is read if it holds every
    source, and the data is generated if it holds none.
    """
    root = DEFAULT_FOLDER if folder is None else folder.expanduser()
    wanted = [Path(task.name, name) for task, quality in sources for name in shares(quality, size)]
    try:
        missing = [each.as_posix() for each in wanted if not (root / each).is_dir()]
    except OSError as error:
        raise InputError(
            f"cannot read {root} ({error.strerror}); check offline_data_folder and permissions"
        ) from None
    if not missing:
        return _read(sources, root, size, run_name, seed if shuffle else None, say)
    if folder is not None:
        raise _missing_from_folder(root, missing)
    if len(missing) < len(wanted):
        raise InputError(
            f"{root.resolve()} has some source tasks but lacks {', '.join(missing)}; add them, "
            "or move that folder away to train on generated data alone"
        )
    if run_name:
        raise InputError(
            f"offline_data_name is '{run_name}', but {root.resolve()} lacks {', '.join(missing)}; "
            "set offline_data_folder, or unset offline_data_name to train on generated data"
        )
    _check_can_generate(sources, size)
    return [_generated(task, quality, size, say) for task, quality in sources]


def generate(task: Task, quality: str, count: int) -> tuple[Episodes, float]:
    """Episodes of the scripted team in the built-in engine, and their win rate. Never varies."""
    script, engine = _script(task), open_builtin_engine(task)
    noise = script.noise(task, quality, count)
    rng = np.random.default_rng([DATA_SEED, QUALITIES.index(quality)])
    batches, wins = [], 0
    for first in range(0, count, _BATCH_EPISODES):
        levels = noise[first : first + _BATCH_EPISODES]
        env_seed, team_seed = rng.integers(2**31, size=2).tolist()
        with engine.make(task, len(levels), env_seed) as env:
            episodes, outcomes = record(env, script.team(levels, team_seed))
        batches.append(episodes)
        wins += int(outcomes.won.sum())
    return Episodes.concatenate(batches), wins / count


def _missing_from_folder(root: Path, missing: list[str]) -> InputError:
    if not root.is_dir():
        return InputError(
            f"offline_data_folder {root} is not a folder; correct it, or unset it to generate data"
        )
    fix = "it must hold <task>/<quality>/<run>/part_0.h5 for every source task"
    for near in (root / DEFAULT_FOLDER, *root.resolve().parents[:3]):
        if (near / missing[0]).is_dir():
            fix = f"did you mean {near}?"
    return InputError(f"offline_data_folder {root} lacks {', '.join(missing)}; {fix}")


def _read(
    sources: Sequence[tuple[Task, str]],
    root: Path,
    size: int,
    run_name: str | None,
    shuffle_seed: int | None,
    say: Callable[[str], None],
) -> list[Source]:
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
        loaded.append(Source(task, quality, episodes, origin, fingerprint(episodes), version))
        folders = " and ".join(str(run.folder) for run in selection.runs)
        say(f"{task.name} {quality}: read {_summary(episodes, origin)} from {folders}")
    if len({source.origin for source in loaded}) > 1:
        generated = ", ".join(each.task.name for each in loaded if each.origin == "generated")
        say(f"Warning: this run mixes recorded data with generated data ({generated})")
    return loaded


def _origin(selection: Selection) -> tuple[str, int | None]:
    """The origin and simulator version, which the halves of medium-expert must share."""
    origins = {
        ("generated", run.card.simulator_version)
        if run.card and run.card.engine in GENERATING_ENGINES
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


def _script(task: Task) -> Script:
    if script := find_script(task):
        return script
    raise InputError(
        f"no data for {task.name} in {DEFAULT_FOLDER.resolve()}, and no scripted team to "
        "generate it; set offline_data_folder"
    )


def _check_can_generate(sources: Sequence[tuple[Task, str]], size: int) -> None:
    most_bytes = 0
    for task, quality in sources:
        _script(task)
        count = sum(share or FULL_SIZE for share in shares(quality, size).values())
        most_bytes += count * (task.episode_limit + 1) * row_bytes(task.layout)
    check_memory(most_bytes, "the generated data, at each map's step limit,")


def _generated(task: Task, quality: str, size: int, say: Callable[[str], None]) -> Source:
    parts, notes = zip(
        *(_cached(task, name, count or FULL_SIZE) for name, count in shares(quality, size).items()),
        strict=True,
    )
    episodes = parts[0] if len(parts) == 1 else Episodes.concatenate(parts)
    version = open_builtin_engine(task).simulator_version
    say(
        f"{task.name} {quality}: no dataset on disk, so using {_summary(episodes, 'generated')} "
        f"of a scripted team{' in the simulator' if version else ''}, "
        + " and ".join(dict.fromkeys(notes))
    )
    return Source(task, quality, episodes, "generated", fingerprint(episodes), version)


def _cached(task: Task, quality: str, count: int) -> tuple[Episodes, str]:
    """The generated episodes, and a few words on where they are kept."""
    engine, code = open_builtin_engine(task), _script(task).code_hash()
    recipe = {
        "episodes": count,
        "seed": DATA_SEED,
        "batch": _BATCH_EPISODES,
        "code": code,
        "numpy": np.__version__,  # its random streams may change between releases
    }
    entry = cache_entry(task, quality, recipe)
    if entry and (episodes := read_entry(entry, task)):
        return episodes, f"read from {entry.parents[1]}"
    episodes, win_rate = generate(task, quality, count)
    if entry is None:
        return episodes, "not cached (set SD_CQL_CACHE to a writable folder)"
    remove_abandoned_drafts(entry)
    try:
        write_dataset(
            entry,
            task,
            episodes,
            engine=engine.name,
            simulator_version=engine.simulator_version,
            policy=f"script {code}, {quality}",
            seed=DATA_SEED,
            win_rate=win_rate,
            compression="lzf",
        )
    except InputError:
        if read_entry(entry, task) is None:  # or else another run was quicker
            return episodes, "not cached (set SD_CQL_CACHE to a writable folder)"
    return episodes, f"now cached in {entry.parents[1]}"


def _summary(episodes: Episodes, origin: str) -> str:
    return f"{len(episodes):,} {origin} episodes (mean return {episodes.returns.mean():.2f})"
