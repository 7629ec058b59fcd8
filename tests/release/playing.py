"""A checkpoint's scores and actions on stored observations."""

import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

import sd_cql
from sd_cql.components.tensors import greedy
from sd_cql.envs.base import Step
from sd_cql.envs.lookup import suite_for
from sd_cql.runs.checkpoints import find_checkpoint

OBSERVATIONS = Path(__file__).with_name("observations.npz")
SEEN = ("obs", "state", "avail_actions", "reward")


def stored_steps(task):
    """Consecutive steps of one episode, each a mapping of [1, ...] arrays."""
    with np.load(OBSERVATIONS) as arrays:
        columns = [arrays[f"{task}.{name}"] for name in SEEN]
    return [dict(zip(SEEN, row, strict=True)) for row in zip(*columns, strict=True)]


def played(checkpoint):
    """The scores of available actions, [agent step, action], and the actions, [step, agent]."""
    settings = find_checkpoint(checkpoint).settings
    task = suite_for(settings).find_task(settings["test_tasks"][0])
    policy, scores, actions = sd_cql.load_policy(checkpoint), [], []
    policy.reset(SimpleNamespace(task=task, n_envs=1))
    no = np.zeros(1, bool)

    def keep(values, available):
        scores.append(values.where(available, 0))
        return greedy(values, available)

    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("sd_cql.") and vars(module).get("greedy") is greedy:
                patches.enter_context(patch.object(module, "greedy", keep))
        for index, seen in enumerate(stored_steps(task.name)):
            actions.append(policy.act(Step(**seen, done=no, won=no, first=no | (index == 0)))[0])
    return np.concatenate(scores), np.stack(actions)
