"""A battle with north and south exchanged, applied to a batch."""

import dataclasses
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.layout import Layout
from sd_cql.components.tensors import exchanged, upload
from sd_cql.envs.smac.maps import FIXED_ACTIONS

_NORTH, _SOUTH = FIXED_ACTIONS.index("north"), FIXED_ACTIONS.index("south")


def mirror(batch: Batch, chosen: NDArray[np.bool_]) -> Batch:
    """Mirror the `chosen` episodes in the map's middle line, on which both armies start."""
    if not chosen.any():
        return batch
    mask = np.repeat(chosen, batch.lengths + 1)
    rows, is_mirrored = batch.upload(np.flatnonzero(mask)), batch.upload(mask)[:, None]
    tables = _tables(batch.layout, batch.obs.device)
    columns, signs, offsets, state_columns, state_signs, actions = tables
    obs, state, available = batch.obs, batch.state, batch.avail_actions
    mirrored = obs[rows][..., columns] * signs
    if "y" in batch.layout.family.observed_names("own"):
        mirrored += offsets * available[rows][..., 1:].any(-1, keepdim=True)
    return dataclasses.replace(
        batch,
        obs=obs.index_copy(0, rows, mirrored),
        state=state.index_copy(0, rows, state[rows][:, state_columns] * state_signs),
        avail_actions=available.index_copy(0, rows, available[rows][..., actions]),
        actions=exchanged(batch.actions, _NORTH, _SOUTH, is_mirrored),
        previous_actions=exchanged(batch.previous_actions, _NORTH, _SOUTH, is_mirrored),
    )


@cache
def _tables(layout: Layout, device: torch.device) -> list[Tensor]:
    """Each column's source and sign, in the observation and the state; each action's source."""
    actions = np.arange(layout.n_actions)
    actions[[_NORTH, _SOUTH]] = _SOUTH, _NORTH

    names = [name for _, features in layout.observed_entities() for name in features]
    columns = np.arange(layout.obs_size)
    moves = [names.index("can_move_north"), names.index("can_move_south")]
    columns[moves] = moves[::-1]
    signs = np.where(np.array(names) == "relative_y", -1, 1).astype(np.float32)

    offsets = (np.array(names) == "y").astype(np.float32)  # SMACv2's own y runs from 0 to 1
    signs -= 2 * offsets

    state_signs = np.ones(layout.state_size, np.float32)
    for block in layout.family.state:
        places = layout.state_columns(block.kind)
        state_signs[places[block.features.index("y") :: len(block.features)]] = -1
    state_columns = np.arange(layout.state_size)
    last_actions = state_columns[-layout.n_agents * layout.n_actions :].reshape(layout.n_agents, -1)
    last_actions[:] = last_actions[:, actions]
    tables = columns, signs, offsets, state_columns, state_signs, actions
    return [upload(each, device) for each in tables]
