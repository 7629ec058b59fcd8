"""The settings of each learner, agent and mixer. Their values live in algs/*.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from sd_cql.config.values import Count, Range, Share, Width

Weight = Annotated[float, Range(0, 10**6)]


@dataclass(frozen=True)
class NoSettings:
    pass


# --- Learners ---


@dataclass(frozen=True)
class QLearningSettings:
    gamma: Share
    td_lambda: Share
    target_update_interval: Count


@dataclass(frozen=True)
class SdCqlSettings(QLearningSettings):
    target_encoder: bool
    stop_gradient: bool
    bc_weight: Share
    cql_weight: Weight
    cql_estimator: Literal["logsumexp", "mean"]
    cql_samples: Annotated[int, Range(1, 10_000)]


@dataclass(frozen=True)
class UpdetSettings(QLearningSettings):
    cql_weight: Weight


@dataclass(frozen=True)
class OdisSettings(UpdetSettings):
    distribution_weight: Weight
    kl_weight: Weight
    attn_embed_dim: Width


@dataclass(frozen=True)
class StairsSettings(QLearningSettings):
    token_dropout: Share


# --- Agents ---


@dataclass(frozen=True)
class TransformerSettings:
    entity_embed_dim: Width
    feed_forward_dim: Width
    agent_id_bits: Annotated[int, Range(0, 16)]


@dataclass(frozen=True)
class SkillAgentSettings(TransformerSettings):
    skill_dim: Annotated[int, Range(0, 4096)]


@dataclass(frozen=True)
class ReturnAgentSettings(TransformerSettings):
    target_return: Annotated[float, Range(-(10**6), 10**6)] | None


@dataclass(frozen=True)
class OdisAgentSettings(TransformerSettings):
    skill_dim: Width


@dataclass(frozen=True)
class StairsAgentSettings(TransformerSettings):
    slow_history_interval: Annotated[int, Range(1, 10**6)]


# --- Mixers ---


@dataclass(frozen=True)
class AttentionMixerSettings:
    hypernet_embed: Width
    mixing_embed_dim: Width
    attn_embed_dim: Width
