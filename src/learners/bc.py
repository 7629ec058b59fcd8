"""Behaviour cloning: BC-t, BC-r when the agent reads the return-to-go, and %BC."""

from typing import Annotated

import numpy as np
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.tensors import mask_unavailable, pick
from sd_cql.config.schema import Config
from sd_cql.config.values import Range
from sd_cql.learners.base import Learner
from sd_cql.learners.stages import Stage
from sd_cql.utils.errors import InputError


class BCLearner(Learner):
    """L = CE(logits, dataset action)."""

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        return {"normalise_rewards": "cloning reads no rewards"}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        loss, accuracy = bc_loss(batch, self.agent.values(batch))
        return {"loss": loss, "action_accuracy": accuracy}


class BestBCLearner(BCLearner):
    """BC on each task's episodes of the highest return, also known as %BC."""

    class Settings(BCLearner.Settings):
        best_share: Annotated[float, Range(0, 1)] = 0.1
        """The share of each source task's episodes that is cloned. Ties are cloned too."""

    settings: Settings

    @classmethod
    def check(cls, config: Config) -> None:
        if config.online:
            raise InputError(f"{config.name} learns only from logs; online, use --config=bc_t")

    def stages(self) -> list[Stage]:
        share = self.settings.best_share
        self.episodes = {task: best_episodes(each, share) for task, each in self.episodes.items()}
        return super().stages()


def best_episodes(episodes: Episodes, share: float) -> Episodes:
    """Returns that differ only by rounding, as those of wins often do, count as tied."""
    returns = episodes.returns
    least = np.sort(returns)[-max(round(share * len(returns)), 1)]
    return episodes.select(np.flatnonzero(returns >= least - 1e-5 * abs(returns).max()))


def bc_loss(batch: Batch, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy over available actions, and how often the dataset's is the greedy one.

    `scores` is [agent step, action].
    """
    logits = mask_unavailable(scores, batch.at_agent_steps(batch.avail_actions))
    return cross_entropy(batch, logits, batch.at_agent_steps(batch.actions))


def cross_entropy(batch: Batch, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The mean loss and accuracy of `logits`, [agent step, class], on `labels`, [agent step]."""
    accuracy = batch.agent_mean((logits.argmax(-1) == labels).to(logits.dtype))
    return batch.agent_mean(-pick(logits.log_softmax(-1), labels)), accuracy
