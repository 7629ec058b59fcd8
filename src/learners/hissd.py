"""HiSSD (Liu et al., 2025): cloning through skills that predict the next state, and a task code."""

import copy
import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import (
    Entities,
    attacked_enemies,
    occupied,
    split_state,
    state_offsets,
    state_tokens,
)
from sd_cql.components.layout import Family, Kind, Layout
from sd_cql.components.packing import Packing
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Weight
from sd_cql.envs.lookup import tasks_of
from sd_cql.learners.base import summed
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.q_learning import QLearner
from sd_cql.learners.returns import lambda_returns
from sd_cql.learners.stages import Metrics
from sd_cql.modules.agents.hissd import HissdAgent
from sd_cql.modules.layers.encoder import EntityEncoder
from sd_cql.modules.layers.value_heads import MLP, own_encoding

_LARGEST_WEIGHT = 100
_KEY_WIDTH = 8
_SIDES: tuple[Kind, ...] = ("ally", "enemy")


class HissdLearner(QLearner):
    """L = CE(logits, dataset action) + beta L_con + |tau - [u < 0]| u^2 + w L_pred.

    u is the TD error of the team's state value, and w = min(100, exp(k u)) has no gradient.
    beta is `contrastive_weight`, tau is `expectile`, and k is `advantage_scale`.

    One optimiser steps on the first two terms, then on the third. The gradient of the last joins
    the next step, and a round ends with one more.
    """

    class Settings(QLearner.Settings):
        contrastive_weight: Weight = 0.05
        """β, the weight of the contrastive loss."""
        expectile: Annotated[float, Range(0, 1, open_below=True)] = 0.9
        """τ, of the value loss."""
        advantage_scale: Weight = 10
        """k: next-state prediction is weighted by exp(k times the TD error)."""

    agent_class = HissdAgent
    score_kind = "logits"
    agent: HissdAgent
    target_agent: HissdAgent
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        sizes = config.settings_of(HissdAgent.Settings)
        width = sizes.entity_embed_dim
        self.critic = _Critic(
            EntityEncoder(family, width, sizes.feed_forward_dim, self.agent.extras)
        )
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.predictor = _Predictor(family, width)
        self.similarity = nn.Parameter(torch.rand(width, width))
        self._codes: list[tuple[Layout, Tensor]] = []  # of this round's batches

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        layouts = {task.layout for task in tasks_of(config, "train_tasks")}
        applies = len(layouts) > 1 and any(each.n_agents > 1 for each in layouts)
        return {} if applies else {"contrastive_weight": "it needs source teams of several sizes"}

    @torch.no_grad()
    def before_round(self, batches: Sequence[Batch]) -> None:
        is_mixed, target = len({batch.layout for batch in batches}) > 1, self.target_agent
        self._codes = [
            (batch.layout, target.task_code(target.encode_task(batch)[batch.upload(firsts)]))
            for batch in (batches if is_mixed and self.settings.contrastive_weight else ())
            for firsts in [_teammates(batch)[1]]
        ]

    def update(self, groups: Sequence[Sequence[Batch]]) -> Metrics:
        metrics = super().update(groups)
        self.descend()
        return metrics

    def step_on(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        targets = {batch: self._targets(batch) for batch in batches}
        controller = self.backward(self._controller_loss, batches)
        self.descend()
        value = self.backward(lambda batch: self._value_loss(batch, targets[batch]), batches)
        self.descend()
        planner = self.backward(lambda batch: self._planner_loss(batch, targets[batch]), batches)
        return summed([controller, value, planner])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        targets = self._targets(batch)
        others = self._value_loss(batch, targets), self._planner_loss(batch, targets)
        return summed([self._controller_loss(batch), *others])

    def _controller_loss(self, batch: Batch) -> dict[str, Tensor]:
        logits, task, *_ = self.agent.unroll(batch)
        bc, accuracy = bc_loss(batch, logits)
        contrastive = bc.new_zeros(())
        if others := [codes for layout, codes in self._codes if layout != batch.layout]:
            codes = self.agent.task_code(task)
            contrastive = contrastive_loss(batch, codes, torch.cat(others), self.similarity)
        return {
            "loss": bc + self.settings.contrastive_weight * contrastive,
            "bc_loss": bc,
            "contrastive_loss": contrastive,
            "action_accuracy": accuracy,
        }

    def _value_loss(self, batch: Batch, targets: Tensor) -> dict[str, Tensor]:
        errors, expectile = targets - self._team_value(batch), self.settings.expectile
        loss = batch.step_mean(torch.where(errors < 0, 1 - expectile, expectile) * errors.square())
        return {"loss": loss, "value_loss": loss}

    def _planner_loss(self, batch: Batch, targets: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            exponents = self.settings.advantage_scale * (targets - self._team_value(batch))
            weights = exponents.clamp(max=math.log(_LARGEST_WEIGHT)).exp()
        skills = self.agent.planner.unroll(batch, _own_and_enemy_skills, kinds=2)
        loss = batch.step_mean(weights * prediction_errors(batch, self.predictor(batch, *skills)))
        return {"loss": loss, "prediction_loss": loss}

    def _team_value(self, batch: Batch) -> Tensor:
        """V_tot, [step]."""
        mixed: Tensor = self.mixer(
            batch.by_row(self.critic(batch))[batch.steps], batch, batch.steps
        )
        return mixed[:, 0]

    @torch.no_grad()
    def _targets(self, batch: Batch) -> Tensor:
        """Of V_tot, [step]."""
        ahead, settings = batch.steps + 1, self.settings
        later = self.target_mixer(batch.by_row(self.target_critic(batch))[ahead], batch, ahead)
        return lambda_returns(batch, later[:, 0], settings.gamma, settings.td_lambda)

    def copy_to_targets(self) -> None:
        super().copy_to_targets()
        self.target_critic.load_state_dict(self.critic.state_dict())


def contrastive_loss(batch: Batch, codes: Tensor, negatives: Tensor, similarity: Tensor) -> Tensor:
    """Each code, [agent step, width], must pick a teammate's from among other tasks' codes."""
    teammates = _teammates(batch)[0]
    anchors = codes @ similarity
    positives = (anchors * codes.detach()[batch.upload(teammates)]).sum(1, keepdim=True)
    scores = torch.cat([positives, anchors @ negatives.T], dim=1)
    has_teammate = batch.upload(teammates != np.arange(len(teammates)))
    return batch.agent_mean(-scores.log_softmax(1)[:, 0] * has_teammate)


def prediction_errors(batch: Batch, predicted: Sequence[Tensor]) -> Tensor:
    """The allies' mean squared error plus the enemies', [step], on the next state."""
    layout, ahead = batch.layout, batch.steps + 1
    allies, enemies = state_tokens(layout, batch.state[ahead], batch.previous_actions[ahead])
    if layout.family.attacks:
        attacked = attacked_enemies(layout, batch.actions[batch.steps]).any(1)
        enemies = torch.cat([enemies, attacked[:, : layout.n_enemies, None]], dim=-1)
    errors = []
    for kind, ours, actual in zip(_SIDES, predicted, (allies, enemies), strict=True):
        slots = occupied(layout.family, "state", kind, actual)
        total = ((ours - actual).square().sum(2) * slots).sum(1)
        errors.append(total / (slots.sum(1) * actual.shape[2]).clamp(min=1))
    is_logged = batch.avail_actions[ahead].flatten(1).any(1)
    return (errors[0] + errors[1]) * is_logged


def _own_and_enemy_skills(skills: Entities, packing: Packing | None) -> list[Tensor]:
    return [own_encoding(skills), packing.unpack(1, skills.enemy) if packing else skills.enemy]


def _teammates(batch: Batch) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each agent step, that of the next living agent in its row; and each row's first."""
    order = np.argsort(batch.host_cells)
    rows = batch.host_cells[order] // batch.layout.n_agents
    firsts, ends = np.searchsorted(rows, rows), np.searchsorted(rows, rows, side="right")
    following, teammates = np.arange(len(rows)) + 1, np.empty_like(order)
    teammates[order] = order[np.where(following < ends, following, firsts)]
    return teammates, order[np.unique(firsts)]


class _Critic(nn.Module):
    def __init__(self, encoder: EntityEncoder) -> None:
        super().__init__()
        self.encoder, self.head = encoder, MLP(encoder.width, 2 * encoder.width, 1)

    def forward(self, batch: Batch) -> Tensor:
        """Each agent's value, [agent step, 1]."""
        return self.encoder.unroll(batch, lambda e, _: [self.head(own_encoding(e))], kinds=1)[0]


class _Predictor(nn.Module):
    """The next state, from all agents' skills and a memory for each enemy."""

    def __init__(self, family: Family, width: int) -> None:
        super().__init__()
        self.first_memory = nn.Parameter(torch.zeros(width))
        # Each map gives a query, then a key.
        self.gather, self.ally, self.enemy = (nn.Linear(width, 2 * _KEY_WIDTH) for _ in range(3))
        sizes = family.state_features("ally") + family.compact_actions
        self.ally_output = MLP(width, 2 * width, sizes)
        self._enemy_size = family.state_features("enemy") + family.attacks
        self.enemy_output = MLP(width, 2 * width, max(self._enemy_size, 1))

    def forward(self, batch: Batch, own: Tensor, enemies: Tensor) -> tuple[Tensor, Tensor]:
        """From skills, [agent step, ...], to allies and enemies, [step, entity, feature]."""
        layout, rows = batch.layout, batch.padded_rows[:, :-1]
        times = batch.upload(rows.T.copy())
        seen = batch.by_row(enemies[:, : layout.n_enemies]).transpose(1, 2)[times]
        memory, outputs = self.first_memory.expand(len(rows), layout.n_enemies, -1), []
        offsets = state_offsets(layout.family, *split_state(layout, batch.state))
        if offsets is None:
            offsets = own.new_zeros(len(batch.state), layout.n_agents + layout.n_enemies)
        steps = zip(batch.by_row(own)[times], seen, offsets[times, None], strict=True)
        for allies, views, hidden in steps:
            viewers = nn.functional.pad(hidden[:, None, :, : layout.n_agents], (1, 0))
            tokens = torch.cat([memory[:, :, None], views], dim=2)  # [episode, enemy, 1 + agent, .]
            gathered = _attend(self.gather(tokens), tokens, 1, viewers)[:, :, 0]
            maps = torch.cat([self.ally(allies), self.enemy(gathered)], dim=1)
            outputs.append(_attend(maps, torch.cat([allies, gathered], dim=1), None, hidden))
            memory = outputs[-1][:, layout.n_agents :]
        played = np.flatnonzero(np.arange(rows.shape[1]) < batch.lengths[:, None])
        entities = torch.stack(outputs, dim=1).flatten(0, 1)[batch.upload(played)]
        allies, others = entities.split([layout.n_agents, layout.n_enemies], dim=1)
        return self.ally_output(allies), self.enemy_output(others)[..., : self._enemy_size]


def _attend(maps: Tensor, tokens: Tensor, asking: int | None, offsets: Tensor) -> Tensor:
    """Attention without a value map, by the first `asking` tokens, or all."""
    queries, keys = maps.chunk(2, dim=-1)
    scores: Tensor = queries[..., :asking, :] @ keys.mT * _KEY_WIDTH**-0.5
    return (scores + offsets).softmax(-1) @ tokens
