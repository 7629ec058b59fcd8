"""Targets for temporal-difference learning."""

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.batch import Batch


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
    discounts = np.tril((gamma * td_lambda) ** np.abs(times[:, None] - times))
    returns = table.view(-1, len(times)) @ batch.upload(discounts).to(terms.dtype)
    return returns.flatten()[places]
