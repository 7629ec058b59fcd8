"""The formats of checkpoint.json and training.pt."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.utils.stored import Format


def _mean_losses(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held each loss's sum over the source tasks, and listed no episodes."""
    count = len(content["settings"]["train_tasks"])
    content["unlogged"] = [
        {name: value / (1 if name == "grad_norm" else count) for name, value in each.items()}
        for each in content.get("unlogged", ())
    ]
    return content | {"split_by_number": True}


def _named_optimisers(state: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 had one optimiser of all weights, and at most one stage before step 0."""
    optimiser = state.pop("optimiser")
    optimisers = {"main": optimiser}
    if settings["learner"] == "wsac_n":  # log_alpha, then the actor's weights, then the critics'
        actor = 1 + sum(name.startswith("agent.") for name in state["networks"])
        total = len(optimiser["param_groups"][0]["params"])
        parts = {"alpha": range(1), "actor": range(1, actor), "critics": range(actor, total)}
        optimisers = {name: _part_of(optimiser, each) for name, each in parts.items()}
    per_round = len(settings["train_tasks"]) if settings["step_unit"] == "task_batch" else 1
    return {
        "stage": "pretrain" if state["step"] < 0 else "train",
        "stride": per_round,
        "episodes_since_copy": 0,
        "memory": {},
        "reports": {},
        "temporary_networks": {},
        "optimisers": optimisers,
    } | state


def _part_of(optimiser: Mapping[str, Any], weights: range) -> dict[str, Any]:
    state = optimiser["state"]
    return {
        "state": {new: state[old] for new, old in enumerate(weights) if old in state},
        "param_groups": [optimiser["param_groups"][0] | {"params": [*range(len(weights))]}],
    }


def trained_on_by_number(count: int, validation_share: float) -> NDArray[np.int64]:
    """Which of its `count` episodes a run trained on, before checkpoints listed them."""
    return np.random.RandomState(0).permutation(count)[round(validation_share * count) :]


CHECKPOINT_FORMAT = Format("checkpoint", _mean_losses)
TRAINING_FORMAT = Format("training state", _named_optimisers)
