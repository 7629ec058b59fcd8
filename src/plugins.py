"""What a plug-in builds on; docs/extending.md describes it. Each name is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sd_cql.components.batch import Batch as Batch
    from sd_cql.components.layout import Block as Block
    from sd_cql.components.layout import Family as Family
    from sd_cql.components.layout import Layout as Layout
    from sd_cql.config.values import Range as Range
    from sd_cql.config.yaml_files import add_config_folder as add_config_folder
    from sd_cql.envs.adapters.pettingzoo_suite import PettingZooSuite as PettingZooSuite
    from sd_cql.envs.base import Environment as Environment
    from sd_cql.envs.base import Step as Step
    from sd_cql.envs.base import Task as Task
    from sd_cql.envs.behaviour import Script as Script
    from sd_cql.envs.suite import Suite as Suite
    from sd_cql.learners.base import Learner as Learner
    from sd_cql.learners.q_learning import QLearner as QLearner
    from sd_cql.modules.agents.base import Agent as Agent
    from sd_cql.modules.mixers.base import Mixer as Mixer

_MODULES = {
    "Batch": "components.batch",
    **dict.fromkeys(("Block", "Family", "Layout"), "components.layout"),
    "Range": "config.values",
    "add_config_folder": "config.yaml_files",
    **dict.fromkeys(("Environment", "Step", "Task"), "envs.base"),
    "Script": "envs.behaviour",
    "PettingZooSuite": "envs.adapters.pettingzoo_suite",
    "Suite": "envs.suite",
    "Learner": "learners.base",
    "QLearner": "learners.q_learning",
    "Agent": "modules.agents.base",
    "Mixer": "modules.mixers.base",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"sd_cql.{_MODULES[name]}"), name)
