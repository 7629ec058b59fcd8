"""What a plug-in builds on; docs/extending.md describes it. Each name is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sd_cql.components.batch import Batch as Batch
    from sd_cql.components.distribution import ActionDistribution as ActionDistribution
    from sd_cql.components.entities import Entities as Entities
    from sd_cql.components.entities import Extras as Extras
    from sd_cql.components.entities import attention_offsets as attention_offsets
    from sd_cql.components.entities import occupied as occupied
    from sd_cql.components.entities import shown as shown
    from sd_cql.components.entities import state_offsets as state_offsets
    from sd_cql.components.entities import state_token_sizes as state_token_sizes
    from sd_cql.components.entities import state_tokens as state_tokens
    from sd_cql.components.entities import token_sizes as token_sizes
    from sd_cql.components.layout import Block as Block
    from sd_cql.components.layout import Family as Family
    from sd_cql.components.layout import Layout as Layout
    from sd_cql.components.layout import Roles as Roles
    from sd_cql.config.schema import Config as Config
    from sd_cql.config.values import Range as Range
    from sd_cql.config.yaml_files import add_config_folder as add_config_folder
    from sd_cql.envs.adapters.gymnasium_suite import GymnasiumSuite as GymnasiumSuite
    from sd_cql.envs.adapters.pettingzoo_suite import PettingZooSuite as PettingZooSuite
    from sd_cql.envs.base import Environment as Environment
    from sd_cql.envs.base import Step as Step
    from sd_cql.envs.base import Task as Task
    from sd_cql.envs.behaviour import Script as Script
    from sd_cql.envs.suite import Suite as Suite
    from sd_cql.envs.world_model import Score as Score
    from sd_cql.envs.world_model import UnfitError as UnfitError
    from sd_cql.envs.world_model import WorldModel as WorldModel
    from sd_cql.learners.base import Learner as Learner
    from sd_cql.learners.optimisers import Optimiser as Optimiser
    from sd_cql.learners.q_learning import QLearner as QLearner
    from sd_cql.learners.stages import Stage as Stage
    from sd_cql.learners.stages import StageRun as StageRun
    from sd_cql.modules.agents.base import Agent as Agent
    from sd_cql.modules.layers.state_encoder import StateEncoder as StateEncoder
    from sd_cql.modules.layers.value_heads import MLP as MLP
    from sd_cql.modules.mixers.base import Mixer as Mixer
    from sd_cql.runners.batch_sources import BatchSource as BatchSource
    from sd_cql.utils.errors import InputError as InputError

_NAMES = {
    "components.batch": "Batch",
    "components.distribution": "ActionDistribution",
    "components.entities": (
        "Entities Extras token_sizes attention_offsets occupied shown "
        "state_token_sizes state_tokens state_offsets"
    ),
    "components.layout": "Block Family Layout Roles",
    "config.schema": "Config",
    "config.values": "Range",
    "config.yaml_files": "add_config_folder",
    "envs.adapters.gymnasium_suite": "GymnasiumSuite",
    "envs.adapters.pettingzoo_suite": "PettingZooSuite",
    "envs.base": "Environment Step Task",
    "envs.behaviour": "Script",
    "envs.world_model": "Score UnfitError WorldModel",
    "envs.suite": "Suite",
    "learners.base": "Learner",
    "learners.optimisers": "Optimiser",
    "learners.q_learning": "QLearner",
    "learners.stages": "Stage StageRun",
    "modules.agents.base": "Agent",
    "modules.layers.state_encoder": "StateEncoder",
    "modules.layers.value_heads": "MLP",
    "modules.mixers.base": "Mixer",
    "runners.batch_sources": "BatchSource",
    "utils.errors": "InputError",
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"sd_cql.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
