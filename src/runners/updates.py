"""Building a learner, and feeding it one round's batches."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family
from sd_cql.config.schema import Config
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.datasets.rewards import normalised
from sd_cql.learners.base import Learner

# Tokens in one forward and backward pass. A CPU is fastest when they fit its cache.
TOKENS_AT_ONCE = {"cpu": 24_000, "cuda": 1_000_000}


def build_learner(config: Config, family: Family, device: torch.device) -> Learner:
    """A new learner whose weights depend on the seed alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        learner: Learner = config.components["learner"].cls(config, family)
    learner.start(device)
    return learner


def build_buffers(learner: Learner, sources: Sequence[Episodes]) -> list[OfflineBuffer]:
    """For each source task, a buffer that samples what the learner trains on."""
    scaled = map(normalised, sources) if learner.config.normalise_rewards else sources
    return [learner.build_buffer(each) for each in scaled]


def update_once(learner: Learner, buffers: Sequence[OfflineBuffer]) -> dict[str, Tensor]:
    """One round of samples and updates. Every random number follows from the seed and the step."""
    config = learner.config
    generator = np.random.default_rng([config.seed, int(learner.pretraining), abs(learner.step)])
    limit = TOKENS_AT_ONCE.get(learner.generator.device.type) if config.tuned else None
    groups = [
        each.batches(each.sample(generator, config.batch_size, learner.return_weighting), limit)
        for each in buffers
    ]
    groups = [[config.suite.augment(batch, generator) for batch in each] for each in groups]
    if config.update_unit == "round":
        groups = [[batch for batches in groups for batch in batches]]
    else:
        groups = [groups[task] for task in generator.permutation(len(groups))]
    return learner.update(groups, int(generator.integers(2**63)))
