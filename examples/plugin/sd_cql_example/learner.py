"""Behaviour cloning with label smoothing."""

from typing import Annotated

from torch import Tensor

from sd_cql.plugins import Batch, Learner, Range


class SmoothedBCLearner(Learner):
    """L = (1 - s) CE(dataset action) + s CE(uniform over the available actions)."""

    class Settings(Learner.Settings):
        smoothing: Annotated[float, Range(0, 1)] = 0.1  # s

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        scores = self.agent.values(batch)  # [agent step, action]
        available = batch.at_agent_steps(batch.avail_actions)
        surprise = -scores.where(available, -float("inf")).log_softmax(-1)
        played = surprise.gather(1, batch.at_agent_steps(batch.actions)[:, None])[:, 0]
        uniform = surprise.where(available, 0).sum(-1) / available.sum(-1)
        bc, share = batch.agent_mean(played), self.settings.smoothing
        return {"loss": (1 - share) * bc + share * batch.agent_mean(uniform), "bc_loss": bc}
