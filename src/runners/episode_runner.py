"""Playing all of an environment's episodes as one batch."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes, Outcomes
from sd_cql.datasets.formats.parts import row_formats
from sd_cql.envs.base import Environment, Policy, Step


def play(env: Environment, team: Policy) -> Outcomes:
    """Play `env.n_envs` new episodes to their end."""
    return _run(env, team, lambda *transition: None)


def record(env: Environment, team: Policy) -> tuple[Episodes, Outcomes]:
    """Like `play`, and keep every step."""
    # Rows as they happen: their episodes, their steps within those, and their content.
    log: deque[tuple[NDArray[np.int64], NDArray[np.int64], dict[str, NDArray[Any]]]] = deque()
    is_stated = False  # whether the environment says who is alive

    def keep(
        played: NDArray[np.bool_],
        lengths: NDArray[np.int64],
        before: Step,
        actions: NDArray[np.int64],
        after: Step,
    ) -> None:
        nonlocal is_stated
        is_stated |= before.alive is not None
        envs = np.flatnonzero(played)
        rows = _seen(before, envs)
        terminated = after.done if after.truncated is None else after.done & ~after.truncated
        rows.update(actions=actions[envs], reward=after.reward[envs], terminated=terminated[envs])
        log.append((envs, lengths[envs] - 1, rows))
        if len(ended := envs[after.done[envs]]):
            rows = _seen(after, ended)
            rows["avail_actions"][..., 0] |= ~rows["avail_actions"].any(axis=-1)
            rows.update(actions=rows["avail_actions"].argmax(axis=-1))
            rows.update(reward=np.zeros(len(ended)), terminated=np.zeros(len(ended)))
            log.append((ended, lengths[ended], rows))

    outcomes = _run(env, team, keep)
    counts = outcomes.lengths + 1
    starts = np.cumsum(counts) - counts
    fields: dict[str, NDArray[Any]] = {
        name: np.empty((counts.sum(), *shape), kind)
        for name, (shape, kind) in row_formats(env.task.layout).items()
    }
    fields["alive"] = np.empty(fields["actions"].shape, np.bool_)
    # In order of time, so that a replay overwrites the attempt that crashed.
    while log:
        envs, steps, rows = log.popleft()
        inside = steps < counts[envs]
        for name, values in rows.items():
            fields[name][(starts[envs] + steps)[inside]] = values[inside]
    if not is_stated:
        del fields["alive"]
    return Episodes(env.task.layout, outcomes.lengths, **fields), outcomes


def _seen(step: Step, envs: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    rows = {name: getattr(step, name)[envs] for name in ("obs", "state", "avail_actions")}
    return rows if step.alive is None else rows | {"alive": step.alive[envs]}


def _run(
    env: Environment,
    team: Policy,
    watch: Callable[[NDArray[np.bool_], NDArray[np.int64], Step, NDArray[np.int64], Step], None],
) -> Outcomes:
    """`watch` is shown which episodes played a step, their lengths now, and the transition."""
    team.reset(env)
    before = env.reset()
    started = before.first.copy()
    returns = np.zeros(env.n_envs)
    lengths = np.zeros(env.n_envs, np.int64)
    while not before.done.all():
        actions = np.asarray(team.act(before))
        after = env.step(actions)
        played = started & ~before.done & ~after.first
        returns = np.where(after.first, 0.0, returns + played * after.reward)
        lengths = np.where(after.first, 0, lengths + played)
        watch(played, lengths, before, actions, after)
        started |= after.first
        before = after
    truncated = before.truncated if env.flags_time_outs else None
    return Outcomes(returns, lengths, before.won.copy(), truncated)
