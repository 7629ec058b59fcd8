"""The arrays in a Vault, an HDF5 file, an .npz file or a folder of .npy files, opened unread."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sd_cql.datasets.formats.hdf5 import REPLACE, opened
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.memory import require_memory
from sd_cql.utils.stored import read_json

VAULT_FILES = ("metadata.json", "manifest.ocdbt")
SUFFIXES = (".h5", ".hdf5", ".npz")
_DEEPEST = 16  # groups within groups; links can make a loop


class Array(NamedTuple):
    shape: tuple[int, ...]
    is_numeric: bool
    read: Callable[[slice], NDArray[Any]]  # along the first axis


Log = dict[str, Array]  # by name, with "/" between a group and its member


def is_vault(path: Path) -> bool:
    """Also a damaged one. Other folders may have a metadata.json too."""
    has_files = any((path / name).exists() for name in VAULT_FILES)
    return has_files and not any(path.glob("*.npy"))


def is_log(path: Path) -> bool:
    if path.is_dir():
        return is_vault(path) or any(path.glob("[!.]*.npy"))
    return path.is_file() and path.suffix.lower() in SUFFIXES


@contextmanager
def open_logs(path: Path) -> Iterator[list[Log]]:
    """One log, or one for each of the environments that a Vault recorded side by side."""
    with ExitStack() as stack:
        with _explained(path):
            if path.is_dir():
                logs = _vault(path) if is_vault(path) else [_folder(path)]
            elif path.suffix.lower() == ".npz":
                logs = [_npz(path, stack)]
            else:
                logs = [dict(_members(stack.enter_context(opened(path))))]
        # Through a second stack, so that `opened` does not take the caller's errors for damage.
        files = stack.pop_all()
    try:
        yield [
            {name: each._replace(read=partial(_read, path, each)) for name, each in log.items()}
            for log in logs
        ]
    finally:
        files.close()


def _read(path: Path, array: Array, span: slice) -> NDArray[Any]:
    with _explained(path):
        return array.read(span)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged archive can raise almost anything
        raise InputError(f"{path} is cut short, damaged or of another format; {REPLACE}") from error


def _sliced(array: Any) -> Array:
    shape = tuple(array.shape or ())
    return Array(shape, array.dtype.kind in "biuf", lambda span: np.asarray(array[span]))


def _members(group: h5py.Group, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """h5py's own walk skips links."""
    for name in group:
        member = group.get(name)
        if isinstance(member, h5py.Dataset):
            yield prefix + name, _sliced(member)
        elif isinstance(member, h5py.Group) and prefix.count("/") < _DEEPEST:
            yield from _members(member, f"{prefix}{name}/")
        else:
            yield prefix + name, _sliced(np.array(None))


def _folder(path: Path) -> Log:
    log = {}
    for file in sorted(path.rglob("[!.]*.npy")):
        with file.open("rb") as content:
            is_plain = not _header(content)[2].hasobject  # objects are pickled, and never loaded
        array = np.load(file, mmap_mode="r") if is_plain else np.array(None)
        log[file.relative_to(path).with_suffix("").as_posix()] = _sliced(array)
    return log


def _header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_old = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)


def _npz(path: Path, stack: ExitStack) -> Log:
    """`numpy.load` would read each array whole."""
    archive = stack.enter_context(zipfile.ZipFile(path))
    return {
        name.removesuffix(".npy"): _zipped(path, stack.enter_context(archive.open(name)))
        for name in archive.namelist()
        if name.endswith(".npy")
    }


def _zipped(path: Path, member: Any) -> Array:
    shape, is_fortran, kind = _header(member)
    first, row_bytes = member.tell(), math.prod(shape[1:]) * kind.itemsize

    @cache
    def whole() -> NDArray[Any]:
        require_memory(2 * shape[0] * row_bytes, f"{path}, which is in Fortran order,", "file")
        return np.frombuffer(member.read(), kind).reshape(shape, order="F")

    def read(span: slice) -> NDArray[Any]:
        if is_fortran:  # its rows are not end to end
            return whole()[span]
        start, stop, _ = span.indices(shape[0])
        member.seek(first + start * row_bytes)
        content = member.read((stop - start) * row_bytes)
        return np.frombuffer(content, kind).reshape(stop - start, *shape[1:])

    return Array(shape, kind.kind in "biuf", read)


def _vault(path: Path) -> list[Log]:
    """Flashbax's Vaults are Zarr arrays of [environment, time, ...] in an OCDBT store."""
    tensorstore = import_extra("tensorstore", "vault", "reading a Vault")
    metadata: Any = read_json(path / VAULT_FILES[0], REPLACE)
    if not str(metadata.get("version")).startswith("1."):
        raise InputError(f"{path} is no Vault of version 1.x; save it with flashbax 0.1")

    def stored(name: str) -> Any:
        store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{path.resolve()}/"}}
        spec = {"driver": "zarr", "kvstore": store | {"path": name}}
        return tensorstore.open(spec, read=True, write=False).result()

    def read(array: Any, environment: int, span: slice) -> NDArray[Any]:
        start, stop, _ = span.indices(length)
        return np.asarray(array[environment, start:stop].read().result())

    length = int(stored("vault_index").read().result().item())  # the arrays declare far more
    arrays = {
        "/".join(keys): stored(".".join(keys) + ".")
        for keys in _leaves(metadata["structure_shape"])
    }
    (count,) = {each.shape[0] for each in arrays.values()}
    return [
        {
            name: Array((length, *each.shape[2:]), True, partial(read, each, environment))
            for name, each in arrays.items()
        }
        for environment in range(count)
    ]


def _leaves(tree: dict[str, Any]) -> Iterator[list[str]]:
    for key, value in tree.items():
        yield from ([key, *rest] for rest in (_leaves(value) if isinstance(value, dict) else [[]]))
