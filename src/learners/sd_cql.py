"""SD-CQL (Wang et al., 2025): skill discovery and conservative Q-learning."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities
from sd_cql.components.tensors import greedy, sample_available
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Share, Weight
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.q_learning import QLearner
from sd_cql.learners.reconstruction import change_scales, reconstruction_loss
from sd_cql.modules.agents.sd_cql import SkillAgent, Unrolled
from sd_cql.utils.errors import InputError


class SdCqlLearner(QLearner):
    """L = (1 - eta) (L_TD + alpha L_CQL) + eta L_BC + L_Rec  (Eq. 9 and 11).

    eta is `bc_weight` and alpha is `cql_weight`. An agent without skills has no L_Rec.
    """

    class Settings(QLearner.Settings):
        td_lambda: Share = 0.6
        target_encoder: bool = False
        """Give the target heads an encoder of their own."""
        stop_gradient: bool = True
        """Train the encoder and z by next-observation prediction alone."""
        reconstruction: Literal["observation", "change"] = "observation"
        """Predict the next observation as it is, or by its standardised change."""
        bc_weight: Share = 0.5
        """η, the weight of cloning. The paper's task sets bring their own."""
        cql_weight: Weight = 1
        """The weight of the conservative term."""
        cql_estimator: Literal["logsumexp", "mean"] = "logsumexp"
        """How the sampled joint actions' values are combined."""
        cql_samples: Annotated[int, Range(1, 10_000)] = 100
        """Joint actions sampled at each step."""

    score_kind = "both"
    settings: Settings
    _scales: Mapping[Batch, Entities] = {}  # of the changes in this round's batches

    @classmethod
    def check(cls, config: Config) -> None:
        if config.settings_of(cls.Settings).stop_gradient and not _has_skill(config):
            raise InputError(
                "with no skill and stop_gradient=True no loss trains the encoder; "
                "set stop_gradient=False"
            )

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        settings, unused = config.settings_of(cls.Settings), {}
        conservative = "cql_estimator", "cql_samples"
        if not issubclass(config.components["agent"].cls, SkillAgent):
            unused["target_encoder"] = "this agent always has a whole target network"
        if not _has_skill(config):
            unused["reconstruction"] = "an agent without a skill has no decoder"
        if not settings.cql_weight:
            unused |= dict.fromkeys(conservative, "cql_weight is 0")
        if settings.bc_weight == 1:
            keys = *QLearner.Settings.model_fields, *conservative, "cql_weight", "target_encoder"
            unused |= dict.fromkeys(keys, "bc_weight=1 leaves no value loss")
        return unused

    def before_round(self, batches: Sequence[Batch]) -> None:
        if batches and self.settings.reconstruction == "change" and _has_skill(self.config):
            self._scales = dict.fromkeys(batches, change_scales(batches))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        values, target_values, next_obs = self._unroll(batch)

        # Choice 0 is the dataset's joint action; the others are sampled uniformly.
        steps, row_values = batch.steps, batch.by_row(values)
        sampled = sample_available(batch.avail_actions[steps], settings.cql_samples, self.generator)
        choices = torch.cat([batch.actions[steps, :, None], sampled], dim=-1)
        team_values = self.team_values(batch, row_values, choices)
        taken = team_values[:, 0]

        best = greedy(row_values, batch.avail_actions)
        temporal_difference = self.td_loss(batch, taken, batch.by_row(target_values), best)
        conservative = batch.step_mean(conservative_gap(team_values, settings.cql_estimator))
        bc, accuracy = bc_loss(batch, values)
        reconstruction = self._reconstruction(batch, next_obs) if next_obs else taken.new_zeros(())

        value_loss = temporal_difference + settings.cql_weight * conservative
        eta = settings.bc_weight
        return {
            "loss": (1 - eta) * value_loss + eta * bc + reconstruction,
            "td_loss": temporal_difference,
            "cql_loss": conservative,
            "bc_loss": bc,
            "reconstruction_loss": reconstruction,
            "action_accuracy": accuracy,
            "q_taken_mean": batch.step_mean(taken.detach()),
        }

    def _reconstruction(self, batch: Batch, predicted: Entities) -> Tensor:
        if self.settings.reconstruction == "observation":
            return reconstruction_loss(batch, predicted, None)
        scales = self._scales.get(batch) or change_scales([batch])  # held-out data has its own
        return reconstruction_loss(batch, predicted, scales)

    def _unroll(self, batch: Batch) -> Unrolled:
        """An agent that is not split into encoder and heads has a whole target network."""
        agent, target = self.agent, self.target_agent
        if not (isinstance(agent, SkillAgent) and isinstance(target, SkillAgent)):
            return Unrolled(agent.values(batch), target.values(batch), None)
        stop_gradient = self.settings.stop_gradient
        unrolled = agent.unroll(batch, target.heads, stop_gradient=stop_gradient)
        if self.settings.target_encoder:
            return unrolled._replace(target_values=target.values(batch))
        return unrolled


def _has_skill(config: Config) -> bool:
    is_skill_agent = issubclass(config.components["agent"].cls, SkillAgent)
    return is_skill_agent and config.settings_of(SkillAgent.Settings).skill_dim > 0


def conservative_gap(team_values: Tensor, estimator: str) -> Tensor:
    """Eq. 8 for each step, from [step, choice] with the dataset's joint action first.

    The printed mean has no lower bound. The log-sum-exp includes the dataset's action, so it
    cannot go below zero.
    """
    if estimator == "mean":
        return team_values[:, 1:].mean(1) - team_values[:, 0]
    return -team_values.log_softmax(1)[:, 0]
