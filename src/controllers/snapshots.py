"""The policy of a stored network, for playing datasets."""

import torch

from sd_cql.components.layout import Layout
from sd_cql.controllers.exploration import EpsilonGreedyPolicy
from sd_cql.envs.behaviour import Snapshot, Weights
from sd_cql.modules.agents import REGISTRY


def snapshot_policy(snapshot: Snapshot, layout: Layout, seed: int) -> EpsilonGreedyPolicy:
    agent = snapshot.load()
    if isinstance(weights := agent, Weights):
        cls = REGISTRY[weights.agent]
        with torch.device("meta"):  # uses no random numbers
            agent = cls(layout if cls.one_task else layout.family, cls.Settings(**weights.settings))
        state = {name: torch.from_numpy(array) for name, array in weights.arrays.items()}
        agent.load_state_dict(state, assign=True)
    return EpsilonGreedyPolicy(agent, layout.family, snapshot.epsilon, seed, snapshot.test_policy)
