"""Turning a chunk of another program's log into checked episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats.foreign.containers import is_vault
from sd_cql.datasets.formats.foreign.roles import FLAGS
from sd_cql.datasets.formats.foreign.streams import (
    Chunk,
    Flags,
    Numbers,
    Reading,
    Rows,
    flagged_so_far,
)
from sd_cql.datasets.steps import ending_notes, from_steps

Derive = Callable[[NDArray[Any]], NDArray[Any] | None]  # from observations, where it can


@dataclass(frozen=True)
class Assembler:
    """Fits each array to the task's layout, and checks its values.

    Attributes:
        team_reward: "sum" or "mean", of rewards that differ between agents.
        from_native: The layout's columns, from those that the environment itself gives.
        state_of: The state, if it holds no more than the agents see.
        time_limit: The length at which the environment truncates an episode, if it is known to.
    """

    reading: Reading
    team_reward: str | None
    from_native: Derive
    state_of: Derive
    time_limit: int | None

    def episodes(self, chunk: Chunk) -> Episodes:
        reading, logged, places = self.reading, chunk.steps, chunk.places
        layout, lasts = reading.task.layout, np.cumsum(chunk.lengths) - 1
        actions = self._action_numbers(logged["actions"], places)
        playing, is_terminal = self._endings(chunk, actions)
        steps = self._seen(logged, playing, places, "")
        steps["actions"] = self._checked_actions(actions, steps["avail_actions"], playing, places)
        steps["reward"] = self._reward(logged["reward"], playing, places)
        finals: Rows = {}
        if chunk.has_final.any():
            prefix = "next_" * ("next_obs" in reading.names)
            left = playing[lasts] & chunk.has_final[:, None]
            if "alive" in chunk.finals:
                left &= reading.flags("alive", chunk.finals["alive"], places[lasts])
            elif "terminated" in logged:
                left &= ~logged["terminated"][lasts] | is_terminal[:, None]
            finals = self._seen(chunk.finals, left, places[lasts], prefix)
            if "avail_actions" not in chunk.finals:
                finals["avail_actions"] &= steps["avail_actions"][lasts]
        if "alive" in logged:
            steps["alive"] = playing
            finals |= {"alive": left} if finals else {}
        if "avail_actions" not in logged:
            reading.note("there are no action masks, so every action counts as available")
        for note in ending_notes(is_terminal, chunk.has_final):
            reading.note(note)
        episodes = from_steps(layout, steps, chunk.lengths, is_terminal, chunk.has_final, finals)
        if len(episodes):
            if self._lacks_actions(logged.get("state")):
                reading.note("the state lacks the previous actions, so they were added")
                _add_previous_actions(episodes)
            reading.task.check_data(reading.path, episodes.state[episodes.starts])
        return episodes

    def _endings(self, chunk: Chunk, actions: NDArray[Any]) -> tuple[Flags, Flags]:
        """Who is in play, [step, agent], and whether each episode's ending is terminal."""
        reading, logged, lasts = self.reading, chunk.steps, np.cumsum(chunk.lengths) - 1
        nothing = np.zeros(actions.shape, bool)
        terminated, truncated, done = (logged.get(role, nothing) for role in FLAGS)
        gone = np.roll(flagged_so_far(terminated | truncated | done, chunk.lengths), 1, axis=0)
        gone[lasts + 1 - chunk.lengths] = False
        playing = ~gone
        if "alive" in logged:
            playing = reading.flags("alive", logged["alive"], chunk.places).copy()
            gone = ~playing
        else:
            flags = " or ".join(f"'{{{role}}}'" for role in FLAGS if role in logged)
            filler = np.nan_to_num(actions)
            reading.refuse_any(
                gone[1:] & gone[:-1] & (filler[1:] != filler[:-1]),
                chunk.places[1:],
                f"an agent goes on acting after {flags} has ended its play,",
                "give the team's flags instead, and any agent's absence with --map alive=NAME",
            )
        if "terminated" in logged:  # as in Gymnasium, it outranks a time-out at the same step
            is_over = terminated
        elif "done" in logged:
            is_over = done & ~truncated
        else:
            is_over = ~truncated
        is_terminal = np.asarray((is_over | gone)[lasts].all(1))
        if "terminated" in logged or "truncated" in logged:
            return playing, is_terminal
        timed_out = chunk.lengths == self.time_limit
        if timed_out.any():
            reading.note(
                "no array marks time-outs, so an episode that reaches the task's limit of "
                f"{self.time_limit:,} steps counts as one"
            )
        if (is_terminal & ~timed_out).any():
            reading.note(
                "no array marks time-outs, so endings count as terminal; if some episodes were "
                "cut short, add an array 'truncated'"
            )
        return playing, is_terminal & ~timed_out

    def _seen(self, logged: Rows, playing: Flags, places: Numbers, prefix: str) -> Rows:
        """Observations, states and masks in the task's shapes. An absent agent has one action."""
        reading, layout = self.reading, self.reading.task.layout
        obs = self._observations(logged["obs"], playing)
        obs[~playing[..., None] & np.isnan(obs)] = 0
        self._check_finite(f"{prefix}obs", obs, places)
        state = self._state(logged, obs, prefix)
        self._check_finite(f"{prefix}state", state, places)
        available = np.ones((len(obs), layout.n_agents, layout.n_actions), bool)
        if (masks := logged.get("avail_actions")) is not None:
            self._check_shape("avail_actions", masks, available.shape[1:])
            masks = masks.reshape(available.shape)
            reading.refuse_any(
                (masks != 0) & (masks != 1) & playing[..., None],
                places,
                f"'{{{prefix}avail_actions}}' holds a value other than 0 or 1",
                "save it with 1 for an available action, and 0 for any other",
            )
            available = masks == 1
        available[~playing] = np.arange(layout.n_actions) == 0
        return {"obs": obs, "state": state, "avail_actions": available}

    def _observations(self, obs: NDArray[Any], playing: Flags) -> NDArray[np.float32]:
        layout = self.reading.task.layout
        n_agents, size = layout.n_agents, layout.obs_size
        if obs.ndim == 2 and 1 in (n_agents, size) and obs.shape[1] == n_agents * size:
            obs = obs.reshape(len(obs), n_agents, size)
        if obs.shape[1:-1] == (n_agents,) and obs.shape[-1] != size:
            forms = [
                rest
                for ids, rest in (
                    (obs[..., :n_agents], obs[..., n_agents:]),
                    (obs[..., -n_agents:], obs[..., :-n_agents]),
                )
                if ids.shape[-1] == n_agents
                and ((ids == np.eye(n_agents)).all(-1) | ~playing | ~obs.any(-1)).all()
            ]
            for form in (*forms, obs):
                if (
                    fitted := form if form.shape[-1] == size else self.from_native(form)
                ) is not None:
                    if form is not obs:
                        self.reading.note(
                            "the agents' one-hot ids were left out of the observations"
                        )
                    obs = fitted
                    break
        self._check_shape("obs", obs, (n_agents, size))
        return _floats(obs.reshape(len(obs), n_agents, size))

    def _state(self, logged: Rows, obs: NDArray[np.float32], prefix: str) -> NDArray[np.float32]:
        reading, layout, state = self.reading, self.reading.task.layout, logged.get("state")
        if state is not None and state.ndim == 3 and state.shape[1] == layout.n_agents:
            if state.shape[1] * state.shape[2] == layout.state_size:  # a row for each agent
                state = state.reshape(len(state), -1)
            elif (state == state[:, :1]).all():
                state = state[:, 0]
        joined = logged["obs"].reshape(len(obs), -1)
        is_needed = state is None or (
            state.size != len(obs) * layout.state_size and _equal(state, joined)
        )
        if is_needed and (derived := self.state_of(obs)) is not None:
            reading.note("the state was built from the observations")
            return _floats(derived)
        if state is None:
            reading.refuse(
                f"{reading.task.name} needs a state, and there is no array '{prefix}state'",
                f"name it with --map {prefix}state=NAME"
                + (", or add --map ignore={next_obs}" if prefix else ""),
            )
        if self._lacks_actions(state):
            state = np.pad(state, ((0, 0), (0, layout.state_size - state.shape[1])))
        self._check_shape("state", state, (layout.state_size,))
        return _floats(state.reshape(len(state), -1))

    def _lacks_actions(self, state: NDArray[Any] | None) -> bool:
        layout = self.reading.task.layout
        held = layout.family.state_holds_actions * layout.n_agents * layout.n_actions
        return bool(held) and state is not None and state.shape[-1] == layout.state_size - held

    def _action_numbers(self, actions: NDArray[Any], places: Numbers) -> NDArray[np.float64]:
        """[step, agent], from numbers or one-hot rows. NaN marks an agent that did not act."""
        reading, layout = self.reading, self.reading.task.layout
        numbers = actions.astype(np.float64)
        if (np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any():
            reading.refuse("'{actions}' is continuous", "only discrete actions can be learnt from")
        if actions.shape[1:] == (layout.n_agents, layout.n_actions):
            counts = np.count_nonzero(numbers, axis=-1)
            faulty = (counts > 1) | (numbers.sum(-1) != counts)
            reading.refuse_any(faulty, places, "'{actions}' is not one-hot", "save their numbers")
            return np.where(counts, numbers.argmax(-1), np.nan)
        numbers = numbers[:, None] if numbers.ndim == 1 else numbers
        self._check_shape("actions", numbers, (layout.n_agents,))
        return numbers.reshape(len(numbers), -1)

    def _checked_actions(
        self, numbers: NDArray[np.float64], available: Flags, playing: Flags, places: Numbers
    ) -> Numbers:
        highest = available.shape[-1] - 1
        numbers = np.where(playing, numbers, 0)
        self.reading.refuse_any(
            ~((numbers >= 0) & (numbers <= highest)),
            places,
            f"'{{actions}}' holds an action outside the range 0 to {highest}",
            "count actions from 0, and mark an absent agent with --map alive=NAME",
        )
        actions = numbers.astype(np.int64)
        self.reading.refuse_any(
            ~np.take_along_axis(available, actions[..., None], -1),
            places,
            "'{actions}' holds an action that '{avail_actions}' marks as unavailable",
            "a mask must hold 1 for each action that was available before that step",
        )
        return actions

    def _reward(self, logged: NDArray[Any], playing: Flags, places: Numbers) -> NDArray[np.float32]:
        n_agents = playing.shape[1]
        if logged.shape[1:] not in ((), (1,), (1, 1), (n_agents,), (n_agents, 1)):
            cause = f"a step of '{{reward}}' has shape {logged.shape[1:]}"
            self.reading.refuse(cause, "give one reward, or one for each agent")
        rewards = logged.reshape(len(logged), -1).astype(np.float64)
        if rewards.shape[1] > 1:
            rewards[~playing & np.isnan(rewards)] = 0
        self._check_finite("reward", _floats(rewards), places)
        if rewards.shape[1] > 1 and self.team_reward:
            return _floats(getattr(rewards, self.team_reward)(axis=1))
        first = playing.argmax(1) if rewards.shape[1] > 1 else 0
        team = rewards[np.arange(len(rewards)), first]
        differs = ~np.isclose(rewards, team[:, None], atol=0) & (playing | (rewards != 0))
        cause = "'{reward}' differs between agents"
        self.reading.refuse_any(differs, places, cause, "add --team-reward sum, or mean")
        return _floats(team)

    def _check_finite(self, role: str, values: NDArray[Any], places: Numbers) -> None:
        cause = f"'{{{role}}}' holds NaN or infinity"
        self.reading.refuse_any(
            ~np.isfinite(values), places, cause, "correct or remove that episode"
        )

    def _check_shape(self, role: str, values: NDArray[Any], shape: tuple[int, ...]) -> None:
        if values.shape[1:] in (shape, (*shape, 1)):
            return
        task = self.reading.task
        fix = f"if it is not data of {task.name}, correct --task"
        if role == "obs" and values.shape[1:-1] == shape[:-1] and is_vault(self.reading.path):
            fix = (
                f"these are not the columns of {task.name}. Of OG-MARL's collections, og_marl and "
                "cfcql convert, but omiga has other observations"
            )
        self.reading.refuse(
            f"a step of '{{{role}}}' has shape {values.shape[1:]}, not {shape}", fix
        )


def _add_previous_actions(episodes: Episodes) -> None:
    previous = np.roll(np.eye(episodes.layout.n_actions, dtype=bool)[episodes.actions], 1, axis=0)
    previous[episodes.starts] = False
    episodes.state[:, -previous[0].size :] = previous.reshape(len(previous), -1)


def _floats(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _equal(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return one.shape == other.shape and np.allclose(one, other, equal_nan=True)
