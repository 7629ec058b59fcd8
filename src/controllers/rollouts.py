"""Fresh episodes of a policy, with all that a policy gradient needs of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.entities import Entities, observation_tokens
from sd_cql.components.episodes import Outcomes
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import NO_ACTION, upload
from sd_cql.envs.base import Environment, Task
from sd_cql.modules.agents.actor import ActorAgent
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.actor_inputs import ActorInputs, PackedInputs


class Tokens(NamedTuple):
    """What any agent reads."""

    own: Tensor  # [entity, feature, agent]
    enemy: Tensor
    ally: Tensor
    available: Tensor  # [action, agent]


Inputs = ActorInputs | PackedInputs | Tokens  # those of several agents join along the last axis


class Decisions(NamedTuple):
    """What the living agents read and did. Each has the agents as its last axis."""

    inputs: Inputs
    actions: Tensor
    log_probabilities: Tensor
    cells: NDArray[np.int64]  # each one's place in a flattened [time, episode] table

    @staticmethod
    def join(parts: "list[Decisions]") -> "Decisions":
        inputs, actions, log_probabilities, cells = zip(*parts, strict=True)
        columns = [torch.cat(each, dim=-1) for each in zip(*inputs, strict=True)]
        joined = type(inputs[0])(*columns)
        return Decisions(
            joined, torch.cat(actions), torch.cat(log_probabilities), np.concatenate(cells)
        )

    def parts(self, groups: Sequence[NDArray[np.int64]]) -> Iterator["Decisions"]:
        """The decisions with each group of numbers."""
        indices = [upload(each, self.actions.device) for each in groups]
        inputs: Iterator[Inputs]
        if isinstance(whole := self.inputs, PackedInputs):
            inputs = whole.parts(groups)
        else:
            inputs = (type(whole)(*(each[..., index] for each in whole)) for index in indices)
        for part, index, group in zip(inputs, indices, groups, strict=True):
            yield Decisions(
                part, self.actions[index], self.log_probabilities[index], self.cells[group]
            )


@dataclass(frozen=True, eq=False)
class Rollout:
    """Tables are [time, episode]. A *row* is a state from which a step was, or could be, played."""

    task: Task
    decisions: Decisions
    played: NDArray[np.bool_]  # [time, episode]
    reward: NDArray[np.float32]  # [time, episode]
    cells: NDArray[np.int64]  # [row]: its place in a flattened [time + 1, episode] table
    state: NDArray[np.float32]  # [row, feature]
    hidden_state: NDArray[np.float32]  # [row, entity, feature]
    previous_actions: NDArray[np.int64]  # [row, agent]
    outcomes: Outcomes
    has_wins: bool


def inputs_of(agent: Agent, features: Entities, available: Tensor) -> Inputs:
    """What `log_policy` needs. The actor derives its features once, here."""
    if isinstance(agent, ActorAgent):
        return agent.prepared(features, available)
    return Tokens(*(each.movedim(0, -1) for each in (*features, available)))


def log_policy(agent: Agent) -> Callable[[Any], Tensor]:
    """From `Inputs` to finite log-probabilities, [action, agent], until a weight changes."""
    if isinstance(agent, ActorAgent):
        return agent.log_policy()

    def log_probabilities(inputs: Tokens) -> Tensor:
        own, enemy, ally, available = (each.movedim(-1, 0) for each in inputs)
        no_memory = own.new_zeros(len(own), 0)
        distribution, _ = agent.distribution(Entities(own, enemy, ally), no_memory, available)
        return distribution.log_probabilities.clamp(min=-60).T

    return log_probabilities


@torch.no_grad()
def roll_out(
    env: Environment, agent: Agent, generator: torch.Generator, *, greedy: bool = False
) -> Rollout:
    """Play `env.n_envs` new episodes to their end. An attempt that crashed counts as not played."""
    layout, device, step = env.task.layout, generator.device, env.reset()
    actions = np.full((env.n_envs, layout.n_agents), NO_ACTION)
    started, began = step.first.copy(), np.zeros(env.n_envs, np.int64)
    needs_value, policy = started.copy(), log_policy(agent)
    decisions, played, rewards, rows = [], [], [], []
    for time in range(2**31):
        envs = np.flatnonzero(needs_value)
        rows.append(
            (time * env.n_envs + envs, step.state[envs], env.hidden_state(envs), actions[envs])
        )
        if step.done.all():
            break
        running = started & ~step.done
        places = np.nonzero(step.living & running[:, None])
        obs, previous, available, numbers = (
            upload(each, device)
            for each in (step.obs[places], actions[places], step.avail_actions[places], places[1])
        )
        actions = (
            step.avail_actions.argmax(-1) if step.alive is not None else np.zeros_like(actions)
        )
        if len(obs):
            obs = scaled_vectors(layout, agent.input_scaling, "obs", obs)
            features = observation_tokens(layout, agent.extras, obs, previous, numbers, obs[:, 0])
            inputs = inputs_of(agent, features, available)
            logs = policy(inputs)
            if greedy:
                chosen = agent.distribution(features, obs[:, :0], available)[0].best
            else:
                chosen = _sample(logs.clamp(min=-30).exp() * available.T, generator)
            cells = time * env.n_envs + places[0]
            decisions.append(Decisions(inputs, chosen, logs.gather(0, chosen[None])[0], cells))
            actions[places] = chosen.cpu().numpy()

        step = env.step(actions)
        played.append(running & ~step.first)
        rewards.append(step.reward)
        started |= step.first
        began[step.first], actions[step.first] = time + 1, NO_ACTION
        needs_value = started & ~step.done
        if step.truncated is not None:
            needs_value |= running & step.truncated

    counted = np.array(played) & (np.arange(len(played))[:, None] >= began)
    reward = np.array(rewards) * counted
    cells, state, hidden, before = map(np.concatenate, zip(*rows, strict=True))
    outcomes = Outcomes(reward.sum(0, dtype=np.float64), counted.sum(0), step.won.copy())
    tables = counted, reward, cells, state, hidden, before
    return Rollout(env.task, Decisions.join(decisions), *tables, outcomes, env.has_wins)


def _sample(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    """From [action, agent]. An action of probability 0 is never drawn."""
    cumulative = probabilities.T.contiguous().cumsum(1)
    uniform = torch.rand(len(cumulative), 1, generator=generator, device=generator.device)
    return torch.searchsorted(cumulative, (0.9999 * uniform + 1e-5) * cumulative[:, -1:])[:, 0]
