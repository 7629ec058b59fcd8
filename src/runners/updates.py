"""Building a learner, and feeding it one round's batches."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family
from sd_cql.components.scaling import fit_scaling
from sd_cql.config.schema import Config
from sd_cql.datasets.buffers.offline import TOKENS_AT_ONCE, OfflineBuffer
from sd_cql.datasets.rewards import normalised
from sd_cql.envs.base import Task
from sd_cql.learners.base import Learner
from sd_cql.learners.stages import Metrics


def build_learner(
    config: Config,
    family: Family,
    device: torch.device,
    episodes: Mapping[Task, Episodes] | None = None,
) -> Learner:
    """A new learner whose weights depend on the seed alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        learner: Learner = config.components["learner"].cls(config, family)
        if episodes and config.scale_observations:  # a checkpoint's weights bring their own
            learner.agent.input_scaling = fit_scaling([*episodes.values()])
        learner.start(device, episodes)
    return learner


def build_buffers(learner: Learner, sources: Sequence[Episodes]) -> list[OfflineBuffer]:
    """For each source task, a buffer that samples what the learner trains on."""
    scaled = map(normalised, sources) if learner.config.normalise_rewards else sources
    return [learner.build_buffer(each) for each in scaled]


def sample_round(
    learner: Learner, buffers: Sequence[OfflineBuffer], generator: np.random.Generator
) -> list[list[Batch]]:
    """A sample from each buffer, in pieces, grouped by the optimiser step that they share."""
    config, size = learner.config, learner.stage.batch_size or learner.config.batch_size
    limit = TOKENS_AT_ONCE.get(learner.device.type) if config.tuned else None
    groups = [
        each.batches(each.sample(generator, size, learner.return_weighting), limit)
        for each in buffers
    ]
    augment, scaling = config.suite.augment, learner.agent.input_scaling
    groups = [[augment(batch, generator).scaled(scaling) for batch in each] for each in groups]
    if config.update_unit == "round":
        return [[batch for batches in groups for batch in batches]]
    return [groups[task] for task in generator.permutation(len(groups))]


def update_once(learner: Learner, buffers: Sequence[OfflineBuffer]) -> Metrics:
    """One round on a dataset, outside a run."""
    learner.reseed()
    groups = sample_round(learner, buffers, learner.rng)
    return learner.advance(groups, learner.config.steps_per_update)
