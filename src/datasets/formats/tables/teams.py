"""From a log to a family of tasks, one for each usual team size, and to each task's episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes, ranges
from sd_cql.components.layout import Layout
from sd_cql.datasets.footprint import row_bytes
from sd_cql.datasets.formats.tables.features import matrix
from sd_cql.datasets.formats.tables.log import EntityTable, TableLog
from sd_cql.datasets.formats.tables.order import Rows
from sd_cql.datasets.steps import from_steps
from sd_cql.utils.memory import require_memory

Numbers = NDArray[np.int64]
# Training draws on every task alike, so a task of a few episodes would be learnt by heart.
_FEWEST_EPISODES, _SMALLEST_SHARE = 10, 0.05
_PIECE_BYTES = 32 << 20


class Group(NamedTuple):
    """The episodes of one task. Those with fewer agents or entities have empty slots."""

    n_agents: int
    n_entities: int
    episodes: Numbers


@dataclass(frozen=True, eq=False)
class Teams:
    log: TableLog

    @cached_property
    def groups(self) -> list[Group]:
        """A rare size joins the next larger one. Or else the last task grows to hold it."""
        sizes, entities = self.log.play.sizes, self.log.entities
        enough = max(_FEWEST_EPISODES, _SMALLEST_SHARE * len(sizes))
        tops, waiting = [], 0
        for size, number in zip(*np.unique(sizes, return_counts=True), strict=True):
            if (waiting := waiting + number) >= enough:
                tops.append(int(size))
                waiting = 0
        if waiting:  # unless growing would multiply the cost of the usual episodes
            tops[len(tops) - bool(tops and sizes.max() <= 2 * tops[-1]) :] = [int(sizes.max())]
        places = np.searchsorted(tops, sizes)
        members = [np.flatnonzero(places == place) for place in range(len(tops))]
        return [
            Group(top, max(int(entities.sizes[each].max()), 1) if entities else 0, each)
            for top, each in zip(tops, members, strict=True)
        ]

    @cached_property
    def centred(self) -> list[str]:
        """The agents' coordinates, if they also see those of others."""
        log = self.log
        others = [log.features[place] for place in self._public]
        others += log.entities.features if log.entities else []
        axes = [each.name for each in log.features if each.name in log.columns.position]
        return [name for name in axes if any(each.name == name for each in others)]

    @cached_property
    def presence(self) -> str | None:
        """The name of a last feature that is 0 in an empty slot, or None if none is needed."""
        log, entities = self.log, self.log.entities
        lengths = [log.play.lengths[each.episodes].sum() for each in self.groups]
        is_full = log.play.acting.sum() == np.dot(lengths, [e.n_agents for e in self.groups])
        if entities and "step" in entities.columns.single:
            in_play = entities.rows.time < log.play.lengths[entities.rows.episode]
            slots = np.dot(lengths, [each.n_entities for each in self.groups])
            is_full &= (entities.present & in_play).sum() == slots
        elif entities:
            is_full &= all((entities.sizes[e.episodes] == e.n_entities).all() for e in self.groups)
        is_full &= not (entities and self.centred)  # zeros would hide an entity at the agent's spot
        taken = {
            e.name for e in (*log.features, *log.state, *(entities.features if entities else ()))
        }
        names = ("present" + "_" * number for number in count())
        return None if is_full else next(name for name in names if name not in taken)

    def family(self, name: str) -> dict[str, Any]:
        """The `family` section of a task set."""
        log, last = self.log, [self.presence] if self.presence else []
        own = [each.name for each in log.features] + last
        shared = [own[place] for place in self._shared]
        enemy = [{"enemy": [e.name for e in log.entities.features] + last}] if log.entities else []
        section: dict[str, Any] = {
            "name": name,
            "observation": [{"own": own}, *enemy, *[{"ally": shared}] * bool(shared)],
        }
        if log.state:
            section["state"] = [{"ally": own + [each.name for each in log.state]}, *enemy]
        section["actions"] = log.actions.names
        section |= {"enemy_actions": True} if log.actions.targeted else {}
        # A row's columns are not relative to whoever observes it, whatever they are called.
        section["roles"] = {
            "present": self.presence,
            "unit_types": [],
            "distance": None,
            "offset": None,
            "centred": self.centred,
        }
        section["tasks"] = {
            f"{name}-{each.n_agents}": {"agents": each.n_agents}
            | ({"enemies": each.n_entities} if each.n_entities else {})
            for each in self.groups
        }
        return section

    def pieces(self, group: Group, layout: Layout) -> Iterator[Episodes]:
        """The group's episodes, a few at a time."""
        sizes = self.log.clock.counts[group.episodes] * row_bytes(layout)
        require_memory(4 * int(sizes.max()), "the longest episode", "episode")
        numbers = np.cumsum(sizes) // _PIECE_BYTES
        for chosen in np.split(group.episodes, np.flatnonzero(np.diff(numbers)) + 1):
            yield self._episodes(chosen, layout)

    @cached_property
    def _public(self) -> list[int]:
        """The own features that other agents see."""
        features, private = self.log.features, self.log.columns.private
        places = [place for place, each in enumerate(features) if each.column not in private]
        return places if self.log.play.sizes.max() > 1 else []

    @property
    def _shared(self) -> list[int]:
        """The columns of the own block that an ally's block repeats."""
        return self._public + [len(self.log.features)] * bool(self._public and self.presence)

    def _episodes(self, chosen: Numbers, layout: Layout) -> Episodes:
        log, play = self.log, self.log.play
        lengths = play.lengths[chosen]
        starts = np.cumsum(lengths + 1) - (lengths + 1)  # with a frame for each final observation
        rows, frames = _rows_of(log.rows, chosen, starts, play.shown)
        shape, slots = (int((lengths + 1).sum()), layout.n_agents), play.slots[rows]
        values = np.zeros((*shape, len(log.features) + len(log.state)), np.float32)
        values[frames, slots] = matrix(log.features + log.state, rows)
        alive, actions = np.zeros(shape, bool), np.zeros(shape, np.int64)
        alive[frames, slots], actions[frames, slots] = True, log.actions.numbers[rows]
        enemies, targets = self._entities(chosen, starts, shape[0], layout.n_enemies)
        available = np.ones((*shape, layout.n_actions), bool)
        fixed = len(log.actions.names)
        available[..., fixed:] = targets[:, None, : layout.n_actions - fixed]
        for action, column in log.actions.masks.items():
            is_fixed = action != log.actions.targeted
            span = [log.actions.names.index(action)] if is_fixed else range(fixed, layout.n_actions)
            is_masked = log.rows.cells.numbers[column][rows] == 0
            available[frames[is_masked, None], slots[is_masked, None], span] = False
        is_lost = ~available[frames, slots, actions[frames, slots]] & play.acting[rows]
        if is_lost.any():
            cause = "its target is not among the entities of this step"
            log.rows.cells.refuse(int(rows[is_lost.argmax()]), cause, "correct either table")

        finals = starts + lengths
        if log.following:
            is_last = np.isin(frames + 1, finals[~alive[finals].any(1)])
            for each in log.following:
                is_last &= ~np.isnan(each.values[rows])
            now, after = (frames[is_last], slots[is_last]), (frames[is_last] + 1, slots[is_last])
            values[after] = matrix(log.following, rows[is_last])
            alive[after], available[after] = True, available[now]
        available[~alive] = np.arange(layout.n_actions) == 0
        seen = self._seen(values, alive, enemies) | {"avail_actions": available, "alive": alive}
        played = np.delete(np.arange(shape[0]), finals)
        steps = {name: each[played] for name, each in (seen | {"actions": actions}).items()}
        steps["reward"] = play.reward[ranges(log.clock.starts[chosen], lengths)]
        last = {name: each[finals] for name, each in seen.items()}
        has_final = np.asarray(last["alive"].any(1))
        return from_steps(layout, steps, lengths, play.is_terminal[chosen], has_final, last)

    def _entities(
        self, chosen: Numbers, starts: Numbers, n_frames: int, n_slots: int
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Their features, [frame, slot, feature], and whether each slot is filled."""
        table: EntityTable | None = self.log.entities
        width = len(table.features) + bool(self.presence) if table else 0
        values = np.zeros((n_frames, n_slots, width), np.float32)
        present = np.zeros((n_frames, n_slots), bool)
        if table:
            rows, frames = _rows_of(table.rows, chosen, starts, table.present)
            values[frames, table.slots[rows], : len(table.features)] = matrix(table.features, rows)
            present[frames, table.slots[rows]] = True
            values[..., len(table.features) :] = present[..., None]
            if "step" not in table.columns.single:
                firsts = np.repeat(starts, np.diff(starts, append=n_frames))
                return values[firsts], present[firsts]
        return values, present

    def _seen(
        self, values: NDArray[np.float32], alive: NDArray[np.bool_], enemies: NDArray[np.float32]
    ) -> dict[str, NDArray[Any]]:
        """Observations and states, in the order of `family`."""
        (n_frames, n_agents), width = alive.shape, len(self.log.features)
        own = np.concatenate([values[..., :width], *[alive[..., None]] * bool(self.presence)], -1)
        others = np.nonzero(~np.eye(n_agents, dtype=bool))[1].reshape(n_agents, -1)
        allies = own[..., self._shared][:, others].reshape(n_frames, n_agents, -1)
        enemies = enemies.reshape(n_frames, -1)
        obs = np.concatenate([own, enemies[:, None].repeat(n_agents, 1), allies], -1)
        obs[~alive] = 0
        team = np.concatenate([own, values[..., width:]], -1).reshape(n_frames, -1)
        return {"obs": obs, "state": np.concatenate([team, enemies], -1)}


def _rows_of(
    rows: Rows, episodes: Numbers, starts: Numbers, wanted: NDArray[np.bool_]
) -> tuple[Numbers, Numbers]:
    """The wanted rows of these episodes, and each one's frame if the episodes begin at `starts`."""
    firsts, stops = np.searchsorted(rows.episode, np.array([episodes, episodes + 1], np.int32))
    places = ranges(firsts, stops - firsts)
    frames = np.repeat(starts, stops - firsts) + rows.time[places]
    return places[wanted[places]], frames[wanted[places]]
