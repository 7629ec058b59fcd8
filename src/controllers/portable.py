"""One step of a policy as a function of tensors alone, which a tracer can follow at any size."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sd_cql.components.entities import KINDS, Entities, by_target, with_extras
from sd_cql.components.layout import Layout
from sd_cql.modules.agents.base import Agent


@dataclass(frozen=True)
class _TracedLayout(Layout):
    """Its sizes come from the inputs' shapes, so they must not be compared or counted in Python."""

    targets: Any

    @property
    def n_targets(self) -> Any:
        return self.targets


class PortablePolicy(nn.Module):
    """Plays as `GreedyPolicy` does, for one team.

    Its hidden state starts as zeros. It is the agent's, the previous action plus one, and the
    reward so far.
    """

    def __init__(self, agent: Agent, layout: Layout, target_return: float) -> None:
        super().__init__()
        self.agent, self._family, self._target_return = agent, layout.family, target_return
        self._unseen = layout.n_enemies  # for a family whose enemies are only in the state
        self.hidden_size = agent.hidden_size + 2

    def forward(
        self, obs: Tensor, avail_actions: Tensor, hidden_state: Tensor, reward: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """From [agent, ...] and the last step's reward, to actions and the next hidden state."""
        layout, extras = self._layout(obs, avail_actions), self.agent.extras
        agents, hidden = torch.arange(layout.n_agents), hidden_state[:, : self.agent.hidden_size]
        previous = hidden_state[:, -2].long() - 1
        earned = hidden_state[:, -1] if reward is None else hidden_state[:, -1] + reward
        seen = by_target(layout, _split(layout, obs), agents if extras.patients else None)
        features = with_extras(layout, extras, seen, previous, agents, self._target_return - earned)
        actions, updated = self.agent.act(features, hidden, avail_actions)
        living = avail_actions[:, 1:].any(dim=1)
        actions = actions * living
        parts = [updated.where(living[:, None], hidden)] if self.agent.hidden_size else []
        return actions, torch.cat([*parts, actions[:, None].float() + 1, earned[:, None]], dim=1)

    def _layout(self, obs: Tensor, avail_actions: Tensor) -> Layout:
        family, (n_agents, columns) = self._family, obs.shape
        own, enemy, ally = map(family.observed_features, KINDS)
        n_enemies = (columns - own - (n_agents - 1) * ally) // enemy if enemy else self._unseen
        attacks = avail_actions.shape[1] - len(family.fixed_actions)
        return _TracedLayout(family, n_agents, n_enemies, attacks if family.attacks else n_enemies)


def _split(layout: Layout, obs: Tensor) -> Entities:
    counts = {"own": 1, "enemy": layout.n_enemies, "ally": layout.n_agents - 1}
    blocks: dict[str, list[Tensor]] = {kind: [] for kind in KINDS}
    start = 0
    for block in layout.family.observation:
        count, width = counts[block.kind], len(block.features)
        columns = start + torch.arange(count)[:, None] * width + torch.arange(width)
        blocks[block.kind].append(obs[:, columns])
        start = start + count * width
    return Entities(
        *(
            torch.cat(blocks[k], dim=2)
            if blocks[k]
            else obs.new_zeros(layout.n_agents, counts[k], 0)
            for k in KINDS
        )
    )
