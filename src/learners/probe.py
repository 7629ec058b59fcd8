"""Measuring how much a dataset explores."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Extras
from sd_cql.datasets.buffers.offline import TOKENS_AT_ONCE, DecisionBuffer
from sd_cql.learners.base import Learner
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.stages import Metrics, Stage, StageRun
from sd_cql.modules.layers.action_scorer import ActionScorer, Scores

_WIDTH, _HIDDEN = 32, 64
_SAMPLE, _MEASURED = 64, 512  # steps


class Probe:
    """A small BC policy, trained only to measure `uniform_shares` of each source task.

    Its samples have a fixed size, so that the result does not depend on `batch_size`. They are
    computed in pieces of at most `batch_size` steps.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._policy = ActionScorer(learner.family, _WIDTH, _HIDDEN, focus_fire=True)

    def stage(self, steps: int, end: Callable[[StageRun], None]) -> Stage:
        optimiser = Optimiser(
            self._policy,
            lr=0.01,
            kind="muon",
            weight_decay=0.1,
            grad_norm_clip=0,
            schedule="cosine",
        )
        parts = "probe", steps, {"probe": optimiser}
        return Stage(*parts, source=None, update=self._update, end=end, measures=True)

    @torch.no_grad()
    def rates(self) -> list[float]:
        """Each source task's mean uniform share."""
        shares = [
            torch.cat([uniform_shares(*self._predict(e)) for e in self._sample(buffer, _MEASURED)])
            for buffer in self._buffers
        ]
        del self._buffers  # they may fill a GPU
        return [float(each.mean().nan_to_num()) for each in shares]

    @cached_property
    def _buffers(self) -> list[DecisionBuffer]:
        return [DecisionBuffer(e, self._learner.device) for e in self._learner.episodes.values()]

    def _update(self, _: None) -> Metrics:
        learner = self._learner
        batches = self._sample(self._buffers[learner.step % len(self._buffers)], _SAMPLE)
        metrics = learner.backward(
            lambda batch: {"loss": bc_loss(batch, self._predict(batch)[0].flat())[0]}, batches
        )
        learner.descend()
        return {"probe_loss": metrics["loss"]}

    def _sample(self, buffer: DecisionBuffer, size: int) -> list[Batch]:
        learner = self._learner
        batches = buffer.batches(buffer.sample(learner.rng, size), piece_tokens(learner, buffer))
        return [each.scaled(learner.agent.input_scaling) for each in batches]

    def _predict(self, batch: Batch) -> tuple[Scores, Tensor]:
        available = batch.at_agent_steps(batch.avail_actions)
        return self._policy(batch.tokens(Extras())).log_softmax(available), available


def piece_tokens(learner: Learner, buffer: DecisionBuffer) -> int:
    """The token limit that cuts a sample into pieces of at most `batch_size` steps."""
    layout = buffer.episodes.layout
    tokens = learner.config.batch_size * layout.n_agents * (layout.n_agents + layout.n_enemies)
    return min(tokens + 1, TOKENS_AT_ONCE.get(learner.device.type, tokens))


def uniform_shares(log_policy: Scores, available: Tensor) -> Tensor:
    """For each decision with a choice, the largest uniform part of the policy over action kinds.

    That is the number of available kinds times the probability of the least likely one: about
    epsilon for epsilon-greedy play, and 0 for any mixture of teams that all avoid some action.
    """
    mask = log_policy.masks(available).kinds
    counts = mask.sum(1)
    return (log_policy.kinds.where(mask, 0).amin(1).exp() * counts)[counts > 1]
