"""An `agent.th` of PyMARL, PyMARL2 or EPyMARL as the settings and weights of one of our agents."""

import json
import re
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sd_cql.components.entities import observation_tokens
from sd_cql.components.layout import Layout
from sd_cql.components.tensors import NO_ACTION
from sd_cql.envs.base import Task
from sd_cql.modules.agents.rnn import RnnAgent
from sd_cql.utils.errors import InputError

Weights = dict[str, Tensor]

_LAYERS = {"fc1": "embedding", "rnn": "cell", "layer_norm": "norm", "fc2": "head"}
_FEED_FORWARD_LAYERS = {"fc1": "embedding", "fc2": "cell", "fc3": "head"}  # PyMARL2's `ff`
_INPUT_SETTINGS = ("obs_last_action", "obs_agent_id")


def read_agent(path: Path, task: Task) -> tuple[dict[str, Any], Weights]:
    """The agent's settings and its `state_dict`, whose inputs stand in our order."""
    layout, obs_size = task.layout, task.suite.native_obs_size(task)
    if obs_size is None:
        raise InputError(
            f"{path} was trained on the environment's own observations, which {task.name} "
            "rearranges; train a team here with --config=qmix"
        )
    try:
        members = _members(torch.load(path, map_location="cpu", weights_only=True))
        first = next(iter(members.values()))
        (width, inputs), outputs = first["embedding.weight"].shape, len(first["head.bias"])
        settings = {
            "rnn_hidden_dim": width,
            "use_rnn": "cell.weight_hh" in first,
            "use_layer_norm": "norm.weight" in first,
        }
        with torch.device("meta"):
            agent = RnnAgent(layout, RnnAgent.Settings.read(settings))
        ours = {name: each.shape for name, each in agent.state_dict().items()}
        sized = {"embedding.weight": (width, inputs), "head.weight": (outputs, width)}
        theirs = ours | sized | {"head.bias": (outputs,)}
        if any({k: v.shape for k, v in each.items()} != theirs for each in members.values()):
            raise ValueError
    except Exception as error:  # torch has no one error for a file that it cannot use
        raise InputError(
            f"{path} is damaged, or not the plain weights of an agent rnn, n_rnn, rnn_ns or ff; "
            "save such an agent's state_dict"
        ) from error

    is_shared = "" in members
    if not is_shared and {*members} != {f"agents.{n}." for n in range(layout.n_agents)}:
        raise InputError(
            f"{path} holds {len(members)} networks, but {task.name} has {layout.n_agents} agents; "
            "name the task that it was trained on"
        )
    has_action, has_id = _added_inputs(path, task, obs_size, inputs, outputs)
    observed, actions, ids = _places(agent, layout)
    places = observed + actions * has_action + ids * has_id
    weights: Weights = {}
    for prefix, member in members.items():
        stored, moved = member["embedding.weight"], torch.zeros(ours["embedding.weight"])
        moved[:, places] = torch.cat([stored[:, : layout.obs_size], stored[:, obs_size:]], dim=1)
        weights |= {prefix + k: v for k, v in (member | {"embedding.weight": moved}).items()}
    return settings | {"agent": "rnn" if is_shared else "rnn_ns"}, weights


def _members(stored: Weights) -> dict[str, Weights]:
    """Each network's weights under our names, by its prefix; that of a shared one is empty."""
    layers = _FEED_FORWARD_LAYERS if "fc3.weight" in stored else _LAYERS
    members: dict[str, Weights] = {}
    for key, each in stored.items():
        prefix, layer, name = re.findall(r"^((?:agents\.\d+\.)?)(\w+)\.(\w+)$", key)[0]
        members.setdefault(prefix, {})[f"{layers[layer]}.{name}"] = each.float()
    if "" in members and len(members) > 1:
        raise ValueError
    return members


def _added_inputs(
    path: Path, task: Task, obs_size: int, inputs: int, outputs: int
) -> tuple[bool, bool]:
    """Whether the previous action, and whether a one-hot id, follow the observation."""
    n_actions, n_agents = task.layout.n_actions, task.layout.n_agents
    options = product((True, False), repeat=2)
    fitting = [(a, i) for a, i in options if obs_size + a * n_actions + i * n_agents == inputs]
    if not fitting or outputs != n_actions:
        raise InputError(
            f"{path} has {inputs} inputs and {outputs} actions, but with its previous action and "
            f"id, an agent of {task.name} has {obs_size + n_actions + n_agents} and {n_actions}; "
            "name the task that it was trained on"
        )
    if len(fitting) == 1:
        return fitting[0]
    try:
        config = json.loads(path.with_name("config.json").read_bytes())
        return fitting[fitting.index(tuple(config[key] for key in _INPUT_SETTINGS))]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"the last {n_agents} inputs of {path} may be the previous action or the agent's id; "
            f"copy its run's config.json beside it, which has {' and '.join(_INPUT_SETTINGS)}"
        ) from None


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
