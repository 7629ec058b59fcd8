"""Gymnasium's spaces, which PettingZoo uses too, as rows of numbers."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra

Floats = NDArray[np.float32]
MASK = "action_mask"


@cache
def gymnasium_spaces() -> Any:
    return import_extra("gymnasium.spaces", "gymnasium", "a PettingZoo or Gymnasium environment")


def fault(task: str, cause: str, fix: str) -> InputError:
    return InputError(f"the environment of {task} {cause}; {fix}")


def check_discrete(space: Any, task: str) -> None:
    if not isinstance(space, gymnasium_spaces().Discrete):
        raise fault(
            task,
            f"has {type(space).__name__} actions, and continuous or compound ones are not "
            "supported",
            "give each agent one Discrete action space",
        )


def without_mask(space: Any) -> Any:
    spaces = gymnasium_spaces()
    if not isinstance(space, spaces.Dict) or MASK not in space.spaces:
        return space
    return spaces.Dict([(key, each) for key, each in space.spaces.items() if key != MASK])


def flattened(space: Any, observation: Any) -> Floats | None:
    """An observation without its mask, as one row. None if it does not fit its space.

    Gymnasium's own `flatten` would turn a category that is out of range into another one.
    """
    spaces = gymnasium_spaces()
    if isinstance(observation, Mapping):
        observation = {key: each for key, each in observation.items() if key != MASK}
        if not isinstance(space, spaces.Dict) and observation.keys() == {"observation"}:
            observation = observation["observation"]  # the space leaves out the mask beside it
    try:
        return np.asarray(_row(without_mask(space), observation), np.float32)
    except (TypeError, ValueError, NotImplementedError):
        return None


def _row(space: Any, value: Any) -> NDArray[Any]:
    spaces = gymnasium_spaces()
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            raise ValueError
        return np.concatenate([_row(each, value[key]) for key, each in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([_row(*pair) for pair in zip(space.spaces, value, strict=True)])
    if isinstance(space, spaces.Box | spaces.MultiBinary):  # a value out of bounds does no harm
        return np.asarray(value, np.float32).reshape(spaces.flatdim(space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        whole = np.asarray(value).astype(space.dtype).reshape(space.shape)
        if (whole.ravel() != np.ravel(value)).any() or whole not in space:
            raise ValueError
        value = whole
    return np.ravel(spaces.flatten(space, value))
