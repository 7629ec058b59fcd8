"""WSAC-N (Museur, 2024): SAC-N with SUNRISE's confidence weights, for discrete actions."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Annotated

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch, Transitions
from sd_cql.components.layout import Family
from sd_cql.components.tensors import pick
from sd_cql.config.schema import Config
from sd_cql.config.values import Positive, Range, Share, Weight
from sd_cql.learners.base import Learner, summed
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.stages import Stage
from sd_cql.modules.agents.grid import GridAgent
from sd_cql.modules.layers.ensemble import Ensemble

_HIDDEN_BIAS = 0.1
_CRITIC_OUTPUT_BOUND = 0.003


class WsacLearner(Learner):
    """Three losses, whose optimisers step in turn: alpha, actor, critics. Q' is a target critic.

    critics: sum_j w (Q_j(s, a) - y)^2                                            (Eq. 4)
             y = r + gamma sum_b pi(b|s') (min_j Q'_j(s', b) - alpha log pi(b|s'))
             w = sigmoid(-T std_j Q'_j(s', a')) + 1/2, with a' sampled from pi(.|s')  (Eq. 3)
    actor:   sum_b pi(b|s) (alpha log pi(b|s) - min_j Q_j(s, b))                   (Eq. 1)
    alpha:   log alpha (H(pi(.|s)) - target_entropy)

    With T = 0 every weight is 1, which is SAC-N.
    """

    class Settings(Learner.Settings):
        gamma: Share = 0.99
        """The discount."""
        n_critics: Annotated[int, Range(2, 1000)] = 97
        """N. They are computed as one batched ensemble."""
        target_update_rate: Annotated[float, Range(0, 1, open_below=True)] = 0.005
        """How far the target networks move at each update."""
        weight_temperature: Weight = 0.1
        """T. At 0.1 the weights hardly leave 1; try 10."""
        entropy_weight: Positive = 1
        """The entropy's weight at the start."""
        target_entropy: Annotated[float, Range(-(10**6), 1.09)] | None = -1  # at most ln 3
        """`entropy_weight` is steered towards this entropy. Unset, it stays fixed."""

    agent_class = GridAgent
    single_steps = True
    takes_budget = False
    shaping_settings = ("n_critics",)
    agent: GridAgent
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        self.critics = Ensemble(
            self.settings.n_critics, family, config.settings_of(GridAgent.Settings)
        )
        for network in (self.agent.network, self.critics):
            for _, bias in network.layers[:-1]:
                nn.init.constant_(bias, _HIDDEN_BIAS)
        for output in self.critics.layers[-1]:
            nn.init.uniform_(output, -_CRITIC_OUTPUT_BOUND, _CRITIC_OUTPUT_BOUND)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self._pairs = [
            *zip(self.target_critics.parameters(), self.critics.parameters(), strict=True)
        ]
        self.log_alpha = nn.Parameter(torch.tensor(math.log(self.settings.entropy_weight)))

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        return {"entropy_weight": "the checkpoint holds it"} if config.checkpoint_path else {}

    def stages(self) -> list[Stage]:
        optimisers = {"actor": Optimiser(self.agent), "critics": Optimiser(self.critics)}
        return [Stage("train", optimisers=optimisers | {"alpha": Optimiser(self.log_alpha)})]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self._outputs(batch)
        return summed([losses(batch, *outputs) for losses in self._turns.values()])

    def step_on(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        # Neither network changes before its own turn, so one forward pass serves all three.
        outputs, results = {batch: self._outputs(batch) for batch in batches}, []
        for name, losses in self._turns.items():
            results.append(summed([losses(batch, *outputs[batch]) for batch in batches]))
            if results[-1]["loss"].requires_grad:
                torch.autograd.backward(results[-1]["loss"])
                self.descend(name)
        return {name: value.detach() for name, value in summed(results).items()}

    @property
    def _turns(self) -> dict[str, Callable[[Batch, Tensor, Tensor], dict[str, Tensor]]]:
        return {"alpha": self._alpha_loss, "actor": self._actor_loss, "critics": self._critic_loss}

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The actor's logits, [step, action], and the critics' values, [critic, step, action]."""
        images = self.agent.images(batch.transitions().obs)
        return self.agent.scores(images), self.critics(images)

    def _alpha_loss(self, batch: Batch, scores: Tensor, values: Tensor) -> dict[str, Tensor]:
        entropy, target = _entropy(scores.detach()), self.settings.target_entropy
        loss = entropy.new_zeros(())
        if target is not None:
            loss = self.log_alpha * batch.step_mean(entropy - target)
        alpha = batch.step_mean(self.log_alpha.detach().exp().expand_as(entropy))
        return {"loss": loss, "entropy": batch.step_mean(entropy), "entropy_weight": alpha}

    def _actor_loss(self, batch: Batch, scores: Tensor, values: Tensor) -> dict[str, Tensor]:
        loss = -batch.step_mean(self._soft_value(scores, values.detach()))
        return {"loss": loss, "actor_loss": loss}

    def _critic_loss(self, batch: Batch, scores: Tensor, values: Tensor) -> dict[str, Tensor]:
        steps = batch.transitions()
        targets, weights = self._targets(steps)
        played = pick(values, steps.actions.expand(len(values), -1))
        loss = batch.step_mean(weights * (played - targets).square().sum(0))
        return {
            "loss": loss,
            "critic_loss": loss,
            "q_mean": batch.step_mean(played.detach().mean(0)),
            "confidence_weight": batch.step_mean(weights),
        }

    def _soft_value(self, scores: Tensor, values: Tensor) -> Tensor:
        """The policy's expected least value plus alpha times its entropy, [step]."""
        expected = (scores.softmax(-1) * values.amin(0)).sum(-1)
        return expected + self.log_alpha.detach().exp() * _entropy(scores)

    @torch.no_grad()
    def _targets(self, steps: Transitions) -> tuple[Tensor, Tensor]:
        """y and w, each [step]. Time-outs are bootstrapped."""
        later = self.agent.images(steps.next_obs)
        values, scores = self.target_critics(later), self.agent.scores(later)
        future = self._soft_value(scores, values).masked_fill(steps.terminated, 0)
        # Gumbel's trick: unlike multinomial, it lets a NaN through to the loop's own check.
        noise = torch.empty_like(scores).exponential_(generator=self.generator)
        std = pick(values, (scores - noise.log()).argmax(-1).expand(len(values), -1)).std(0)
        weights = torch.sigmoid(-self.settings.weight_temperature * std) + 0.5
        return steps.reward + self.settings.gamma * future, weights

    @torch.no_grad()
    def after_update(self) -> None:
        for target, online in self._pairs:
            target.lerp_(online, self.settings.target_update_rate)


def _entropy(scores: Tensor) -> Tensor:
    log_policy = scores.log_softmax(-1)
    return -(log_policy.exp() * log_policy).sum(-1)
