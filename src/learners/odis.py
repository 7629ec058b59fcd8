"""ODIS (Zhang et al., 2023): discover discrete skills, then learn offline which one to use."""

import math

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import attacked_enemies, compact_action, state_offsets, state_tokens
from sd_cql.components.layout import Family
from sd_cql.config.schema import Config
from sd_cql.config.values import Weight, Width
from sd_cql.learners.bc import bc_loss, cross_entropy
from sd_cql.learners.updet import UpdetLearner
from sd_cql.modules.agents.odis import OdisAgent
from sd_cql.modules.layers.state_encoder import StateEncoder


class OdisLearner(UpdetLearner):
    """Stage 1: L = CE(decoder(h, z), dataset action) + beta / K KL(q(z | s, a) || uniform).

    Stage 2: UPDeT's loss with skills as actions, + lambda CE(S(observation encoding), z).
    beta is `kl_weight`, lambda is `distribution_weight`, and S is the skill head.
    """

    class Settings(UpdetLearner.Settings):
        distribution_weight: Weight = 5
        """λ: in the second stage, the weight of predicting the skill from the observation."""
        kl_weight: Weight = 0.001
        """β: in the first stage, the weight of the KL to the uniform prior."""
        attn_embed_dim: Width = 8
        """The width of the attention over the state's entities."""

    agent_class = OdisAgent
    score_kind = "logits"  # of the decoder; the values are those of skills
    pretrains = True
    pretraining_settings = ("kl_weight",)
    shaping_settings = ("attn_embed_dim",)
    agent: OdisAgent
    target_agent: OdisAgent
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        width, skills = self.agent.skill_values.in_features, self.agent.skill_values.out_features
        self.state_encoder = StateEncoder(
            family.state_features("ally") + 2 * family.compact_actions,
            family.state_features("enemy") + family.attacks,
            width,
            self.settings.attn_embed_dim,
        )
        self.skill_head = nn.Linear(width, skills)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self._discovery_losses(batch) if self.pretraining else self._choice_losses(batch)

    def skill_logits(self, batch: Batch) -> Tensor:
        """The logits of q(z | s, a), [row, agent, skill]."""
        layout = batch.layout
        allies, enemies = state_tokens(layout, batch.state, batch.previous_actions)
        allies = torch.cat([allies, compact_action(layout.family, batch.actions)], dim=-1)
        if layout.family.attacks:
            attacked = attacked_enemies(layout, batch.actions)
            if layout.family.healer:
                healer = layout.family.state_names("ally").index(layout.family.healer)
                attacked = attacked & (allies[..., healer, None] == 0)
            attacked = attacked.any(1)[:, : layout.n_enemies]
            enemies = torch.cat([enemies, attacked[..., None]], dim=-1)
        offsets = state_offsets(layout.family, allies, enemies)
        entities, attention = self.state_encoder(allies, enemies, offsets)
        logits: Tensor = self.skill_head(attention[:, : layout.n_agents] @ entities)
        return logits

    def _discovery_losses(self, batch: Batch) -> dict[str, Tensor]:
        log_posterior = batch.at_agent_steps(self.skill_logits(batch)).log_softmax(-1)
        skills = gumbel_softmax(log_posterior, self.generator)
        logits = self.agent.decode(batch, skills)
        bc, accuracy = bc_loss(batch, logits)
        count = skills.shape[-1]
        divergence = batch.agent_mean(
            (log_posterior.exp() * (log_posterior + math.log(count))).sum(-1)
        )
        return {
            "loss": bc + self.settings.kl_weight / count * divergence,
            "bc_loss": bc,
            "kl_loss": divergence,
            "action_accuracy": accuracy,
        }

    def _choice_losses(self, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            labels = self.skill_logits(batch).argmax(-1)
            target = self.target_agent
            target_values = batch.by_row(target.skill_values(target.observe(batch)))
        observed = self.agent.observe(batch)
        values = batch.by_row(self.agent.skill_values(observed))
        losses = self.value_losses(batch, values, target_values, labels, values.argmax(-1))

        frozen = self.skill_head.weight.detach(), self.skill_head.bias.detach()
        logits = nn.functional.linear(observed, *frozen)
        distribution, accuracy = cross_entropy(batch, logits, batch.at_agent_steps(labels))
        return losses | {
            "loss": losses["loss"] + self.settings.distribution_weight * distribution,
            "distribution_loss": distribution,
            "skill_accuracy": accuracy,
        }


def gumbel_softmax(logits: Tensor, generator: torch.Generator) -> Tensor:
    """A soft sample at temperature 1. PyTorch's own samples from the global generator."""
    uniform = torch.rand(logits.shape, generator=generator, device=logits.device)
    return (logits - (-uniform.clamp(min=1e-20).log()).log()).softmax(-1)
