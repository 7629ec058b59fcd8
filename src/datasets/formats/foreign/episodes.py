"""Cutting a stream of rows into checked episodes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes, ranges
from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.formats.foreign.streams import Rows
from sd_cql.datasets.formats.hdf5 import MOST_SLOTS, REPLACE
from sd_cql.datasets.formats.parts import row_formats
from sd_cql.utils.errors import InputError


class Cutter:
    """An episode ends at a row where every agent is terminated or truncated.

    Attributes:
        notes: What was filled in or left out.
    """

    def __init__(self, path: Path, task: TaskSpec, team_reward: str | None) -> None:
        self._path, self._task, self._team_reward = path, task, team_reward
        self._rows_before = 0
        self.notes: set[str] = set()

    def episodes(self, chunks: Iterable[Rows]) -> Iterator[Episodes]:
        waiting: Rows = {}
        for chunk in chunks:
            rows = self._checked(chunk)
            self._rows_before += len(chunk["obs"])
            rows = {k: np.concatenate([waiting[k], rows[k]]) for k in rows} if waiting else rows
            ends = np.flatnonzero(rows["ended"]) + 1
            cut = ends[-1] if len(ends) else 0
            waiting = {name: each[cut:].copy() for name, each in rows.items()}
            if np.diff([0, *ends, len(rows["obs"])]).max() >= MOST_SLOTS:
                self._refuse(f"no episode ends within {MOST_SLOTS:,} rows", "set the end flags")
            if cut:
                yield self._assembled(rows, ends)
        if count := len(waiting.get("obs", ())):
            self.notes.add(f"the last {count:,} rows end no episode, and were left out")

    def _checked(self, chunk: Rows) -> Rows:
        """In the types and shapes of `row_formats`, with `ended` and `final`."""
        layout, count = self._task.layout, len(chunk["obs"])
        final = chunk.get("final", np.zeros(count, bool))
        terminated, truncated = (
            chunk.get(name, np.zeros(count)).reshape(count, -1) != 0
            for name in ("terminated", "truncated")
        )
        rows = dict(
            chunk, terminated=terminated.all(1), reward=self._reward(chunk["reward"], final)
        )
        if "avail_actions" not in rows:
            self.notes.add("there are no action masks, so every action counts as available")
            rows["avail_actions"] = np.ones((count, layout.n_agents, layout.n_actions), bool)
        if rows["actions"].dtype.kind == "f" and (rows["actions"] % 1 != 0).any():
            self._refuse("its actions are continuous", "only discrete ones can be learnt from")
        held = layout.family.state_holds_actions * layout.n_agents * layout.n_actions
        self._lacks_actions = bool(held) and rows["state"].shape[1:] == (layout.state_size - held,)
        if self._lacks_actions:
            self.notes.add("the state lacks the previous actions, so they were added")
            rows["state"] = np.pad(rows["state"], ((0, 0), (0, held)))
        checked: Rows = {}
        for name, (shape, kind) in row_formats(layout).items():
            if rows[name].shape[1:] not in (shape, (*shape, 1)):
                cause = f"a step of '{name}' has shape {rows[name].shape[1:]}, not {shape}"
                self._refuse(cause, f"if it is not data of {self._task.name}, correct --task")
            with np.errstate(invalid="ignore", over="ignore"):
                checked[name] = rows[name].reshape(count, *shape).astype(kind)
            self._refuse_rows(~np.isfinite(checked[name]), f"'{name}' holds NaN or infinity")
        actions, available = checked["actions"], checked["avail_actions"]
        within = actions.clip(0, layout.n_actions - 1)
        is_legal = np.take_along_axis(available, within[..., None], -1)[..., 0] & (
            within == actions
        )
        self._refuse_rows(~is_legal & ~final[:, None], "an action is unknown or unavailable")
        ended = truncated if "final" in chunk else terminated | truncated
        return checked | {"ended": ended.all(1), "final": final}

    def _reward(self, rewards: NDArray[Any], final: NDArray[np.bool_]) -> NDArray[Any]:
        rewards = rewards.reshape(len(rewards), -1).astype(np.float64) * ~final[:, None]
        if rewards.shape[1] not in (1, self._task.layout.n_agents):
            cause = f"a step has {rewards.shape[1]} rewards"
            self._refuse(cause, "give arrays of [time, ...] with one, or one for each agent")
        if self._team_reward:
            return np.asarray(getattr(rewards, self._team_reward)(axis=1))
        if not np.allclose(rewards, rewards[:, :1], atol=0, equal_nan=True):
            self._refuse("its rewards differ between agents", "add --team-reward sum, or mean")
        return rewards[:, 0]

    def _assembled(self, rows: Rows, ends: NDArray[np.int64]) -> Episodes:
        """A final observation that was not logged repeats the one before, with no actions."""
        layout, has_final = self._task.layout, rows["final"][ends - 1]
        counts = np.diff(ends, prepend=0)
        lengths = counts - has_final
        places = np.minimum(ranges(ends - counts, lengths + 1), np.repeat(ends - 1, lengths + 1))
        fields = {name: rows[name][places] for name in row_formats(layout)}
        finals = np.cumsum(lengths + 1) - 1
        fields["avail_actions"][finals, :, 0] |= ~fields["avail_actions"][finals].any(-1)
        fields["actions"][finals] = fields["avail_actions"][finals].argmax(-1)
        fields["avail_actions"][finals[~has_final]] = False
        is_terminal = fields["terminated"][finals - 1] | ~has_final
        fields["terminated"][:], fields["reward"][finals] = False, 0
        fields["terminated"][finals - 1] = is_terminal
        if not has_final.all():
            self.notes.add("final observations were not logged, so each ending counts as terminal")
        if self._lacks_actions:
            previous = np.roll(np.eye(layout.n_actions, dtype=bool)[fields["actions"]], 1, axis=0)
            previous[finals - lengths] = False
            fields["state"][:, -previous[0].size :] = previous.reshape(len(previous), -1)
        self._task.check_data(self._path, fields["state"][finals - lengths])
        return Episodes(layout, lengths, **fields)

    def _refuse_rows(self, faulty: NDArray[np.bool_], fault: str) -> None:
        if faulty.any():
            row = self._rows_before + int(np.unravel_index(faulty.argmax(), faulty.shape)[0])
            self._refuse(f"{fault} in row {row:,}", f"correct it, or {REPLACE}")

    def _refuse(self, cause: str, fix: str) -> NoReturn:
        raise InputError(f"{self._path}: {cause}; {fix}")
