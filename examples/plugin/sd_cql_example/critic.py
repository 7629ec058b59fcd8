"""A learner with a critic: advantage-weighted behaviour cloning."""

import copy
from typing import Annotated

import torch
from torch import Tensor, nn

from sd_cql import plugins
from sd_cql.plugins import Batch, Config, Family, Learner, Optimiser, Range, Stage


class StateValue(nn.Module):
    def __init__(self, family: Family, width: int = 32) -> None:
        super().__init__()
        self.encoder = plugins.StateEncoder(*plugins.state_token_sizes(family), width, 8)
        self.head = plugins.MLP(width, width, 1)

    def forward(self, batch: Batch) -> Tensor:
        """V(s), [row]."""
        allies, enemies = plugins.state_tokens(batch.layout, batch.state, batch.previous_actions)
        offsets = plugins.state_offsets(batch.layout.family, allies, enemies)
        entities, attention = self.encoder(allies, enemies, offsets)
        return self.head(self.encoder.summary(entities, attention, offsets))[:, 0]


class WeightedBCLearner(Learner):
    """L = A^2 + min(exp(A), 20) CE(dataset action), where A is the TD error of V."""

    class Settings(Learner.Settings):
        gamma: Annotated[float, Range(0, 1)] = 0.99
        critic_lr: Annotated[float, Range(0, 1)] = 0.003

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        self.critic = StateValue(family)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)

    def stages(self) -> list[Stage]:
        critic = Optimiser(self.critic, lr=self.settings.critic_lr)
        return [Stage("train", optimisers={"policy": Optimiser(self.agent), "critic": critic})]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        steps = batch.steps
        following = self.target_critic(batch)[steps + 1] * ~batch.terminated[steps]
        errors = batch.reward[steps] + self.settings.gamma * following - self.critic(batch)[steps]
        weights = errors.new_zeros(batch.actions.shape)  # [row, agent]
        weights[steps] = errors.detach().exp().clamp(max=20)[:, None]

        available = batch.at_agent_steps(batch.avail_actions)
        policy = plugins.ActionDistribution.of(self.agent.values(batch), available, "logits")
        played = policy.log_probabilities.gather(1, batch.at_agent_steps(batch.actions)[:, None])
        bc = batch.agent_mean(-batch.at_agent_steps(weights) * played[:, 0])
        td = batch.step_mean(errors**2)
        return {"loss": bc + td, "bc_loss": bc, "td_loss": td}

    @torch.no_grad()
    def after_update(self) -> None:
        pairs = zip(self.target_critic.parameters(), self.critic.parameters(), strict=True)
        for target, weight in pairs:
            target.lerp_(weight, 0.05)
