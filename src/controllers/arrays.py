"""Plain arrays from a user's program, checked and turned into a step."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sd_cql.components.layout import Family, Layout
from sd_cql.envs.base import Step
from sd_cql.utils.errors import InputError


def step_of_arrays(
    family: Family,
    only: Layout | None,
    obs: ArrayLike,
    avail_actions: ArrayLike | None,
    reward: ArrayLike | None,
    alive: ArrayLike | None,
) -> tuple[Layout, Step, bool]:
    """The layout that the shapes imply, the step, and whether the arrays were of one team.

    `only` is the layout of an agent that plays no other.
    """
    seen = _numbers("obs", _in_order(family, obs))
    if seen.ndim not in (2, 3) or not all(seen.shape[:-1]):
        raise InputError(
            f"obs has shape {seen.shape}; give [agents, columns], or [episodes, agents, columns]"
        )
    layout, agents = _layout(family, only, *seen.shape[-2:]), seen.shape[:-1]
    available = _mask("avail_actions", avail_actions, (*agents, layout.n_actions))
    living = None if alive is None else _mask("alive", alive, agents).reshape(-1, agents[-1])
    rewards = np.zeros(agents[:-1]) if reward is None else _numbers("reward", reward)
    if rewards.shape not in ((), agents[:-1]):
        raise InputError(f"reward has shape {rewards.shape}; give one number for each team")

    is_single = seen.ndim == 2
    if is_single:
        seen, available = seen[None], available[None]
    no = np.zeros(len(seen), np.bool_)
    rewards = np.broadcast_to(rewards, no.shape).astype(np.float32)
    step = Step(seen, seen[:, 0, :0], available, rewards, no, no, no, alive=living)
    if (stuck := ~available.any(-1) & (True if living is None else living)).any():
        raise InputError(
            f"avail_actions leaves agent {np.argwhere(stuck)[0, 1]} no action; "
            "give one that is out of play only the first"
        )
    return layout, step, is_single


def _in_order(family: Family, obs: Any) -> Any:
    """A data frame that has the agent's own columns and no others is read by their names."""
    names, columns = family.observed_names("own"), list(getattr(obs, "columns", ()))
    return obs[names] if sorted(map(str, columns)) == sorted(names) else obs


def _layout(family: Family, only: Layout | None, n_agents: int, columns: int) -> Layout:
    fixed, each = Layout(family, n_agents, 0).obs_size, family.observed_features("enemy")
    unseen = only.n_enemies if only else 0  # enemies that are only in the state
    layout = Layout(family, n_agents, max((columns - fixed) // each, 1) if each else unseen)
    if layout.obs_size != columns:
        raise InputError(
            f"obs has {columns} columns, but in a {family.name} team of {n_agents} an agent has "
            f"{fixed}{f', and {each} more for each enemy' if each else ''}; give one row for "
            "each agent, laid out as in training"
        )
    return layout


def _mask(name: str, value: ArrayLike | None, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = np.ones(shape) if value is None else _numbers(name, value)
    if mask.shape != shape:
        raise InputError(f"{name} has shape {mask.shape}; with this obs it must be {shape}")
    if not np.isin(mask, (0, 1)).all():
        raise InputError(f"{name} holds other numbers than 0 and 1; give 1 for yes and 0 for no")
    return mask.astype(np.bool_)


def _numbers(name: str, value: Any) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(np.float32)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} is not an array of numbers; give equally long rows") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity; give finite numbers")
    return array
