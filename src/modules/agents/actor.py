"""The agent of `mappo` and `world_model`: a small policy on entity tokens, with no hidden state."""

from typing import Annotated, Any

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.distribution import ActionDistribution
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family
from sd_cql.components.tensors import greedy
from sd_cql.config.values import Range
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.actor_inputs import ActorInputs, InputMaker, is_exporting

_UNAVAILABLE = -1e4  # added to a logit; finite, so that a softmax over no target has a gradient


class ActorAgent(Agent):
    """Chooses the kind of action, and then the target of an attack.

    A context is made from the own token and from the mean and the maximum of the enemies' and
    allies' embeddings. It scores the kinds and, with each enemy's token, the targets.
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

    def log_policy(self, inputs: ActorInputs) -> Tensor:
        """Log-probabilities, [action, agent]."""
        kinds, targets = self._logits(inputs)
        return _joined(kinds.log_softmax(0), None if targets is None else targets.log_softmax(0))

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
        return _joined(
            kinds.log_softmax(0), None if targets is None else targets.log_softmax(0)
        ).T, ranks

    def _logits(self, inputs: ActorInputs) -> tuple[Tensor, Tensor | None]:
        """Of the kinds, [kind, agent], and of the targets, [enemy, agent]."""
        parts = [inputs.own]
        for layer, tokens in ((self.enemy, inputs.enemy), (self.ally, inputs.ally)):
            total, most = _pooled(_embedded(layer, tokens))
            parts += [total / tokens[0].sum(0).clamp(min=1), most]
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


def _applied(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """A linear layer on [feature, agent]."""
    return torch.addmm(layer.bias[:, None], layer.weight, inputs)


def _embedded(layer: nn.Linear, tokens: Tensor) -> Tensor:
    """A linear layer without bias on [feature, entity, agent]."""
    return (layer.weight @ tokens.flatten(1)).view(
        layer.out_features, tokens.shape[1], tokens.shape[2]
    )


def _pooled(embedded: Tensor) -> tuple[Tensor, Tensor]:
    """The sum and the maximum over entities, after a ReLU."""
    if embedded.requires_grad and not is_exporting():
        total, most = FastPooling.apply(embedded)  # type: ignore[no-untyped-call]
        return total, most
    embedded = embedded.relu_()
    return embedded.sum(1), embedded.amax(1)


class FastPooling(torch.autograd.Function):
    """`_pooled` with a backward pass that stays in floats, which a CPU does several times faster.

    Entities that tie for the maximum each get its whole gradient.
    """

    @staticmethod
    def forward(ctx: Any, embedded: Tensor) -> tuple[Tensor, Tensor]:
        active = embedded.relu()
        most = active.amax(1)
        ctx.save_for_backward(active, most)
        return active.sum(1), most

    @staticmethod
    def backward(ctx: Any, of_total: Tensor, of_most: Tensor) -> Tensor:
        active, most = ctx.saved_tensors
        gradient = torch.eq(active, most[:, None], out=torch.empty_like(active))
        torch.addcmul(of_total[:, None], gradient, of_most[:, None], out=gradient)
        masked: Tensor = torch.ops.aten.threshold_backward(gradient, active, 0)
        return masked
