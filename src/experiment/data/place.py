"""Deciding whether a run reads a folder or generates its data."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sd_cql.datasets.cache import cache_folder
from sd_cql.datasets.formats.folders import PART_SUFFIXES, check_link, find_folder, find_runs
from sd_cql.datasets.formats.reading import folder_choices
from sd_cql.datasets.metadata import read_metadata
from sd_cql.envs.lookup import find_task
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import spelling

DEFAULT_FOLDER = Path("dataset")
GENERATED = "generated"  # as offline_data_folder, asks for generated data
_USUAL_FOLDERS = ("dataset", "datasets", "data", "vaults", "offline-datasets")
_LOG_SUFFIXES = (*PART_SUFFIXES, ".npz", ".npy", ".vlt", ".parquet", ".zip", ".gz", ".tar", ".7z")
_MOST_ENTRIES, _MOST_SEARCHED = 1000, 5000  # of one folder, and of all below it
_MOST_WORDS = 5  # in a task's name
_OR_GENERATE = f"or set offline_data_folder={GENERATED} to train on generated data"


def choose_folder(
    sources: Iterable[tuple[str, str]], folder: Path | None, size: int
) -> Path | None:
    """Where to read these tasks at these qualities; None to generate them.

    A given `folder` must hold every source. Otherwise `dataset/` is read if it holds every
    source, and data is generated only if there is no sign of the user's own.
    """
    if folder == Path(GENERATED) and not folder.exists():
        return None
    sources = list(sources)
    root, missing, n_wanted = look_in(folder, sources, size)
    if not missing:
        return root
    if folder is not None:
        raise _missing_from_folder(root, missing)
    lacks = f"{root.resolve()} lacks {', '.join(missing)}"
    if fix := _other_quality(root, missing) or ("add them" if len(missing) < n_wanted else None):
        raise InputError(f"{lacks}; {fix}, {_OR_GENERATE}")
    if sign := next(_signs({spelling(task) for task, _ in sources}), None):
        path, home = sign
        fix = f"set offline_data_folder={home}" if home else "put it there with sd-cql convert"
        raise InputError(f"{lacks}, but there is data in {path}; {fix}, {_OR_GENERATE}")
    return None


def look_in(
    folder: Path | None, sources: Iterable[tuple[str, str]], size: int
) -> tuple[Path, list[str], int]:
    """The root that `folder` stands for, each <task>/<quality> it lacks, and how many it needs."""
    root = DEFAULT_FOLDER if folder is None else folder.expanduser()
    try:
        check_link(root)
        root = (folder is None and find_folder(Path(), root.name)) or root
        wanted = [each for source in sources for each in folder_choices(root, *source, size)[0]]
        missing = [each.relative_to(root).as_posix() for each in wanted if not each.is_dir()]
    except OSError as error:
        raise InputError(
            f"cannot read {root} ({error.strerror}); check offline_data_folder and permissions"
        ) from None
    return root, missing, len(wanted)


def _missing_from_folder(root: Path, missing: list[str]) -> InputError:
    if not root.is_dir():
        return InputError(
            f"offline_data_folder {root} is not a folder; correct it, or unset it to generate data"
        )
    fix = _other_quality(root, missing) or (
        "it must hold <task>/<quality>/<run>/part_0.h5 for every source task, as sd-cql convert "
        "and sd-cql collect write them"
    )
    for near in (root / DEFAULT_FOLDER, *root.resolve().parents[:3]):
        if (near / missing[0]).is_dir():
            fix = f"did you mean {near}?"
    return InputError(f"offline_data_folder {root} lacks {', '.join(missing)}; {fix}")


def _other_quality(root: Path, missing: list[str]) -> str | None:
    """Advice, if a task whose data is missing has data of another quality."""
    for task, quality in (each.split("/", 1) for each in missing):
        own = find_folder(root, task)
        if own and (others := [each.name for each in _visible(own) if each.is_dir()]):
            return suggest(quality, others, f"add it, or set offline_data_quality={min(others)}")
    return None


def _signs(tasks: Collection[str]) -> Iterator[tuple[Path, Path | None]]:
    """Data nearby that may be of these tasks, each with the root that reads it, if any does."""
    here, cache = _visible(Path()), cache_folder()
    usual = [each for each in here if spelling(each.name) in _USUAL_FOLDERS]
    below = [e for each in here for e in _visible(each) if spelling(e.name) in _USUAL_FOLDERS]
    for root in (Path(), *here, *below, ".." / DEFAULT_FOLDER):
        if not (cache and root.resolve() == cache.resolve()):
            for folder in (each for each in _visible(root) if spelling(each.name) in tasks):
                with suppress(InputError):
                    yield from ((run, root) for run in find_runs(folder, 2))
    yield from ((e, None) for e in here if _is_log(e) and _is_named_for(e, tasks))
    for folder in usual:
        if spelling(folder.name).startswith(DEFAULT_FOLDER.name):
            check_link(folder)
        if not (cache and folder.resolve() == cache.resolve()):
            yield from _signs_within(folder, tasks)


def _signs_within(top: Path, tasks: Collection[str]) -> Iterator[tuple[Path, Path | None]]:
    """Data that is named for a task. In `dataset(s)/`, all that is not named for another."""
    is_for_data = spelling(top.name).startswith(DEFAULT_FOLDER.name)
    waiting = [(each, is_for_data) for each in _visible(top)]
    for entry, counts in islice(waiting, _MOST_SEARCHED):  # breadth first, as the list grows
        if _is_named_for(entry, tasks):
            counts = True
        elif counts and (_task_named(entry) or _is_another_familys(entry)):
            continue
        if counts:
            check_link(entry)
        if counts and (_is_log(entry) or (is_for_data and entry.suffix.lower() == ".csv")):
            is_part = entry.suffix.lower() in PART_SUFFIXES
            homes = [e.parent for e in entry.parents[1:3] if is_part and spelling(e.name) in tasks]
            yield entry, next(iter(homes), None)
        elif len(waiting) < _MOST_SEARCHED:
            waiting += [(each, counts) for each in _visible(entry)]


def _is_log(path: Path) -> bool:
    return path.suffix.lower() in _LOG_SUFFIXES or path.name == "manifest.ocdbt"


def _is_named_for(path: Path, tasks: Collection[str]) -> bool:
    name = spelling(path.name.partition(".")[0])
    starts = any(name.startswith(f"{task}-") for task in tasks)
    return name in tasks or (starts and _task_named(path) in (None, *tasks))


def _is_another_familys(folder: Path) -> bool:
    """Whether the metadata in a folder says that it is rightly named for a task unknown here."""
    with suppress(InputError):
        cards = (read_metadata(run) for run in find_runs(folder, 2))
        return any(card and card.map == folder.name and not _task_named(folder) for card in cards)
    return False


def _task_named(path: Path) -> str | None:
    """The known task that the name starts with, as 5m_vs_6m_good.npz does."""
    words = path.name.partition(".")[0].replace("-", "_").split("_")[:_MOST_WORDS]
    for count in range(len(words), 0, -1):
        for joint in "_-":
            with suppress(InputError):
                return spelling(find_task(joint.join(words[:count])).name)
    return None


def _visible(folder: Path) -> list[Path]:
    try:
        entries = islice(folder.iterdir(), _MOST_ENTRIES)
        return sorted(each for each in entries if not each.name.startswith("."))
    except OSError:  # no folder, or not ours to read
        return []
