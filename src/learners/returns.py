"""Targets for temporal-difference learning."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.tensors import upload

_BLOCK = 256  # steps that one matrix product covers


def lambda_returns(batch: Batch, next_values: Tensor, gamma: float, td_lambda: float) -> Tensor:
    """G_t = r_t + gamma (1 - d_t) [(1 - lambda) U_t+1 + lambda G_t+1], with G_T = U_T.

    `next_values` holds U_t+1. It and the result are [step].
    """
    times = np.arange(batch.lengths.max())
    places = batch.upload(np.flatnonzero(times < batch.lengths[:, None]))
    share = np.full(len(places), 1 - td_lambda)
    share[np.cumsum(batch.lengths) - 1] = 1
    bootstrap = batch.upload(gamma * share).to(next_values.dtype) * next_values
    terms = batch.reward[batch.steps] + torch.where(batch.terminated[batch.steps], 0, bootstrap)

    # Only an episode's last step can be terminal, so the recursion is a discounted sum of terms.
    table = terms.new_zeros(len(batch.lengths) * len(times)).index_copy(0, places, terms)
    blocks: list[Tensor] = []
    for block in reversed(table.view(-1, len(times)).split(_BLOCK, dim=1)):
        if blocks:  # the next block's first return is one more term
            block = torch.cat([block, blocks[0][:, :1]], dim=1)
        size = block.shape[1]
        discounts = _discounts(gamma * td_lambda, terms.device, terms.dtype)[:size, :size]
        blocks.insert(0, (block @ discounts.contiguous())[:, :_BLOCK])
    return torch.cat(blocks, dim=1).flatten()[places]


@cache
def _discounts(factor: float, device: torch.device, dtype: torch.dtype) -> Tensor:
    """[later time, time]"""
    times = np.arange(_BLOCK + 1)
    return upload(np.tril(factor ** np.abs(times[:, None] - times)), device).to(dtype)
