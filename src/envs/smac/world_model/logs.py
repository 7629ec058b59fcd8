"""Logged episodes as tables of units, read from the state by its columns' names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import ROW_FIELDS, Episodes
from sd_cql.components.layout import Family, Kind, Layout
from sd_cql.envs.smac.world_model.units import HEALTH, Floats, Integers

Column = NDArray[Any]
SIDES: tuple[Kind, Kind] = ("ally", "enemy")
_COLUMNS = "x", "y", "health", "shield", "cooldown"


def type_names(family: Family) -> list[str]:
    """The columns that mark a unit's type. Kinds are these for allies, then again for enemies."""
    names = {name for side in SIDES for name in family.state_names(side)}
    return sorted(name for name in names if name.startswith("is_")) or [""]


def columns(found: list[int], names: list[str], wanted: list[str] | tuple[str, ...]) -> Integers:
    """[entity, wanted]: where each wanted feature is among the `found` columns, or -1."""
    table = np.array(found, np.int64).reshape(-1, len(names))
    table = np.pad(table, ((0, 0), (0, 1)), constant_values=-1)
    return table.take([names.index(name) if name in names else -1 for name in wanted], axis=1)


def state_columns(layout: Layout, wanted: list[str] | tuple[str, ...] = _COLUMNS) -> Integers:
    """[unit, wanted], for the allies and then the enemies."""
    names = layout.family.state_names
    return np.concatenate([columns(layout.state_columns(s), names(s), wanted) for s in SIDES])


def read(table: Floats, places: Integers) -> Floats:
    """These columns of the last axis, with zeros for -1."""
    return table.take(places, axis=-1) * (places >= 0)


@dataclass(frozen=True)
class Logs:
    """One task's episodes."""

    episodes: Episodes
    units: Floats  # [row, unit, column]
    kinds: Integers  # [row, unit]
    last_rewards: Floats  # [episode]: that of a last step that was left out, or else NaN

    @staticmethod
    def of(episodes: Episodes) -> "Logs":
        """With x and y still in the state's units. A step whose result is unknown is left out."""
        last_rewards = episodes.reward[episodes.starts + episodes.lengths - 1]
        last_rewards[episodes.has_final] = np.nan
        episodes = _with_known_results(episodes)
        layout = episodes.layout
        types = type_names(layout.family)
        flags = read(episodes.state[episodes.starts], state_columns(layout, types))
        kinds = flags.argmax(-1) + len(types) * (np.arange(flags.shape[1]) >= layout.n_agents)
        units = read(episodes.state, state_columns(layout))
        return Logs(episodes, units, kinds.repeat(episodes.lengths + 1, axis=0), last_rewards)

    def scaled(self, scale: Floats) -> "Logs":
        """With x and y divided by `scale`."""
        divisors = np.pad(scale, (0, len(_COLUMNS) - 2), constant_values=1)
        return replace(self, units=np.asarray(self.units / divisors, np.float32))

    @property
    def n_allies(self) -> int:
        return self.episodes.layout.n_agents

    @cached_property
    def steps(self) -> Integers:
        """The rows whose action was played."""
        return self.episodes.step_rows

    @cached_property
    def alive(self) -> NDArray[np.bool_]:
        """[row, unit]"""
        return self.units[..., HEALTH] > 0


def joined(logs: Sequence[Logs], table: Callable[[Logs], Sequence[Column]]) -> list[Column]:
    """Each of the table's columns, for all tasks end to end."""
    return [np.concatenate(column) for column in zip(*map(table, logs), strict=True)]


def _with_known_results(episodes: Episodes) -> Episodes:
    """Where the final state was not logged, the last logged one ends the episode."""
    short = ~episodes.has_final
    if not short.any():
        return episodes
    kept = np.ones(len(episodes.reward), bool)
    finals = (episodes.starts + episodes.lengths)[short]
    kept[finals] = False
    rows = {name: getattr(episodes, name)[kept] for name in ROW_FIELDS}
    return Episodes(episodes.layout, episodes.lengths - short, **rows)
