"""Behaviour cloning: BC-t, and BC-r when the agent reads the return-to-go."""

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.tensors import mask_unavailable, pick
from sd_cql.config.schema import Config
from sd_cql.learners.base import Learner


class BCLearner(Learner):
    """L = CE(logits, dataset action)."""

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        return {"normalise_rewards": "cloning reads no rewards"}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        loss, accuracy = bc_loss(batch, self.agent.values(batch))
        return {"loss": loss, "action_accuracy": accuracy}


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
