"""Opening a Vault, an HDF5 file or an .npz file as a stream of rows over time."""

import math
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sd_cql.datasets.formats.endings import read_endings
from sd_cql.datasets.formats.hdf5 import REPLACE, blocks, check_array, opened
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.memory import require_memory
from sd_cql.utils.stored import read_json

Rows = dict[str, NDArray[Any]]  # each [row, ...]

VAULT_FILES = ("metadata.json", "manifest.ocdbt")
SUFFIXES = (".h5", ".hdf5", ".npz")
_CHUNK_BYTES = 32 << 20
_NAMES = {  # ours, and what else each array is called
    "obs": ("observations", "observation", "o"),
    "state": ("states", "infos.state", "s"),
    "avail_actions": ("available_actions", "legals", "infos.legals", "action_mask"),
    "actions": ("action", "a"),
    "reward": ("rewards", "r"),
    "terminated": ("terminals", "terminations", "dones", "done", "d"),
    "truncated": ("truncations", "timeouts"),
}
_OPTIONAL = ("avail_actions", "truncated")


class Stream(NamedTuple):
    """Rows are steps, but for those that an array `final` marks as final observations."""

    total: int
    unit: str  # of `total`
    chunks: Iterator[tuple[int, Rows]]  # each with its share of `total`
    unread: list[str]  # arrays


@contextmanager
def open_stream(path: Path) -> Iterator[Stream]:
    with ExitStack() as stack:
        with _explained(path):
            if path.is_dir():
                stream = _vault(path)
            elif path.suffix.lower() == ".npz":
                stream = _npz(path, stack)
            else:
                stream = _hdf5(path, stack.enter_context(opened(path)))

        def chunks() -> Iterator[tuple[int, Rows]]:
            with _explained(path):
                yield from stream.chunks

        yield stream._replace(chunks=chunks())


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive can raise almost anything
        raise InputError(f"{path} is cut short, damaged or of another format; {REPLACE}") from error


def _matched(path: Path, stored: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """The stored name of each of our arrays, and the other stored names."""
    found: dict[str, str] = {}
    for ours, names in _NAMES.items():
        if len(given := [name for name in stored if name.lower() in (ours, *names)]) > 1:
            raise InputError(f"{path} has both '{given[0]}' and '{given[1]}'; keep one")
        if not given and ours not in _OPTIONAL:
            raise InputError(f"{path} has no array '{ours}' (or {', '.join(names)}); add it")
        found |= {ours: given[0]} if given else {}
    return found, sorted(set(stored) - {*found.values(), "filled", "actions_onehot"})


def _spans(path: Path, shapes: dict[str, tuple[int, ...]]) -> tuple[int, Iterator[slice]]:
    """The number of rows that all arrays have, and those of each chunk."""
    if len({shape[:1] for shape in shapes.values()}) > 1:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"{path} has arrays of unequal lengths ({listed}); give each a row a step")
    width, rows = sum(math.prod(shape[1:]) for shape in shapes.values()), shapes["obs"][0]
    require_memory(8 * width, f"a row of {path}", "row")
    size = max(_CHUNK_BYTES // (4 * width), 1)
    return rows, (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def _vault(path: Path) -> Stream:
    """OG-MARL's Vaults are Zarr arrays of [1, time, ...] in an OCDBT store."""
    tensorstore = import_extra("tensorstore", "vault", "reading a Vault")
    metadata: Any = read_json(path / VAULT_FILES[0], REPLACE)
    if not str(metadata.get("version")).startswith("1."):
        raise InputError(f"{path} is no Vault of version 1.x; save it with flashbax 0.1")

    def array(name: str) -> Any:
        store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{path.resolve()}/"}}
        spec = {"driver": "zarr", "kvstore": store | {"path": name}}
        return tensorstore.open(spec, read=True, write=False).result()

    names, unread = _matched(path, list(_leaves(metadata["structure_shape"])))
    arrays = {ours: array(f"{name}.") for ours, name in names.items()}
    if arrays["obs"].shape[0] != 1:
        raise InputError(f"{path} logs several environments side by side; save each on its own")
    length = int(array("vault_index").read().result().item())  # the arrays declare far more
    rows, spans = _spans(path, {name: (length, *each.shape[2:]) for name, each in arrays.items()})
    chunks = (
        (
            span.stop - span.start,
            {name: each[0, span].read().result() for name, each in arrays.items()},
        )
        for span in spans
    )
    return Stream(rows, "row", chunks, unread)


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def _npz(path: Path, stack: ExitStack) -> Stream:
    """`numpy.load` would read each array whole."""
    archive = stack.enter_context(zipfile.ZipFile(path))
    names, unread = _matched(path, [each.removesuffix(".npy") for each in archive.namelist()])
    members, headers = {}, {}
    for ours, name in names.items():
        members[ours] = member = stack.enter_context(archive.open(f"{name}.npy"))
        is_old = npy.read_magic(member) == (1, 0)
        headers[ours] = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(member)
        if headers[ours][2].kind not in "biuf":
            raise InputError(f"{path}: '{name}' is not an array of numbers; save it as one")
    rows, spans = _spans(path, {name: header[0] for name, header in headers.items()})
    if any(is_fortran for _, is_fortran, _ in headers.values()):  # its rows are not end to end
        n_bytes = sum(math.prod(shape) * kind.itemsize for shape, _, kind in headers.values())
        require_memory(4 * n_bytes, f"{path}, which is in Fortran order,", "file")
        spans = iter([slice(0, rows)])

    def read(name: str, count: int) -> NDArray[Any]:
        (_, *shape), is_fortran, kind = headers[name]
        content = members[name].read(count * math.prod(shape) * kind.itemsize)
        return np.frombuffer(content, kind).reshape(
            (count, *shape), order="F" if is_fortran else "C"
        )

    counts = (span.stop - span.start for span in spans)
    return Stream(rows, "row", ((n, {e: read(e, n) for e in members}) for n in counts), unread)


def _hdf5(path: Path, file: Any) -> Stream:
    """With `filled`, arrays are [episode, slot, ...], as CFCQL's and ICQ's; or else [time, ...]."""
    names, unread = _matched(path, [name for name in file if hasattr(file[name], "shape")])
    arrays = {ours: file[name] for ours, name in names.items()}
    rows, spans = _spans(path, {name: each.shape for name, each in arrays.items()})
    if "filled" not in file:
        flat = ((s.stop - s.start, {name: a[s] for name, a in arrays.items()}) for s in spans)
        return Stream(rows, "row", flat, unread)
    padded = arrays | {"filled": file["filled"]}
    for name, each in padded.items():
        check_array(path, name, each)

    def chunks() -> Iterator[tuple[int, Rows]]:
        every = np.arange(rows)
        for block in blocks(arrays["obs"], every):
            lengths, has_final = read_endings(path, padded, every[block])
            counts = lengths + has_final
            episode, slot = np.nonzero(np.arange(counts.max()) < counts[:, None])
            chunk = {name: each[block][episode, slot] for name, each in arrays.items()}
            chunk["final"], chunk["truncated"] = (
                slot == lengths[episode],
                slot == counts[episode] - 1,
            )
            yield len(lengths), chunk

    return Stream(rows, "episode", chunks(), unread)
