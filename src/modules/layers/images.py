"""A batch of binary images, and the two savings that it allows.

An image that occurs twice is computed once. And as few pixels are set, a product with a matrix
is a sum of a few of its rows.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from sd_cql.components.layout import Family

Bags = tuple[Tensor, Tensor]  # the set columns, row after row, and where each row's begin


def image_shape(family: Family) -> tuple[int, int] | None:
    """Channels and side, if the observation's columns are `<channel>_<cell>` of a square image."""
    names = [name for block in family.observation for name in block.features]
    channels = dict.fromkeys(name.rpartition("_")[0] for name in names)
    side = math.isqrt(len(names) // len(channels))
    pixels = [f"{channel}_{cell}" for channel in channels for cell in range(side**2)]
    return (len(channels), side) if names == pixels else None


@dataclass(frozen=True, eq=False)
class Images:
    pixels: Tensor  # [image, pixel]
    places: Tensor | None = None  # [entry]: its image. None: the plain way, one for each

    @classmethod
    def distinct(cls, entries: Tensor) -> Self:
        """From [entry, pixel]. The savings are for a CPU, and need zeros and ones."""
        if entries.device.type != "cpu":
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
        """From [member, image, ...] to [member, entry, ...]."""
        return values if self.places is None else values.index_select(1, self.places)

    @cached_property
    def by_image(self) -> Bags:
        return _bags(self.pixels.numpy() != 0)

    @cached_property
    def by_pixel(self) -> Bags:
        return _bags(self.pixels.numpy().T != 0)


class _SumOfRows(torch.autograd.Function):
    """The gradient is such a sum too, which is far quicker than embedding_bag's own."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, images: Images) -> Tensor:
        context.images = images
        return _sum(images.by_image, matrix)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sum(context.images.by_pixel, gradient), None


def _sum(bags: Bags, rows: Tensor) -> Tensor:
    return embedding_bag(bags[0], rows.detach().contiguous(), bags[1], mode="sum")


def _bags(is_set: NDArray[np.bool_]) -> Bags:
    cells, width = np.flatnonzero(is_set), is_set.shape[1]
    starts = np.searchsorted(cells, np.arange(0, is_set.size, width))
    return torch.from_numpy(cells % width), torch.from_numpy(starts)
