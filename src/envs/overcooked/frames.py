"""The text and number columns of a pickled pandas frame, read without running anything in it.

Every class and function that the pickle names is replaced by a record of its arguments.
"""

import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sd_cql.utils.errors import InputError


class _Call:
    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: Any) -> Self:
        call = super().__new__(cls)
        call.arguments = arguments
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Call]:
        return type("Call", (_Call,), {})  # a new one each time, since a pickle may alter a class


def read_columns(path: Path, names: tuple[str, ...], fix: str) -> list[NDArray[Any]]:
    """These columns of a frame that pandas 0.x saved. `fix` is the advice if it is damaged."""
    try:
        with path.open("rb") as file:
            _, blocks, labels, _ = _Reader(file).load().state["_data"].state
        columns = {
            name: column
            for block, index in zip(blocks, labels, strict=True)
            for name, column in zip(_array(index.arguments[1]["data"]), _array(block), strict=True)
        }
        return [columns[name] for name in names]
    except Exception as error:  # pickle has no one error for a file that it cannot use
        raise InputError(f"{path} is missing or damaged; {fix}") from error


def _array(call: _Call) -> NDArray[Any]:
    _, shape, dtype, is_fortran, content = call.state
    if isinstance(content, list):  # objects, always in C order
        return np.fromiter(content, object).reshape(shape)
    kind = np.dtype(dtype.state[1] + dtype.arguments[0])
    return np.frombuffer(content, kind).reshape(shape, order="F" if is_fortran else "C")
