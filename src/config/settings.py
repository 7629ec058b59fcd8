"""The settings of each learner, agent and mixer. Their values live in algs/*.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from sd_cql.config.values import Count, Positive, Range, Share, Width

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


@dataclass(frozen=True)
class RelationalSettings:
    opening_share: Share
    probe_steps: Annotated[int, Range(1, 10**6)]
    min_exploration: Share
    advantage_weight: Weight
    critic_steps: Annotated[int, Range(1, 10**7)]
    gamma: Share
    gae_lambda: Share


@dataclass(frozen=True)
class QmixSettings(QLearningSettings):
    batch_size_run: Annotated[int, Range(1, 100_000)]
    updates_per_run: Annotated[int, Range(1, 1000)]
    buffer_size: Count
    epsilon_start: Share
    epsilon_finish: Share
    epsilon_anneal_time: Count
    medium_winrate: Share | None
    stop_at_medium: bool

    def epsilon(self, step: int) -> float:
        """The chance of a random action after this many environment steps."""
        progress = min(step / self.epsilon_anneal_time, 1)
        return self.epsilon_start + progress * (self.epsilon_finish - self.epsilon_start)


@dataclass(frozen=True)
class StepBcSettings:
    logit_penalty: Weight


@dataclass(frozen=True)
class WsacSettings:
    gamma: Share
    n_critics: Annotated[int, Range(2, 1000)]
    target_update_rate: Annotated[float, Range(0, 1, open_below=True)]
    weight_temperature: Weight
    entropy_weight: Positive
    target_entropy: Annotated[float, Range(-(10**6), 1.09)] | None  # three actions have ln 3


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


@dataclass(frozen=True)
class PooledAgentSettings:
    entity_embed_dim: Width
    feed_forward_dim: Width
    focus_fire: bool


@dataclass(frozen=True)
class RnnAgentSettings:
    rnn_hidden_dim: Width


@dataclass(frozen=True)
class GridSettings:
    encoder: Literal["mlp", "conv"]
    conv_channels: Annotated[int, Range(1, 256)]
    hidden_dim: Width
    hidden_layers: Annotated[int, Range(1, 16)]


# --- Mixers ---


@dataclass(frozen=True)
class QmixMixerSettings:
    hypernet_embed: Width
    mixing_embed_dim: Width


@dataclass(frozen=True)
class AttentionMixerSettings(QmixMixerSettings):
    attn_embed_dim: Width
