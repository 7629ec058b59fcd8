"""Multi-task offline multi-agent reinforcement learning.

The names below are the whole public Python interface; docs/api.md describes them.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sd_cql.api import (
    evaluate,
    load_dataset,
    load_policy,
    load_results,
    make_env,
    pettingzoo_env,
    register_env,
    train,
)
from sd_cql.utils.errors import InputError, RunError
from sd_cql.utils.version import VERSION

if TYPE_CHECKING:
    from sd_cql.envs.smac.interface import StarCraft2Env

__all__ = [
    "InputError",
    "RunError",
    "StarCraft2Env",
    "evaluate",
    "load_dataset",
    "load_policy",
    "load_results",
    "make_env",
    "pettingzoo_env",
    "register_env",
    "train",
]
__version__ = VERSION


def __getattr__(name: str) -> Any:
    if name != "StarCraft2Env":  # imported on first use, as it needs numba
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("sd_cql.envs.smac.interface").StarCraft2Env
