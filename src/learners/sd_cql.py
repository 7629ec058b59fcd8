"""SD-CQL (Wang et al., 2025): skill discovery and conservative Q-learning."""

import copy

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, split_observation
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy, mask_unavailable, pick, sample_available
from sd_cql.config.parts import SdCqlSettings
from sd_cql.config.schema import Config
from sd_cql.learners.base import Learner
from sd_cql.learners.returns import lambda_returns
from sd_cql.modules.agents.sd_cql import SkillAgent
from sd_cql.modules.mixers.base import Mixer


class SdCqlLearner(Learner):
    """L = (1 - eta) (L_TD + alpha L_CQL) + eta L_BC + L_Rec  (Eq. 9 and 11).

    eta is `bc_weight` and alpha is `cql_weight`. Pre-training minimises L_Rec alone.
    """

    agent: SkillAgent

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config)
        self.settings: SdCqlSettings = config.parts["learner"].settings
        self.agent = config.parts["agent"].build(family)
        self.mixer: Mixer = config.parts["mixer"].build(family)
        self.target_agent = copy.deepcopy(self.agent).requires_grad_(False)
        self.target_mixer = copy.deepcopy(self.mixer).requires_grad_(False)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, tuned = self.settings, self.config.tuned
        values, target_values, next_obs = self.agent.unroll(
            batch, self.target_agent.heads, stop_gradient=settings.stop_gradient, tuned=tuned
        )
        reconstruction = reconstruction_loss(batch, next_obs)
        if self.pretraining:
            return {"loss": reconstruction, "reconstruction_loss": reconstruction}
        if settings.target_encoder:
            target_values = self.target_agent.values(batch, tuned=tuned)

        # Choice 0 is the dataset's joint action; the others are drawn uniformly.
        steps = batch.steps
        drawn = sample_available(batch.avail_actions[steps], settings.cql_samples, self.generator)
        choices = torch.cat([batch.actions[steps, :, None], drawn], dim=-1)
        row_values = batch.by_row(values)
        chosen_values = row_values.index_select(0, steps).gather(-1, choices)
        team_values = self.mixer(chosen_values, batch, steps, tuned)
        taken = team_values[:, 0]

        targets = self._targets(batch, row_values, batch.by_row(target_values))
        temporal_difference = batch.step_mean((taken - targets).square())
        conservative = batch.step_mean(conservative_gap(team_values, settings.cql_estimator))
        cloning, accuracy = cloning_loss(batch, values)

        value_loss = temporal_difference + settings.cql_weight * conservative
        eta = settings.bc_weight
        return {
            "loss": (1 - eta) * value_loss + eta * cloning + reconstruction,
            "td_loss": temporal_difference,
            "cql_loss": conservative,
            "bc_loss": cloning,
            "reconstruction_loss": reconstruction,
            "action_accuracy": accuracy,
            "q_taken_mean": batch.step_mean(taken.detach()),
        }

    @torch.no_grad()
    def _targets(self, batch: Batch, values: Tensor, target_values: Tensor) -> Tensor:
        """TD(lambda) targets with double Q-learning, from values [row, agent, action]."""
        ahead = batch.steps + 1
        best = pick(target_values, greedy(values, batch.avail_actions))[ahead]
        next_values = self.target_mixer(best[..., None], batch, ahead, self.config.tuned)[:, 0]
        return lambda_returns(batch, next_values, self.settings.gamma, self.settings.td_lambda)

    def after_update(self) -> None:
        if self.is_due(self.settings.target_update_interval):
            self.target_agent.load_state_dict(self.agent.state_dict())
            self.target_mixer.load_state_dict(self.mixer.state_dict())


def reconstruction_loss(batch: Batch, predicted: Entities) -> Tensor:
    """Eq. 5: the mean squared error of living agents' predicted next observations."""
    actual = split_observation(batch.layout, batch.at_agent_steps(batch.obs, ahead=True))
    errors = [(a - b).square().sum((1, 2)) for a, b in zip(predicted, actual, strict=True)]
    return batch.agent_mean(torch.stack(errors).sum(0)) / batch.layout.obs_size


def conservative_gap(team_values: Tensor, estimator: str) -> Tensor:
    """Eq. 8 for each step, from [step, choice] with the dataset's joint action first.

    The printed mean has no lower bound. The log-sum-exp includes the dataset's action, so it
    cannot go below zero.
    """
    if estimator == "mean":
        return team_values[:, 1:].mean(1) - team_values[:, 0]
    return -team_values.log_softmax(1)[:, 0]


def cloning_loss(batch: Batch, values: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 10 over available actions, and the share of dataset actions that are the greedy one."""
    logits = mask_unavailable(values, batch.at_agent_steps(batch.avail_actions))
    actions = batch.at_agent_steps(batch.actions)
    accuracy = batch.agent_mean((logits.argmax(-1) == actions).to(values.dtype))
    return batch.agent_mean(-pick(logits.log_softmax(-1), actions)), accuracy
