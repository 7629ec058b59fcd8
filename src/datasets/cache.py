"""The folder where generated datasets are kept between runs.

It needs no lock: an entry appears by one rename, runs that race write the same data, and a run
that finds an entry damaged or gone generates the data itself.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.formats.reading import Selection, select_run
from sd_cql.datasets.metadata import Metadata, fingerprint, read_metadata
from sd_cql.utils.errors import InputError

_ABANDONED_AFTER_SECONDS = 24 * 3600


def cache_entry(task: TaskSpec, quality: str, recipe: Mapping[str, object]) -> Path | None:
    """The run folder for data made by `recipe`, or None if the user has no cache folder."""
    key = repr([Metadata.FORMAT.version, task, quality, recipe])
    root = cache_folder()
    return root and root / task.name / quality / hashlib.sha256(key.encode()).hexdigest()[:16]


def cache_folder() -> Path | None:
    """Where the entries lie, as <task>/<quality>/<key>; None if the user has no home folder."""
    try:
        root = os.environ.get("SD_CQL_CACHE") or platformdirs.user_cache_dir("sd-cql", False)
        return Path(root).expanduser() / "datasets"
    except RuntimeError:
        return None


def entries_of(task: str, quality: str) -> dict[Path, Metadata]:
    """Every entry of this task and quality, whatever release or recipe made it."""
    entries: dict[Path, Metadata] = {}
    root = cache_folder()
    for entry in sorted((root / task / quality).glob("[!.]*")) if root else ():
        with suppress(InputError):
            entries |= {entry: card} if (card := read_metadata(entry)) else {}
    return entries


def read_entry(entry: Path, task: TaskSpec) -> Episodes | None:
    """The entry's episodes if it is intact. A damaged one is removed, to be written anew."""
    with suppress(InputError, OSError):
        if not entry.exists():
            return None
        run = select_run(entry, task)
        episodes = Selection(task, [run]).read()
        if run.metadata and run.metadata.fingerprint == fingerprint(episodes):
            return episodes
    shutil.rmtree(entry, ignore_errors=True)
    with suppress(OSError):
        entry.unlink()  # a file in the folder's place
    return None


def remove_abandoned_drafts(entry: Path) -> None:
    """Free the space that killed runs left beside `entry`."""
    with suppress(OSError):
        for draft in entry.parent.glob(".*.draft"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(draft, ignore_errors=True)
