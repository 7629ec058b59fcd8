"""What a policy makes of an agent's scores: a distribution over the available actions."""

from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor

from sd_cql.components.tensors import greedy, mask_unavailable

# "both" is for Q-values that a cloning loss also trains as logits.
ScoreKind = Literal["logits", "values", "both"]

_TEMPERATURE = 0.25  # of values, in standard deviations of the available ones


class ActionDistribution(NamedTuple):
    log_probabilities: Tensor  # [agent, action]; minus infinity where unavailable
    best: Tensor  # [agent]: the action of greedy play
    when_stuck: Tensor  # as `log_probabilities`: what an agent in a deadlock samples from

    @classmethod
    def of(cls, scores: Tensor, available: Tensor, kind: ScoreKind) -> Self:
        """The softmax of `scores`, [agent, action], over the available actions.

        Values are standardised first, so that the unit of the reward does not matter.
        """
        logits = _standardised(scores, available) / _TEMPERATURE if kind == "values" else scores
        log_probabilities = mask_unavailable(logits, available).log_softmax(1)
        return cls(log_probabilities, greedy(scores, available), log_probabilities)

    def sample(self, uniform: Tensor, *, stuck: bool = False) -> Tensor:
        """The action at the quantile `uniform`, [agent], in [0, 1)."""
        probabilities = (self.when_stuck if stuck else self.log_probabilities).exp()
        cumulative = probabilities.cumsum(1)
        passed = (cumulative > uniform[:, None] * cumulative[:, -1:]) & (probabilities > 0)
        return torch.where(passed.any(1), passed.float().argmax(1), self.best)  # none, if NaN


def _standardised(values: Tensor, available: Tensor) -> Tensor:
    shares = available / available.sum(1, keepdim=True).clamp(min=1).to(values.dtype)
    values = values.where(available, 0)
    centred = values - (shares * values).sum(1, keepdim=True)
    return centred / (shares * centred.square()).sum(1, keepdim=True).clamp(min=1e-12).sqrt()
