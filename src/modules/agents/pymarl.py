"""PyMARL's `agent.th` as the weights of `RnnAgent`, whose inputs stand in another order."""

from pathlib import Path

import torch
from torch import Tensor

from sd_cql.components.entities import observation_tokens
from sd_cql.components.layout import Layout, TaskSpec
from sd_cql.components.tensors import NO_ACTION
from sd_cql.modules.agents.rnn import RnnAgent
from sd_cql.utils.errors import InputError

_LAYERS = {"fc1": "embedding", "rnn": "cell", "fc2": "head"}


def read_weights(path: Path, task: TaskSpec) -> dict[str, Tensor]:
    """Its input is the observation, then any previous action, then any one-hot id."""
    layout = task.layout
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        pairs = ((name.split(".", 1), each.float()) for name, each in stored.items())
        weights = {f"{_LAYERS[layer]}.{name}": each for (layer, name), each in pairs}
        (width, inputs), outputs = weights["embedding.weight"].shape, len(weights["head.bias"])
        with torch.device("meta"):
            agent = RnnAgent(layout, RnnAgent.Settings(rnn_hidden_dim=width))
        shapes = {name: each.shape for name, each in agent.state_dict().items()}
        sized = {"embedding.weight": (width, inputs), "head.weight": (outputs, width)}
        if {k: v.shape for k, v in weights.items()} != shapes | sized | {"head.bias": (outputs,)}:
            raise ValueError
    except Exception as error:  # torch has no one error for a file that it cannot use
        raise InputError(
            f"{path} is damaged, or not the plain weights of PyMARL's GRU agent (fc1, rnn, fc2); "
            "save that agent's state_dict"
        ) from error
    observed, actions, ids = _places(agent, layout)
    options = [observed + each for each in (actions + ids, ids, actions, [])]
    fitting = [each for each in options if len(each) == inputs]
    if len(fitting) != 1 or outputs != layout.n_actions:
        raise InputError(
            f"{path} has {inputs} inputs and {outputs} actions, but with its previous action and "
            f"id, an agent of {task.name} has {len(options[0])} and {layout.n_actions}; "
            "name the task that it was trained on"
        )
    first = torch.zeros(shapes["embedding.weight"])
    first[:, fitting[0]] = weights["embedding.weight"]
    return weights | {"embedding.weight": first}


def _places(agent: RnnAgent, layout: Layout) -> tuple[list[int], list[int], list[int]]:
    """Where the agent reads each column of the observation, each previous action and each id."""
    sizes = [layout.obs_size, layout.n_actions, layout.n_agents]
    obs = torch.eye(sum(sizes), layout.obs_size)
    previous, agents = torch.full((2, sum(sizes)), NO_ACTION)
    previous[sizes[0] : -sizes[2]] = torch.arange(layout.n_actions)
    agents[-sizes[2] :] = torch.arange(layout.n_agents)
    tokens = observation_tokens(layout, agent.extras, obs, previous, agents, agents)
    flat = torch.cat([part.flatten(1) for part in tokens], dim=1)
    last = (flat * torch.arange(1, flat.shape[1] + 1)).argmax(1)  # an attack also sets "any attack"
    observed, actions, ids = (each.tolist() for each in last.split(sizes))
    return observed, actions, ids
