"""Multi-task offline multi-agent reinforcement learning.

The names below are the whole public Python interface; docs/api.md describes them.
"""

from sd_cql.api import evaluate, load_policy, make_env, register_env, train
from sd_cql.utils.errors import InputError, RunError

__all__ = ["InputError", "RunError", "evaluate", "load_policy", "make_env", "register_env", "train"]
__version__ = "0.2.0"
