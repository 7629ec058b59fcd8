"""Turning other programs' datasets into ours."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from sd_cql.datasets.formats.foreign.episodes import Cutter
from sd_cql.datasets.formats.foreign.streams import SUFFIXES, VAULT_FILES, Rows, open_stream
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.base import Task
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import absolute
from sd_cql.utils.text import counted, plain, spelling

Finder = Callable[[str], Task]


class Source(NamedTuple):
    path: Path
    task: Task
    quality: str


def find_sources(path: Path, find: Finder, task: str | None, quality: str | None) -> list[Source]:
    """A file, a Vault, or a folder of Vaults. Each is `<task>_<quality>` or `<task>/<quality>`."""
    path = path.parent if path.name in VAULT_FILES else path
    is_file = path.is_file() and path.suffix.lower() in SUFFIXES
    if is_file or any((path / name).exists() for name in VAULT_FILES):
        paths = [path]
    else:
        paths = sorted({each.parent for name in VAULT_FILES for each in path.glob(f"*/{name}")})
    if not paths:
        raise InputError(
            f"{path} {'is nothing to convert' if path.exists() else 'does not exist'}; give an "
            f"unpacked Vault, or a file that ends in {', '.join(SUFFIXES)}"
        )
    if quality and len(paths) > 1:
        raise InputError(f"{path} holds {len(paths)} Vaults; give one, or leave --quality out")
    return [_source(each, find, task, quality) for each in paths]


def _source(path: Path, find: Finder, task: str | None, quality: str | None) -> Source:
    whole = absolute(path)
    name = whole.name if path.is_dir() else whole.stem
    words = name.split("_")
    splits = [("_".join(words[:n]), "_".join(words[n:])) for n in range(len(words), 0, -1)]
    found, named = find(task) if task else None, name if path.is_dir() else ""
    for start, rest in [*splits, (whole.parent.name.removesuffix(".vlt"), name)]:
        with suppress(InputError):
            own = find(start)
            found, named = found or own, rest
            break
    if not found:
        raise InputError(f"the name of {path} gives no known task; add --task NAME")
    if not re.fullmatch(r"\w[\w-]*", label := spelling(quality or named)):
        raise InputError(f"{path} needs a quality; add --quality and a word, such as medium")
    return Source(path, found, label)


def convert(source: Source, run: Path, root: Path, team_reward: str | None) -> None:
    """Write the run folder `run`, under `root`, whole or not at all."""
    cutter = Cutter(source.path, source.task, team_reward)
    nearest = next(each for each in (root, *absolute(root).parents) if each.is_dir())
    with (
        open_stream(source.path) as stream,
        tqdm(total=stream.total, unit=stream.unit, disable=None, leave=False) as bar,
        tempfile.TemporaryDirectory(".draft", ".", nearest) as drafts,
    ):

        def chunks() -> Iterator[Rows]:
            for count, chunk in stream.chunks:
                yield chunk
                bar.update(count)

        pieces = cutter.episodes(chunks())
        if (first := next(pieces, None)) is None:
            raise InputError(f"{source.path} holds no episode that ends; check its end flags")
        metadata = write_dataset(
            Path(drafts, "run"),
            source.task,
            chain([first], pieces),
            engine="unknown",
            simulator_version=None,
            policy=plain(f"converted from {'/'.join(absolute(source.path).parts[-2:])}"),
            seed=None,
            win_rate=None,
        )
        run.parent.mkdir(parents=True, exist_ok=True)
        Path(drafts, "run").rename(run)
    size = counted(metadata.episodes, "episode")
    say(plain(f"{run}: {size}, mean return {metadata.return_mean:.2f}"))
    unread = [f"not read: {', '.join(stream.unread)}"] * bool(stream.unread)
    for note in (*sorted(cutter.notes), *unread):
        say(plain(f"  {note}"))
