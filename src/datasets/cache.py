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

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.formats.reading import Selection, select_run
from sd_cql.datasets.metadata import fingerprint
from sd_cql.utils.errors import InputError
from sd_cql.utils.stored import FORMAT

_ABANDONED_AFTER_SECONDS = 24 * 3600


def cache_entry(task: TaskSpec, quality: str, recipe: Mapping[str, object]) -> Path | None:
    """The run folder for data made by `recipe`, or None if the user has no cache folder."""
    key = repr([FORMAT, task, quality, recipe])
    try:
        root = _cache_root()
    except RuntimeError:  # no home folder
        return None
    return root / "datasets" / task.name / quality / hashlib.sha256(key.encode()).hexdigest()[:16]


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


def _cache_root() -> Path:
    if chosen := os.environ.get("SD_CQL_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "sd-cql"
