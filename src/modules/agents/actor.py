"""The agent of `mappo` and `world_model`: a small policy on entity tokens, with no hidden state."""

from collections.abc import Callable
from functools import cache
from typing import Annotated

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.distribution import ActionDistribution
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy
from sd_cql.config.values import Range
from sd_cql.modules import kernels
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.actor_inputs import ActorInputs, InputMaker, PackedInputs

_UNAVAILABLE = -1e4  # added to a logit; finite, so that a softmax over no target has a gradient


class ActorAgent(Agent):
    """Chooses the kind of action, and then the target of an attack.

    A context is made from the own token and from the mean and the maximum of the enemies' and
    allies' embeddings. It scores the kinds and, with each enemy's token, the targets.

    `_logits` defines the network. On a CPU, rollouts and PPO use a kernel for the default
    widths, so change both. A subclass, or `tuned=False`, does without the kernel.
    """

    class Settings(Agent.Settings):
        entity_embed_dim: Annotated[int, Range(1, 4096)] = 16
        """The width of an entity's embedding."""
        feed_forward_dim: Annotated[int, Range(1, 4096)] = 48
        """The width of the context."""

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        self.inputs, self._n_fixed = InputMaker(family), len(family.fixed_actions)
        own, enemy, ally = self.inputs.sizes
        width, hidden = settings.entity_embed_dim, settings.feed_forward_dim
        # A token's first feature serves as the bias, so an unseen entity's embedding is zero.
        self.enemy, self.ally = (nn.Linear(size, width, bias=False) for size in (enemy, ally))
        self.context = nn.Linear(own + 4 * width, hidden)
        self.kinds = nn.Linear(hidden, family.compact_actions)
        self.target = _TargetScorer(enemy, hidden, width) if family.attacks else None
        with torch.no_grad():
            self.kinds.weight *= 0.1

    def prepared(self, features: Entities, available: Tensor) -> ActorInputs | PackedInputs:
        """What `log_policy` reads. It does not depend on the weights."""
        sizes = self.enemy.out_features, self.context.out_features
        suits_kernel = (
            type(self) is ActorAgent
            and sizes == (kernels.ACTOR_WIDTH, kernels.ACTOR_CONTEXT)
            and self.kinds.out_features <= kernels.ACTOR_WIDTH
        )
        if self.tuned and suits_kernel and kernels.can_run(features.own):
            return self.inputs.packed(features, available)
        return self.inputs.forward(features, available)

    def log_policy(self) -> Callable[[ActorInputs | PackedInputs], Tensor]:
        """From inputs to log-probabilities, [action, agent], until a weight changes."""
        weights = cache(self._kernel_weights)

        def log_probabilities(inputs: ActorInputs | PackedInputs) -> Tensor:
            if isinstance(inputs, PackedInputs):
                from sd_cql.modules.kernels.actor import log_policy

                return log_policy(inputs, self.inputs.sizes, self._n_fixed, weights()).T
            return _log_probabilities(*self._logits(inputs))

        return log_probabilities

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, as if every action were available."""
        n_actions = self._n_fixed + features.enemy.shape[1] * (self.target is not None)
        available = hidden_state.new_ones(len(features.own), n_actions, dtype=torch.bool)
        return self._scores(features, available)[0], hidden_state

    def values(self, batch: Batch) -> Tensor:
        return self._scores(batch.tokens(self.extras), batch.at_agent_steps(batch.avail_actions))[0]

    def distribution(
        self, features: Entities, hidden_state: Tensor, available: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        scores, ranks = self._scores(features, available)
        distribution = ActionDistribution.of(scores, available, self.score_kind)
        return distribution._replace(best=greedy(ranks, available)), hidden_state

    def _scores(self, features: Entities, available: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities or values, and what greedy play ranks. Each is [agent, action].

        Greedy play takes the likeliest kind, so that many similar targets do not lose to one move.
        """
        kinds, targets = self._logits(self.inputs(features, available))
        ranks = _joined(kinds, None if targets is None else targets - targets.amax(0)).T
        if self.score_kind != "logits":
            return ranks, ranks
        return _log_probabilities(kinds, targets).T, ranks

    def _logits(self, inputs: ActorInputs) -> tuple[Tensor, Tensor | None]:
        """Of the kinds, [kind, agent], and of the targets, [enemy, agent]."""
        parts = [inputs.own]
        for layer, tokens in ((self.enemy, inputs.enemy), (self.ally, inputs.ally)):
            embedded = _embedded(layer, tokens).relu_()
            parts += [embedded.sum(1) / tokens[0].sum(0).clamp(min=1), embedded.amax(1)]
        context = _applied(self.context, torch.cat(parts)).relu_()
        kinds = _applied(self.kinds, context)
        if self.target is None:
            return kinds.add(inputs.unavailable, alpha=_UNAVAILABLE), None
        no_fixed, no_target = (
            inputs.unavailable[: self._n_fixed],
            inputs.unavailable[self._n_fixed :],
        )
        no_kind = torch.cat([no_fixed, no_target.amin(0, keepdim=True)])
        targets = self.target(inputs.enemy, context)[: no_target.shape[0]]
        return kinds.add(no_kind, alpha=_UNAVAILABLE), targets.add(no_target, alpha=_UNAVAILABLE)

    def _kernel_weights(self) -> list[Tensor]:
        """In the order and the shapes of the kernel's `Weights`."""
        width, n_own = kernels.ACTOR_WIDTH, self.inputs.sizes[0]
        kinds = nn.functional.pad(_with_bias(self.kinds), (0, 0, 0, width - len(self.kinds.bias)))
        if scorer := self.target:
            query = _with_bias(scorer.context)
            scoring = [scorer.enemy.weight.T, scorer.output.weight, scorer.direct.weight]
        else:
            query, scoring = torch.zeros_like(kinds), [kinds.new_zeros(1, width)] * 3
        context = torch.column_stack([self.context.weight.roll(-n_own, 1), self.context.bias])
        layers = self.enemy.weight, self.ally.weight, context, torch.cat([kinds, query])
        return [each.contiguous() for each in (*(each.T for each in layers), *scoring)]


class _TargetScorer(nn.Module):
    def __init__(self, features: int, hidden: int, width: int) -> None:
        super().__init__()
        self.enemy, self.context = nn.Linear(features, width, bias=False), nn.Linear(hidden, width)
        self.output, self.direct = (nn.Linear(size, 1, bias=False) for size in (width, features))

    def forward(self, enemies: Tensor, context: Tensor) -> Tensor:
        """From [feature, enemy, agent] and [hidden, agent] to [enemy, agent]."""
        hidden = (_embedded(self.enemy, enemies) + _applied(self.context, context)[:, None]).relu_()
        return (_embedded(self.output, hidden) + _embedded(self.direct, enemies)).squeeze(0)


def _joined(kinds: Tensor, targets: Tensor | None) -> Tensor:
    """[action, agent], where an attack scores the sum of its two stages."""
    return kinds if targets is None else torch.cat([kinds[:-1], kinds[-1:] + targets])


def _log_probabilities(kinds: Tensor, targets: Tensor | None) -> Tensor:
    return _joined(kinds.log_softmax(0), None if targets is None else targets.log_softmax(0))


def _applied(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """A linear layer on [feature, agent]."""
    return torch.addmm(layer.bias[:, None], layer.weight, inputs)


def _embedded(layer: nn.Linear, tokens: Tensor) -> Tensor:
    """A linear layer without bias on [feature, entity, agent]."""
    return (layer.weight @ tokens.flatten(1)).view(
        layer.out_features, tokens.shape[1], tokens.shape[2]
    )


def _with_bias(layer: nn.Linear) -> Tensor:
    """[output, input + 1]"""
    return torch.column_stack([layer.weight, layer.bias])
