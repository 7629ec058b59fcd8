"""The registry of learners, agents and mixers, with the settings of each.

It names classes without importing them, so that settings are checked before torch is loaded.
"""

import pkgutil
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from sd_cql.components.layout import Family
from sd_cql.config.values import Count, Range, Share, Width


@dataclass(frozen=True)
class SdCqlSettings:
    gamma: Share
    td_lambda: Share
    target_update_interval: Count
    target_encoder: bool
    stop_gradient: bool
    bc_weight: Share
    cql_weight: Annotated[float, Range(0, 10**6)]
    cql_estimator: Literal["logsumexp", "mean"]
    cql_samples: Annotated[int, Range(1, 10_000)]


@dataclass(frozen=True)
class SkillAgentSettings:
    entity_embed_dim: Width
    feed_forward_dim: Width
    skill_dim: Width
    agent_id_bits: Annotated[int, Range(0, 16)]


@dataclass(frozen=True)
class AttentionMixerSettings:
    hypernet_embed: Width
    mixing_embed_dim: Width
    attn_embed_dim: Width


# role -> name -> (class, its settings)
REGISTRY: dict[str, dict[str, tuple[str, type]]] = {
    "learner": {
        "sd_cql": ("sd_cql.learners.sd_cql:SdCqlLearner", SdCqlSettings),
    },
    "agent": {
        "sd_cql": ("sd_cql.modules.agents.sd_cql:SkillAgent", SkillAgentSettings),
    },
    "mixer": {
        "attention": ("sd_cql.modules.mixers.attention:AttentionMixer", AttentionMixerSettings),
    },
}


@dataclass(frozen=True)
class Part:
    """A registered class, chosen for a run, with checked settings."""

    role: str
    name: str
    settings: Any

    def load(self) -> Any:
        """Import the class."""
        return pkgutil.resolve_name(REGISTRY[self.role][self.name][0])

    def build(self, family: Family) -> Any:
        """A new agent or mixer."""
        return self.load()(family, self.settings)
