"""A small agent that averages what it sees, and so hardly notices how large the teams are."""

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, token_sizes
from sd_cql.components.layout import Family
from sd_cql.config.schema import Config
from sd_cql.config.values import Width
from sd_cql.envs.lookup import tasks_of
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.action_scorer import mean_in_sight
from sd_cql.modules.layers.linear import entity_linear
from sd_cql.modules.layers.value_heads import MLP

_VALUE_SCALE = 3  # values are larger than the gaps between actions


class PooledAgent(Agent):
    """Q(a) = V + A(a), from the agent's own token and the mean enemy and ally in sight.

    It is not recurrent. An attack's A is a share for attacking at all, plus a score of that enemy's
    token and the agent's unit type. With `focus_fire`, a team of one unit type leaves out what
    depends on who is looking, so that all its agents rank the enemies alike. A mixed team never
    does: its units differ in reach, and one that must walk to its target has to know how far.
    """

    class Settings(Agent.Settings):
        entity_embed_dim: Width = 32
        """The width of an entity's token."""
        feed_forward_dim: Width = 64
        """The width of the feed-forward layers."""
        focus_fire: bool = True
        """A team of one unit type ranks targets without regard to where they stand."""

    _types: Tensor  # the own features that give the unit type
    _ranked: Tensor  # the enemy's features that its score reads

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        own, enemy, ally = token_sizes(family, self.extras)
        width, hidden = settings.entity_embed_dim, settings.feed_forward_dim
        self.enemy, self.ally = entity_linear(enemy, width), entity_linear(ally, width)
        self.context = MLP(own + 2 * width, hidden, hidden)
        self.head = nn.Linear(hidden, 1 + family.compact_actions)

        types = family.type_columns
        ranked = list(range(enemy))
        if settings.focus_fire and not types:  # the previous target's flag goes too
            names = family.observed_names("enemy")
            geometry = family.roles.distance, *family.roles.offset
            ranked = [i for i, name in enumerate(names) if name not in geometry]
            ranked = ranked or list(range(enemy))
        self.target = MLP(len(ranked) + len(types), width, 1) if family.attacks else None
        for name, places in (("_types", types), ("_ranked", ranked)):
            self.register_buffer(name, torch.tensor(places, dtype=torch.int64), persistent=False)

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        family = tasks_of(config, "train_tasks")[0].layout.family
        applies = family.attacks and not family.type_columns
        return {} if applies else {"focus_fire": "it is for attackers of one unit type"}

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        return self._score(features), hidden_state

    def values(self, batch: Batch) -> Tensor:
        if not self.tuned:
            return super().values(batch)
        return self._score(batch.tokens(self.extras))

    def _score(self, features: Entities) -> Tensor:
        """From [agent, entity, feature] to [agent, action]."""
        own, enemies, allies = features
        sides = (self.enemy, enemies), (self.ally, allies)
        seen = [own[:, 0], *(mean_in_sight(layer(each).relu_(), each) for layer, each in sides)]
        outputs: Tensor = self.head(self.context(torch.cat(seen, dim=-1)).relu())
        value, advantages = outputs[:, :1], outputs[:, 1:]
        if self.target is not None:
            types = own[..., self._types].expand(-1, enemies.shape[1], -1)
            scores = self.target(torch.cat([enemies[..., self._ranked], types], dim=-1))
            attacks = advantages[:, -1:] + scores[..., 0]
            advantages = torch.cat([advantages[:, :-1], attacks], dim=-1)
        return _VALUE_SCALE * value + advantages
