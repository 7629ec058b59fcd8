"""CFCQL (Shao et al., 2023): conservative Q-learning, one agent's counterfactuals at a time."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy, mask_unavailable
from sd_cql.config.schema import Config
from sd_cql.config.values import Count, Share, Weight
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.q_learning import QLearner
from sd_cql.modules.agents.base import Agent


class CfcqlLearner(QLearner):
    """Stage 1 clones the behaviour, beta. Stage 2:

    L = L_TD / 2 + alpha sum_i lambda_i (logsumexp_b q_i(b) - Q_tot(dataset actions))

    q_i(b) is Q_tot with agent i playing b and the others as logged, and lambda is the softmax over
    living agents of tau KL(softmax q_i || beta_i). alpha is `cql_weight`, tau `kl_temperature`.
    """

    class Settings(QLearner.Settings):
        td_lambda: Share = 0.6
        target_update_interval: Count = 25
        cql_weight: Weight = 50
        """The weight of the conservative term."""
        kl_temperature: Weight = 0.5
        """τ, of the softmax that weighs the agents; 0 weighs all alike."""

    pretrains = True
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        self.behaviour: Agent = config.components["agent"].build(family)

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        settings = config.settings_of(cls.Settings)
        if not settings.cql_weight:
            return dict.fromkeys(("kl_temperature", "pretrain_steps"), "cql_weight is 0")
        return {} if settings.kl_temperature else {"pretrain_steps": "kl_temperature is 0"}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.pretraining:
            loss, accuracy = bc_loss(batch, self.behaviour.values(batch))
            return {"loss": loss, "bc_loss": loss, "action_accuracy": accuracy}
        layout, steps = batch.layout, batch.steps
        values = batch.by_row(self.agent.values(batch))
        with torch.no_grad():
            target_values = batch.by_row(self.target_agent.values(batch))

        # Choice (i, b) differs from the dataset's in agent i's action. One pass mixes them all.
        logged = batch.actions[steps, :, None]
        is_own = torch.eye(layout.n_agents, dtype=torch.bool, device=steps.device)[..., None]
        others = torch.arange(layout.n_actions, device=steps.device)
        choices = torch.where(is_own, others, logged[..., None]).flatten(2)
        team = self.team_values(batch, values, choices).unflatten(1, (layout.n_agents, -1))
        taken = team[:, 0].gather(1, logged[:, 0])[:, 0]

        log_mu = mask_unavailable(team, batch.avail_actions[steps]).log_softmax(-1)
        gaps = -(self._shares(batch, log_mu) * log_mu.gather(2, logged)[..., 0])
        conservative = gaps.sum() / max(batch.total_decisions, 1)
        error = self.td_loss(batch, taken, target_values, greedy(values, batch.avail_actions))
        return {
            "loss": error / 2 + self.settings.cql_weight * conservative,
            "td_loss": error,
            "cql_loss": conservative,
            "q_taken_mean": batch.step_mean(taken.detach()),
        }

    @torch.no_grad()
    def _shares(self, batch: Batch, log_mu: Tensor) -> Tensor:
        """lambda times the number of living agents, [step, agent], and 0 for the dead."""
        available, tau = batch.avail_actions[batch.steps], self.settings.kl_temperature
        living = batch.living[batch.steps]
        if not tau:
            return living.to(log_mu.dtype)
        logits = batch.by_row(self.behaviour.values(batch))[batch.steps]
        log_beta = mask_unavailable(logits, available).log_softmax(-1)
        divergences = (log_mu.exp() * (log_mu - log_beta)).where(available, 0).sum(-1)
        shares = mask_unavailable(tau * divergences, living).softmax(-1).where(living, 0)
        return shares * living.sum(1, keepdim=True)
