"""A batch of binary pictures, and the two savings that it allows.

A picture that occurs twice is computed once. And as few pixels are set, a product with a matrix
is a sum of a few of its rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

Bags = tuple[Tensor, Tensor]  # the set columns, row after row, and where each row's begin


@dataclass(frozen=True, eq=False)
class Pictures:
    pixels: Tensor  # [picture, pixel]
    places: Tensor | None = None  # [entry]: its picture. None: the plain way, one for each

    @classmethod
    def of(cls, entries: Tensor, *, tuned: bool) -> Self:
        """From [entry, pixel]. The savings are for a CPU, and need zeros and ones."""
        if not tuned or entries.device.type != "cpu":
            return cls(entries)
        values = entries.numpy()
        is_set = values == 1
        if np.count_nonzero(is_set) != np.count_nonzero(values != 0):
            return cls(entries)
        packed = np.packbits(is_set, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        return cls(torch.from_numpy(values[firsts]), torch.from_numpy(places))

    def times(self, matrix: Tensor) -> Tensor:
        """The product with [pixel, feature]."""
        if self.places is None:
            return self.pixels @ matrix
        product: Tensor = _SumOfRows.apply(matrix, self)  # type: ignore[no-untyped-call]
        return product

    def by_entry(self, values: Tensor) -> Tensor:
        """From [member, picture, ...] to [member, entry, ...]."""
        return values if self.places is None else values.index_select(1, self.places)

    @cached_property
    def by_picture(self) -> Bags:
        return _bags(self.pixels.numpy() != 0)

    @cached_property
    def by_pixel(self) -> Bags:
        return _bags(self.pixels.numpy().T != 0)


class _SumOfRows(torch.autograd.Function):
    """The gradient is such a sum too, which is far quicker than embedding_bag's own."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, pictures: Pictures) -> Tensor:
        context.pictures = pictures
        return _sum(pictures.by_picture, matrix)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sum(context.pictures.by_pixel, gradient), None


def _sum(bags: Bags, rows: Tensor) -> Tensor:
    return embedding_bag(bags[0], rows.detach().contiguous(), bags[1], mode="sum")


def _bags(is_set: NDArray[np.bool_]) -> Bags:
    cells, width = np.flatnonzero(is_set), is_set.shape[1]
    starts = np.searchsorted(cells, np.arange(0, is_set.size, width))
    return torch.from_numpy(cells % width), torch.from_numpy(starts)
