"""Behaviour cloning of single steps, as in d3rlpy: the baseline of WSAC-N."""

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.tensors import pick
from sd_cql.config.settings import StepBcSettings
from sd_cql.learners.base import Learner
from sd_cql.modules.agents.grid import GridAgent
from sd_cql.modules.layers.pictures import Pictures


class StepCloningLearner(Learner):
    """L = -log pi(a|s) + beta mean_b (log pi(b|s))^2, whose second term smooths the labels."""

    agent: GridAgent
    settings: StepBcSettings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Rows alternate between a step and what followed it."""
        now = Pictures.of(batch.obs[::2, 0], tuned=self.config.tuned)
        actions = batch.actions[::2, 0]
        log_policy = self.agent.scores(now).log_softmax(-1)  # [step, action]
        cloning = batch.step_mean(-pick(log_policy, actions))
        penalty = batch.step_mean(log_policy.square().mean(-1))
        return {
            "loss": cloning + self.settings.logit_penalty * penalty,
            "bc_loss": cloning,
            "action_accuracy": batch.step_mean(log_policy.argmax(-1) == actions),
        }
