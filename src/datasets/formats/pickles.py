"""ODIS's .pkl parts: a list of episodes saved by torch, each a dictionary of [1, slot, ...].

A part is turned into an HDF5 file in memory, so that both forms pass the same checks.
"""

import io
import warnings
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import ROW_FIELDS
from sd_cql.utils.errors import InputError

_NAMES = ("filled", *ROW_FIELDS)
_CHUNK_EPISODES = 16
_FIX = "save it with torch.save, as a list of dictionaries of tensors [1, slot, ...]"


def as_hdf5(path: Path) -> io.BytesIO:
    """The part as an HDF5 file. No code in it is run."""
    status = path.stat()
    return io.BytesIO(_converted(path, (status.st_ino, status.st_size, status.st_mtime_ns)))


@lru_cache(maxsize=8)  # a part is opened three times, and unpickling takes seconds
def _converted(path: Path, version: tuple[int, int, int]) -> bytes:
    episodes = [_arrays(path, number, each) for number, each in enumerate(_load(path))]
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for name in _NAMES:
            padded = _padded(path, name, [episode[name] for episode in episodes])
            chunk = (min(_CHUNK_EPISODES, len(padded)), *padded.shape[1:])
            options = {"chunks": chunk, "compression": "lzf"} if padded.size else {}
            file.create_dataset(name, data=padded, **options)
    return content.getvalue()


def _load(path: Path) -> list[Any]:
    with path.open("rb") as file, warnings.catch_warnings():
        import torch

        warnings.simplefilter("ignore")  # about the pickle protocol, before it refuses the file
        try:
            # torch itself skips the checksums, and its older format has none.
            if zipfile.is_zipfile(file) and zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile
            file.seek(0)
            episodes = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch has no one error for a file that it cannot use
            raise InputError(
                f"{path} is truncated, damaged, or holds objects other than tensors, which are "
                f"never loaded; download it again, or {_FIX}"
            ) from error
    if not isinstance(episodes, list | tuple) or not episodes:
        raise InputError(f"{path} holds no list of episodes; {_FIX}")
    return list(episodes)


def _arrays(path: Path, number: int, episode: object) -> dict[str, NDArray[Any]]:
    """One episode's arrays, [slot, ...]."""
    import torch

    arrays: dict[str, NDArray[Any]] = {}
    for name in _NAMES:
        tensor = episode.get(name) if isinstance(episode, dict) else None
        if not isinstance(tensor, torch.Tensor):
            raise InputError(f"{path}: episode {number} has no tensor '{name}'; {_FIX}")
        if tensor.ndim < 2 or len(tensor) != 1:
            raise InputError(
                f"{path}: '{name}' has shape {tuple(tensor.shape)} in episode {number}; {_FIX}"
            )
        if tensor.dtype == torch.bfloat16:  # which NumPy lacks
            tensor = tensor.float()
        try:
            arrays[name] = tensor.numpy(force=True)[0]
        except (TypeError, RuntimeError) as error:  # sparse, quantised or without data
            raise InputError(
                f"{path}: '{name}' is not a plain tensor in episode {number}; {_FIX}"
            ) from error
        if len(arrays[name]) != len(arrays["filled"]):
            raise InputError(
                f"{path}: '{name}' has {len(arrays[name])} slots in episode {number}, but "
                f"'filled' has {len(arrays['filled'])}; correct or remove that episode"
            )
    return arrays


def _padded(path: Path, name: str, arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """The arrays as one, [episode, slot, ...]."""
    step = arrays[0].shape[1:]
    for number, array in enumerate(arrays):
        if array.shape[1:] != step:
            raise InputError(
                f"{path}: a step of '{name}' has shape {array.shape[1:]} in episode {number}, but "
                f"{step} in episode 0; keep each task's episodes in its own folder"
            )
    kind = np.result_type(*{array.dtype for array in arrays})
    try:
        padded = np.zeros((len(arrays), max(map(len, arrays)), *step), kind)
    except MemoryError:
        raise InputError(f"{path} does not fit in memory; split it into smaller parts") from None
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded
