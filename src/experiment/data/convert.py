"""Turning other programs' arrays into our datasets."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats.foreign.containers import SUFFIXES, VAULT_FILES, is_log, open_logs
from sd_cql.datasets.formats.foreign.episodes import Assembler
from sd_cql.datasets.formats.foreign.names import Chosen
from sd_cql.datasets.formats.foreign.roles import find_roles
from sd_cql.datasets.formats.foreign.streams import Reading, chunks
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.datasets.metadata import METADATA_FILE, read_metadata
from sd_cql.envs.base import Task
from sd_cql.experiment.data.drafts import checked_doubts, drafted, rivals
from sd_cql.experiment.data.generate import FULL_SIZE
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import absolute
from sd_cql.utils.text import counted, plain, spelling

Finder = Callable[[str], Task]
_SMALLEST_PIECE = 8 << 20  # bytes


class Source(NamedTuple):
    path: Path
    task: Task
    quality: str


def find_sources(path: Path, find: Finder, task: str | None, quality: str | None) -> list[Source]:
    """A log, or a folder of log folders. Each is named `<task>_<quality>` or `<task>/<quality>`."""
    path = path.parent if path.name in VAULT_FILES or path.suffix.lower() == ".npy" else path
    paths = [path] if is_log(path) else sorted(filter(is_log, path.glob("[!.]*/")))
    if not paths:
        raise InputError(
            f"{path} {'is nothing to convert' if path.exists() else 'does not exist'}; give a "
            f"table (.csv, .parquet), arrays ({', '.join(SUFFIXES)}), an unpacked Vault, or a "
            "folder of .npy files"
        )
    if quality and len(paths) > 1:
        raise InputError(f"{path} holds {len(paths)} datasets; give one, or leave --quality out")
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


def convert(source: Source, run: Path, root: Path, chosen: Chosen, team_reward: str | None) -> None:
    """Write the run folder `run`, under `root`, whole or not at all."""
    path, task, suite = source.path, source.task, source.task.suite
    with open_logs(path) as logs, drafted(run, root) as draft:
        names, left_out = find_roles(path, logs[0], chosen)
        reading = Reading(path, task, names)
        assembler = Assembler(
            reading,
            # A mean is right whether each agent logs its own reward or the team's. A sum is not.
            team_reward or ("mean" if suite.team_reward == "mean" else None),
            partial(suite.native_observations, task),
            partial(suite.state_from_observations, task),
            task.episode_limit if suite.truncates_at_limit else None,
        )

        def pieces() -> Iterator[Episodes]:
            with tqdm(unit="step", unit_scale=True, disable=None, leave=False) as bar:
                for chunk in chain.from_iterable(chunks(reading, log) for log in logs):
                    yield assembler.episodes(chunk)
                    bar.update(len(chunk.places))

        stream = filter(len, pieces())
        if (first := next(stream, None)) is None:
            raise InputError(f"{path} holds no episode that ends; check its end flags")
        metadata = write_dataset(draft, task, _joined(chain([first], stream)), **_origin(source))
        doubts = checked_doubts(draft, task)
    size = counted(metadata.episodes, "episode")
    read = ", ".join(role if name == role else f"{role}={name}" for role, name in names.items())
    lines = [f"read: {read}", *[f"not read: {', '.join(left_out)}"] * bool(left_out)]
    lines += [*reading.notes, *doubts, *rivals(run)]
    if metadata.episodes > FULL_SIZE:
        lines.append("to train on every episode, set offline_data_size=0")
    say(plain(f"{run}: {size}, mean return {metadata.return_mean:.2f}"))
    for line in lines:
        say(plain(f"  {line}"))


def _joined(pieces: Iterator[Episodes]) -> Iterator[Episodes]:
    """Small pieces together, so that many short logs do not make as many files."""
    waiting: list[Episodes] = []
    n_bytes = 0
    for piece in pieces:
        waiting.append(piece)
        if (n_bytes := n_bytes + piece.obs.nbytes + piece.state.nbytes) >= _SMALLEST_PIECE:
            yield Episodes.concatenate(waiting)
            waiting, n_bytes = [], 0
    if waiting:
        yield Episodes.concatenate(waiting)


def _origin(source: Source) -> dict[str, Any]:
    """Who played the episodes, and where: as the source's own metadata says, if it has any."""
    path = absolute(source.path)
    policy = plain(f"converted from {'/'.join(path.parts[-2:])}")
    origin = {"engine": "unknown", "simulator_version": None, "policy": policy, "seed": None}
    if card := read_metadata(folder := path if path.is_dir() else path.parent):
        if card.map.lower() != source.task.name.lower():
            raise InputError(
                f"{source.path} is not data of {source.task.name}: {folder / METADATA_FILE} says "
                f"{card.map}; correct --task, or move the file out of that folder"
            )
        origin = {name: getattr(card, name) for name in origin}
    return origin | {"win_rate": None}
