"""What the Q-learners share: a mixer, target networks and the temporal-difference loss."""

import copy
from abc import ABC
from typing import ClassVar

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.distribution import ScoreKind
from sd_cql.components.layout import Family
from sd_cql.components.tensors import pick
from sd_cql.config.schema import Config
from sd_cql.config.values import Count, Share
from sd_cql.learners.base import Learner
from sd_cql.learners.returns import lambda_returns
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.mixers.base import Mixer


class QLearner(Learner, ABC):
    """Values here are [row, agent, action], as `Batch.by_row` gives them: zero for the dead."""

    class Settings(Learner.Settings):
        gamma: Share = 0.99
        """The discount."""
        td_lambda: Share = 0
        """λ of TD(λ)."""
        target_update_interval: Count = 80
        """Steps between target copies; online, episodes."""

    score_kind: ClassVar[ScoreKind] = "values"
    uses_mixer = True
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        self.mixer: Mixer = config.components["mixer"].build(family)
        self.target_agent = copy.deepcopy(self.agent).requires_grad_(False)
        self.target_mixer = copy.deepcopy(self.mixer).requires_grad_(False)

    def team_values(self, batch: Batch, values: Tensor, choices: Tensor) -> Tensor:
        """Q_tot, [step, choice], of several joint actions at each step, [step, agent, choice]."""
        chosen = values.index_select(0, batch.steps).gather(-1, choices)
        mixed: Tensor = self.mixer(chosen, batch, batch.steps)
        return mixed

    def td_loss(self, batch: Batch, taken: Tensor, target_values: Tensor, best: Tensor) -> Tensor:
        """The squared error of Q_tot, [step], against TD(lambda) targets with double Q-learning.

        `best`, [row, agent], holds the online network's greedy actions.
        """
        with torch.no_grad():
            ahead = batch.steps + 1
            chosen = pick(target_values, best)[ahead, :, None]
            next_values = self.target_mixer(chosen, batch, ahead)[:, 0]
            targets = lambda_returns(
                batch, next_values, self.settings.gamma, self.settings.td_lambda
            )
        return batch.step_mean((taken - targets).square())

    def after_update(self) -> None:
        interval = self.settings.target_update_interval
        if self.episodes_since_copy >= interval if self.config.online else self.is_due(interval):
            self.episodes_since_copy = 0
            self.copy_to_targets()

    def start_from(self, agent: Agent) -> None:
        super().start_from(agent)
        self.copy_to_targets()

    def copy_to_targets(self) -> None:
        self.target_agent.load_state_dict(self.agent.state_dict())
        self.target_mixer.load_state_dict(self.mixer.state_dict())
