"""Measuring how much a dataset explores."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Extras
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.optimisers import Muon, cosine
from sd_cql.modules.layers.action_scorer import ActionScorer, Scores

_WIDTH, _HIDDEN = 32, 64
_BATCH, _MEASURED = 64, 512  # steps
_LR, _WEIGHT_DECAY = 0.01, 0.1


def exploration_rates(
    buffers: Sequence[OfflineBuffer],
    updates: int,
    generator: np.random.Generator,
    device: torch.device,
) -> list[float]:
    """Each task's `uniform_share` under a small clone that is trained for this purpose."""
    family = buffers[0].episodes.layout.family
    clone = ActionScorer(family, _WIDTH, _HIDDEN, focus_fire=True).to(device)
    optimiser = Muon(clone.parameters(), _LR, weight_decay=_WEIGHT_DECAY, fused=True)

    def predict(buffer: OfflineBuffer, size: int) -> tuple[Batch, Scores, Tensor]:
        (batch,) = buffer.batches(buffer.sample(generator, size))
        available = batch.at_agent_steps(batch.avail_actions)
        return batch, clone(batch.tokens(Extras())).log_softmax(available), available

    for update in range(updates):
        batch, log_policy, _ = predict(buffers[update % len(buffers)], _BATCH)
        optimiser.param_groups[0]["lr"] = _LR * cosine(update / updates)
        optimiser.zero_grad()
        bc_loss(batch, log_policy.flat())[0].backward()
        optimiser.step()
    with torch.no_grad():
        return [uniform_share(*predict(buffer, _MEASURED)[1:]) for buffer in buffers]


def uniform_share(log_policy: Scores, available: Tensor) -> float:
    """The largest share of a policy that is uniform over the available kinds of action.

    It is the mean, over decisions that have a choice, of the number of kinds times the chance of
    the least likely one: about epsilon for epsilon-greedy play, and 0 for any mixture of teams
    that all avoid some action.
    """
    mask = log_policy.masks(available).kinds
    counts = mask.sum(1)
    shares = log_policy.kinds.where(mask, 0).amin(1).exp() * counts
    return float(shares[counts > 1].mean().nan_to_num())
