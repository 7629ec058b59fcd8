"""Telling apart battle maps whose arrays have the same shapes, such as 2s3z and 1s4z."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.errors import InputError
from sd_cql.envs.base import Task
from sd_cql.envs.battle.scenarios import battle_task, scenario


def check_armies(path: Path, task: Task, opening_states: NDArray[np.float32]) -> None:
    """Refuse states, [episode, feature], that show more units of a type than the map has."""
    try:
        if battle_task(task.name).layout != task.layout:
            return
    except InputError:  # not a battle
        return
    found = scenario(task.name)
    for block in task.layout.family.state:
        army = found.enemies if block.kind == "enemy" else found.allies
        units = opening_states[:, task.layout.state_columns(block.kind)]
        units = units.reshape(len(units), -1, len(block.features))
        for unit, expected in army.items():
            if f"is_{unit}" not in block.features:
                continue
            most = (units[..., block.features.index(f"is_{unit}")] == 1).sum(axis=1).max()
            if most > expected:
                raise InputError(
                    f"{path} is not data of {task.name}: it has {most} {block.kind} {unit}s, "
                    f"not {expected}; move it to its own map's folder"
                )
