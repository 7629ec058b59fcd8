"""Reading an agent's skill vectors: the output of its `skill` layer, step by step."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.entities import observation_tokens
from sd_cql.components.episodes import Episodes
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import NO_ACTION
from sd_cql.envs.base import Task
from sd_cql.modules.agents.base import Agent
from sd_cql.utils.errors import InputError


def skill_layer(agent: Agent, algorithm: str) -> nn.Module:
    layer = getattr(agent, "skill", None)
    if not isinstance(layer, nn.Module):
        raise _no_skills(algorithm)
    return layer


@torch.no_grad()
def skill_vectors(
    agent: Agent, algorithm: str, task: Task, episodes: Episodes
) -> list[NDArray[np.float32]]:
    """For each episode, the vectors that the agent has as it lives it, [step, agent, feature].

    A dead agent's is what the network makes of an empty observation; no policy ever uses it.
    """
    outputs: list[Tensor] = []
    layout, agents = episodes.layout, torch.arange(episodes.layout.n_agents)
    layer, vectors = skill_layer(agent, algorithm), []
    with layer.register_forward_hook(lambda _, inputs, output: outputs.append(output)):
        for start, length in zip(episodes.starts, episodes.lengths, strict=True):
            previous_actions = torch.full_like(agents, NO_ACTION)
            hidden_state = torch.zeros(len(agents), agent.hidden_size)
            returns = torch.full(agents.shape, agent.asked_return(task.best_return))
            for row in range(start, start + length):
                obs = torch.from_numpy(episodes.obs[row])
                obs = scaled_vectors(layout, agent.input_scaling, "obs", obs)
                features = observation_tokens(
                    layout, agent.extras, obs, previous_actions, agents, returns
                )
                _, hidden_state = agent(features, hidden_state)
                previous_actions = torch.from_numpy(episodes.actions[row])
                returns = returns - float(episodes.reward[row])
            if len(outputs) != length:
                raise _no_skills(algorithm)
            vectors.append(torch.stack(outputs).reshape(length, len(agents), -1).numpy())
            outputs.clear()
    if not all(np.isfinite(each).all() for each in vectors):
        raise InputError("this checkpoint's skill vectors are NaN or infinite; choose another")
    return vectors


def _no_skills(algorithm: str) -> InputError:
    return InputError(
        f"the agent of {algorithm} has no continuous skill vector; give a run of one that has"
    )
