"""Episodes held out of training, and how well a learner fits them."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.datasets.rewards import normalised
from sd_cql.learners.base import Learner
from sd_cql.learners.bc import bc_loss
from sd_cql.runners.updates import TOKENS_AT_ONCE
from sd_cql.utils.errors import InputError

_MOST_STEPS = 4096  # sampled for the losses of a learner that trains on steps or windows


def split(task: str, episodes: Episodes, share: float) -> tuple[Episodes, Episodes]:
    """The training and held-out episodes, in order. Every seed and algorithm gets the same."""
    count = round(share * len(episodes))
    if not 0 < count < len(episodes):
        raise InputError(
            f"validation_share={share} of the {len(episodes):,} episodes of {task} leaves none to "
            + ("train on; lower it" if count else "hold out; raise it, or set it to 0")
        )
    # A smaller share holds out a subset. Unlike a Generator's, this stream never changes.
    order = np.random.RandomState(0).permutation(len(episodes))
    return episodes.select(np.sort(order[count:])), episodes.select(np.sort(order[:count]))


class Validation:
    def __init__(self, learner: Learner, splits: dict[str, tuple[Episodes, Episodes]]) -> None:
        self._learner, self._buffers = learner, {}
        for task, (training, held_out) in splits.items():
            scaled = (
                normalised(held_out, training) if learner.config.normalise_rewards else held_out
            )
            whole = OfflineBuffer(held_out, learner.generator.device)
            self._buffers[task] = learner.build_buffer(scaled), whole

    @torch.no_grad()
    def metrics(self) -> dict[str, float]:
        """Each figure for each source task, and its mean over them."""
        by_name: dict[str, dict[str, float]] = defaultdict(dict)
        for task, buffers in self._buffers.items():
            for name, value in self._parts(*buffers):
                by_name[name][task] = by_name[name].get(task, 0) + float(value)
        means = {f"validation/{name}": fmean(each.values()) for name, each in by_name.items()}
        return means | {
            f"validation/{task}/{name}": value
            for name, each in by_name.items()
            for task, value in each.items()
        }

    def _parts(
        self, own: OfflineBuffer, whole: OfflineBuffer
    ) -> Iterator[tuple[str, torch.Tensor]]:
        """Each batch's share of each figure."""
        learner, count = self._learner, len(whole.episodes)
        limit, size = TOKENS_AT_ONCE.get(learner.generator.device.type), count
        if type(own) is not OfflineBuffer:
            steps = min(int(whole.episodes.lengths.sum()), _MOST_STEPS)
            size = -(-steps // (learner.config.sequence_length or 1))
        learner.generator.manual_seed(0)  # each update seeds it again
        for batch in own.batches(own.sample(np.random.default_rng(0), size), limit):
            yield from learner.losses(batch).items()
        for batch in whole.batches(np.arange(count), limit):
            yield "log_likelihood", -bc_loss(batch, learner.agent.values(batch))[0]
            agrees = learner.agent.choices(batch) == batch.at_agent_steps(batch.actions)
            yield "agreement", batch.agent_mean(agrees.float())
