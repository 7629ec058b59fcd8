"""The four rooms' eight rotations and reflections, applied to a batch."""

import dataclasses
import itertools
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.tensors import exchanged, upload
from sd_cql.envs.four_rooms.mazes import SIDE
from sd_cql.envs.four_rooms.tasks import CHANNELS, FAMILY, LEFT, RIGHT

# Three reflections, which combine into all eight: a image's cell numbers, [y, x], as each shows
# them, and where each feature of the state comes from, if it changes.
_CELLS = np.arange(SIDE**2).reshape(SIDE, SIDE)
_MIRRORS = (
    (_CELLS[:, ::-1], {"x": "-x", "facing_x": "-facing_x", "left": "-right", "right": "-left"}),
    (_CELLS[::-1], {"y": "-y", "facing_y": "-facing_y", "upper": "-lower", "lower": "-upper"}),
    (
        _CELLS.T,
        {"x": "y", "facing_x": "facing_y", "upper": "left", "lower": "right"}
        | {"y": "x", "facing_y": "facing_x", "left": "upper", "right": "lower"},
    ),
)
COUNT = 2 ** len(_MIRRORS)


def turn_and_mirror(batch: Batch, uniforms: NDArray[np.float64]) -> Batch:
    """Each episode under the symmetry that its uniform number, from 0 to below 1, picks."""
    chosen = batch.upload(np.repeat((uniforms * COUNT).astype(np.int64), batch.lengths + 1))
    pixels, features, signs, mirrored = (
        table.index_select(0, chosen) for table in _tables(batch.obs.device)
    )
    return dataclasses.replace(  # every action is always available
        batch,
        obs=batch.obs.gather(2, pixels[:, None]),
        state=batch.state.gather(1, features) * signs,
        actions=exchanged(batch.actions, LEFT, RIGHT, mirrored),
        previous_actions=exchanged(batch.previous_actions, LEFT, RIGHT, mirrored),
    )


@cache
def _tables(device: torch.device) -> list[Tensor]:
    """By symmetry: each pixel's source, each state feature's source and sign, and parity."""
    features = [(block.kind, name) for block in FAMILY.state for name in block.features]
    rows = []
    for used in itertools.product((False, True), repeat=len(_MIRRORS)):
        pixels = np.arange(len(CHANNELS) * SIDE**2).reshape(len(CHANNELS), -1)
        state = np.arange(1, len(features) + 1)  # from 1, so that each can carry a sign
        for cells, changes in itertools.compress(_MIRRORS, used):
            pixels = pixels[:, cells.ravel()]
            sources = [(kind, changes.get(name, name)) for kind, name in features]
            state = state[[features.index((kind, name.lstrip("-"))) for kind, name in sources]]
            state *= [-1 if name.startswith("-") else 1 for _, name in sources]
        rows.append((pixels.ravel(), abs(state) - 1, np.sign(state), [sum(used) % 2 == 1]))
    return [upload(np.array(column), device) for column in zip(*rows, strict=True)]
