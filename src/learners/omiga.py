"""OMIGA (Wang et al., 2023): in-sample value learning, with the team's value split among agents.

It imports only what `sd_cql.plugins` exports, and is the worked example of docs/extending.md.
"""

import copy
from typing import Annotated, Final

import torch
from torch import Tensor, nn

from sd_cql.plugins import (
    MLP,
    ActionDistribution,
    Agent,
    Batch,
    Config,
    Extras,
    Family,
    InputError,
    Learner,
    Optimiser,
    Range,
    Stage,
    StateEncoder,
    occupied,
    state_offsets,
    state_token_sizes,
    state_tokens,
    token_sizes,
)

_WIDTH, _ATTENTION_WIDTH = 64, 8
_KINDS: Final = ("own", "enemy", "ally")
_LARGEST_EXPONENT = 10


class OmigaLearner(Learner):
    """Three losses, each of which trains only its own networks. A prime marks a target network.

    Q, mixer: (sum_i w_i(s) Q_i(a_i) + b(s) - r - gamma [sum_i w'_i(s') V'_i + b'(s')])^2
    V:        exp(z_i - M) + exp(-M) w'_i(s) V_i / alpha
    policy:   -exp(z_i) log pi_i(a_i)

    z_i = w'_i(s) (Q'_i(a_i) - V_i) / alpha, held to +-10, and M is the batch's largest, or -1.
    """

    class Settings(Learner.Settings):
        gamma: Annotated[float, Range(0, 1)] = 0.99
        """The discount."""
        temperature: Annotated[float, Range(0, 10**6, open_below=True)] = 10
        """The larger this alpha is, the closer the policy stays to the logged behaviour."""
        critic_lr: Annotated[float, Range(0, 100)] | None = None
        """The learning rate of Q, V and the mixer. Unset, it is `lr`."""
        target_update_rate: Annotated[float, Range(0, 1, open_below=True)] = 0.005
        """How far the target networks move at each update."""

    single_steps = True
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        if self.agent.hidden_size:
            raise InputError("omiga trains on single steps, with no hidden state; set agent=pooled")
        self.critic = Critic(config.components["agent"].build(family), family)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)

    def stages(self) -> list[Stage]:
        critic, lr = self.critic, self.settings.critic_lr
        optimisers = {
            "policy": Optimiser(self.agent),
            "q": Optimiser([critic.q, critic.mixer], lr=lr),
            "v": Optimiser(critic.v, lr=lr),
        }
        return [Stage("train", optimisers=optimisers)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        critic, target, alpha = self.critic, self.target_critic, self.settings.temperature
        steps, actions = batch.steps, batch.at_agent_steps(batch.actions)[:, None]
        with torch.no_grad():
            target_q = target.q.values(batch).gather(1, actions)[:, 0]  # [agent step]
            weights, bias = target.mixer(batch)  # [row, agent], [row]
            future = ((weights * batch.by_row(target.v(batch))).sum(1) + bias)[steps + 1]
            targets = batch.reward[steps] + self.settings.gamma * future * ~batch.terminated[steps]
            scale = batch.at_agent_steps(weights) / alpha  # [agent step]

        q = batch.by_row(critic.q.values(batch).gather(1, actions)[:, 0])
        weights, bias = critic.mixer(batch, steps)
        team_q = (weights * q[steps]).sum(1) + bias
        q_loss = batch.step_mean((team_q - targets).square())

        v = critic.v(batch)
        z = scale * (target_q - v)
        # The clipped z keeps its gradient, so that V still rises towards a far larger Q.
        z = z + (z.clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT) - z).detach()
        z = z.where(batch.played, -_LARGEST_EXPONENT)
        largest = torch.cat([z.detach(), z.new_full((1,), -1)]).max()
        v_loss = batch.agent_mean((z - largest).exp() + (-largest).exp() * scale * v)

        available = batch.at_agent_steps(batch.avail_actions)
        policy = ActionDistribution.of(self.agent.values(batch), available, "logits")
        log_probabilities = policy.log_probabilities.gather(1, actions)[:, 0]
        policy_loss = -batch.agent_mean(z.detach().exp() * log_probabilities)
        return {
            "loss": q_loss + v_loss + policy_loss,
            "q_loss": q_loss,
            "v_loss": v_loss,
            "policy_loss": policy_loss,
            "q_taken_mean": batch.step_mean(team_q.detach()),
            "action_accuracy": batch.agent_mean((policy.best == actions[:, 0]).float()),
        }

    @torch.no_grad()
    def after_update(self) -> None:
        pairs = zip(self.target_critic.parameters(), self.critic.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, self.settings.target_update_rate)


class Critic(nn.Module):
    """Q_i, which is a network like the policy's; V_i; and the mixer of both."""

    def __init__(self, q: Agent, family: Family) -> None:
        super().__init__()
        q.score_kind = "values"
        self.q, self.v, self.mixer = q, AgentValue(family), LinearMixer(family)


class AgentValue(nn.Module):
    """V_i, from the mean embedding of each kind of entity in the agent's observation."""

    def __init__(self, family: Family) -> None:
        super().__init__()
        # A family may have no enemies, or allies without features.
        self._kinds = {
            kind: size for kind, size in enumerate(token_sizes(family, Extras())) if size
        }
        self.embeddings = nn.ModuleList(nn.Linear(size, _WIDTH) for size in self._kinds.values())
        self.output = MLP(len(self._kinds) * _WIDTH, _WIDTH, 1)

    def forward(self, batch: Batch) -> Tensor:
        """[agent step]"""
        tokens = batch.tokens(Extras())  # own, enemy and ally: [agent step, entity, feature]
        means = []
        for kind, layer in zip(self._kinds, self.embeddings, strict=True):
            slots = occupied(batch.layout.family, "obs", _KINDS[kind], tokens[kind])[..., None]
            means.append((layer(tokens[kind]).relu() * slots).sum(1) / slots.sum(1).clamp(min=1))
        values: Tensor = self.output(torch.cat(means, dim=1))
        return values[:, 0]


class LinearMixer(nn.Module):
    """The weights w_i(s) >= 0 and the bias b(s), by attention over the state's entities."""

    def __init__(self, family: Family) -> None:
        super().__init__()
        self.encoder = StateEncoder(*state_token_sizes(family), _WIDTH, _ATTENTION_WIDTH)
        self.weight, self.bias = MLP(2 * _WIDTH, _WIDTH, 1), MLP(_WIDTH, _WIDTH, 1)

    def forward(self, batch: Batch, rows: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """[row, agent] and [row]."""
        layout = batch.layout
        tokens = state_tokens(layout, batch.state[rows], batch.previous_actions[rows])
        offsets = state_offsets(layout.family, *tokens)
        entities, attention = self.encoder(*tokens, offsets)
        summary = self.encoder.summary(entities, attention, offsets)
        allies = entities[:, : layout.n_agents]
        joined = torch.cat([summary[:, None].expand_as(allies), allies], dim=-1)
        return self.weight(joined)[..., 0].abs(), self.bias(summary)[:, 0]
