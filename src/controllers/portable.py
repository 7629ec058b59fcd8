"""One step of a policy as a function of tensors alone, which a tracer can follow at any size."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sd_cql.components.entities import KINDS, Entities, by_target, with_extras
from sd_cql.components.layout import Layout
from sd_cql.components.scaling import scaled_tokens
from sd_cql.config.schema import TestPolicy
from sd_cql.controllers.selection import memory_size, select
from sd_cql.modules.agents.base import Agent


@dataclass(frozen=True)
class _TracedLayout(Layout):
    """Its sizes come from the inputs' shapes, so they must not be compared or counted in Python."""

    targets: Any

    @property
    def n_targets(self) -> Any:
        return self.targets


class PortablePolicy(nn.Module):
    """Plays as `AgentPolicy` does, for one team.

    Its hidden state starts as zeros. It is the agent's, the memory of `select`, the previous
    action plus one, the reward so far, and a column in which a caller may put a random number.
    """

    def __init__(
        self, agent: Agent, layout: Layout, mode: TestPolicy, best_return: float | None
    ) -> None:
        super().__init__()
        self.agent, self._family, self._mode = agent, layout.family, mode
        self._target_return = agent.asked_return(best_return)
        self._unseen = layout.n_enemies  # for a family whose enemies are only in the state
        self._sizes = agent.hidden_size, memory_size(mode)
        self.hidden_size = sum(self._sizes) + 3

    def forward(
        self, obs: Tensor, avail_actions: Tensor, hidden_state: Tensor, reward: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Actions, the next hidden state and probabilities. All but `reward` are [agent, ...]."""
        layout, agent, extras = self._layout(obs, avail_actions), self.agent, self.agent.extras
        hidden = hidden_state[:, : self._sizes[0]]
        memory = hidden_state[:, self._sizes[0] : sum(self._sizes)]
        previous, earned, given = hidden_state[:, -3:].unbind(1)
        earned = earned if reward is None else earned + reward
        agents = torch.arange(layout.n_agents)
        raw = _split(layout, obs)
        seen = scaled_tokens(layout.family, agent.input_scaling, raw)
        seen = by_target(layout, seen, agents if extras.patients else None)
        returns = self._target_return - earned
        features = with_extras(layout, extras, seen, previous.long() - 1, agents, returns)

        living = avail_actions[:, 1:].any(dim=1, keepdim=True)
        available = torch.cat([avail_actions[:, :1] | ~living, avail_actions[:, 1:]], dim=1)
        if (column := layout.family.target_presence) is not None:
            n_fixed = len(layout.family.fixed_actions)
            aimed = available[:, n_fixed:] & (raw.enemy[..., column] > 0)
            narrowed = torch.cat([available[:, :n_fixed], aimed], dim=1)
            available = narrowed | (available & ~narrowed.any(dim=1, keepdim=True))
        distribution, updated = agent.distribution(features, hidden, available)
        uniform = given.where(given > 0, torch.rand_like(given))
        actions, remembered = select(self._mode, distribution, obs, memory, uniform)
        pairs = zip(self._sizes, (updated, remembered), (hidden, memory), strict=True)
        kept = [new.where(living, old) for size, new, old in pairs if size]
        last = torch.stack([actions.float() + 1, earned, torch.zeros_like(given)], dim=1)
        return actions, torch.cat([*kept, last], dim=1), distribution.log_probabilities.exp()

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
