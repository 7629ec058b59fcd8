"""Making a dataset out of sight, checking it, and moving it into place by one rename."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sd_cql.datasets.audit import copies, implausible
from sd_cql.datasets.buffers.split import episode_ids
from sd_cql.datasets.formats.folders import candidate_runs
from sd_cql.datasets.formats.reading import count_run, read_in_pieces
from sd_cql.envs.base import Task
from sd_cql.utils.files import absolute
from sd_cql.utils.signals import stop_if_signalled


@contextmanager
def draft_folder(root: Path) -> Iterator[Path]:
    """A hidden folder in `root` or above. Beside the runs, ODIS's loader would take it for one."""
    nearest = next(each for each in (root, *absolute(root).parents) if each.is_dir())
    with tempfile.TemporaryDirectory(".draft", ".", nearest) as drafts:
        yield Path(drafts)


@contextmanager
def drafted(folder: Path, root: Path) -> Iterator[Path]:
    """A path to create, which becomes `folder`, under `root`, if the block ends well."""
    with draft_folder(root) as drafts:
        yield drafts / "run"
        stop_if_signalled()
        folder.parent.mkdir(parents=True, exist_ok=True)
        (drafts / "run").rename(folder)


def checked_doubts(run: Path, task: Task) -> list[str]:
    """Put a run folder through training's checks. Returns what training would say of it."""
    lengths, returns, hashes = [], [], []
    for file, count in count_run(run, task)[1].items():
        for episodes in read_in_pieces(file, count, task):
            lengths.append(episodes.lengths)
            returns.append(episodes.returns)
            hashes += episode_ids(episodes)
    doubts = implausible(task, np.concatenate(lengths), np.concatenate(returns))
    return [*filter(None, [copies(hashes)]), *(f"Warning: {each}" for each in doubts)]


def rivals(run: Path) -> list[str]:
    """Advice, if training will have to be told that this run folder is the one meant."""
    advice = f"other data lies beside it, so train with offline_data_name={run.name}"
    return [advice] * (len(candidate_runs(run.parent)) > 1)
