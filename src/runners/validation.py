"""How well a learner fits the episodes that are held out of training."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean

import numpy as np
import torch

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.tensors import pick
from sd_cql.datasets.buffers.offline import TOKENS_AT_ONCE, OfflineBuffer
from sd_cql.datasets.rewards import normalised
from sd_cql.envs.base import Task
from sd_cql.learners.base import Learner

_MOST_STEPS = 4096  # sampled for the losses of a learner that trains on steps or windows


class Validation:
    """Built in the last stage, whose losses it computes if that trains on the dataset."""

    def __init__(self, learner: Learner, held_out: Mapping[Task, Episodes]) -> None:
        self._learner, self._limit = learner, TOKENS_AT_ONCE.get(learner.device.type)
        self._whole = {task: OfflineBuffer(e, learner.device) for task, e in held_out.items()}
        self._own: dict[Task, OfflineBuffer] = {}
        if learner.stage.source == "dataset" and not learner.stage.update:
            for task, each in held_out.items():
                scales = learner.config.normalise_rewards
                scaled = normalised(each, learner.episodes[task]) if scales else each
                self._own[task] = learner.build_buffer(scaled)
            learner.prepare(self._own)

    @torch.no_grad()
    def metrics(self) -> dict[str, float]:
        """Each metric for each source task, and its mean over them."""
        learner = self._learner
        size = learner.stage.batch_size or learner.config.batch_size
        learner.before_round([e for own in self._own.values() for e in self._sample(own, size)])
        by_name: dict[str, dict[str, float]] = defaultdict(dict)
        for task in self._whole:
            for name, value in (*self._losses(task), *self._fit(task)):
                by_name[name][task.name] = by_name[name].get(task.name, 0) + float(value)
        means = {f"validation/{name}": fmean(each.values()) for name, each in by_name.items()}
        return means | {
            f"validation/{task}/{name}": value
            for name, each in by_name.items()
            for task, value in each.items()
        }

    def _sample(self, buffer: OfflineBuffer, size: int) -> list[Batch]:
        batches = buffer.batches(buffer.sample(np.random.default_rng(0), size), self._limit)
        return [each.scaled(self._learner.agent.input_scaling) for each in batches]

    def _losses(self, task: Task) -> Iterator[tuple[str, torch.Tensor]]:
        """Each batch's share of each of the learner's losses."""
        if not (buffer := self._own.get(task)):
            return
        learner, size = self._learner, len(buffer.episodes)
        if type(buffer) is not OfflineBuffer:
            steps = min(int(buffer.episodes.lengths.sum()), _MOST_STEPS)
            size = -(-steps // (learner.config.sequence_length or 1))
        learner.generator.manual_seed(0)  # each round seeds it again
        for batch in self._sample(buffer, size):
            yield from (learner.stage.losses or learner.losses)(batch).items()

    def _fit(self, task: Task) -> Iterator[tuple[str, torch.Tensor]]:
        """Each batch's share of how well the policy, as it plays, predicts the logged actions."""
        agent, whole = self._learner.agent, self._whole[task]
        for batch in whole.batches(np.arange(len(whole.episodes)), self._limit):
            policy = agent.distributions(batch, task.best_return)
            actions = batch.at_agent_steps(batch.actions)
            yield "log_likelihood", batch.agent_mean(pick(policy.log_probabilities, actions))
            yield "agreement", batch.agent_mean((policy.best == actions).float())
