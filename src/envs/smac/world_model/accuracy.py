"""Judging the model one step at a time, along held-out episodes."""

from collections.abc import Sequence

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.envs.smac.world_model import dynamics, observation
from sd_cql.envs.smac.world_model.environment import Fitted, columns_of, new_scratch
from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.reward import Steps
from sd_cql.envs.smac.world_model.units import HEALTH, SHIELD, UNIT, Floats, Integers
from sd_cql.envs.world_model import Score

_DRAWS = 8  # a prediction is the mean of this many imagined steps


def one_step_scores(model: Fitted, logs: Sequence[Logs], seed: int) -> dict[str, Score]:
    """Shares of variance explained, and ratios of imagined to logged damage."""
    generator = np.random.default_rng(seed)
    columns: dict[str, list[Floats]] = {}
    sightings = []
    for each in logs:
        actions, shuffled = each.episodes.actions, shuffled_actions(each.episodes, generator)
        tables = {
            "logged": each.units[each.steps + 1],
            "imagined": _mean_prediction(model, each, actions, generator),
            "other actions": _mean_prediction(model, each, shuffled, generator),
        }
        for name, after in tables.items():
            for what, values in _changes(model, each, after).items():
                columns.setdefault(f"{name} {what}", []).append(values)
        sightings.append(_sightings(model, each))
    joined = {name: np.concatenate(parts) for name, parts in columns.items()}

    logged, alike, imagined, extra = np.sum(sightings, axis=0)

    def error(name: str, what: str) -> float:
        return float(np.mean((joined[f"{name} {what}"] - joined[f"logged {what}"]) ** 2))

    def explained(what: str) -> float:
        return 1 - error("imagined", what) / (float(joined[f"logged {what}"].var(0).mean()) + 1e-12)

    def ratio(what: str) -> float:
        return float(joined[f"imagined {what}"].sum() / (joined[f"logged {what}"].sum() + 1e-12))

    rewards = Steps.of(model.physics, logs).known(model.reward)
    reward_error = np.mean((rewards.predict(model.reward) - rewards.reward) ** 2)
    effect = 1 - error("imagined", "ally moves") / (error("other actions", "ally moves") + 1e-12)
    return {
        "effect of the actions": Score(effect, 0.5, 1),
        "allies' moves explained": Score(explained("ally moves"), 0.5, 1),
        "enemies' moves explained": Score(explained("enemy moves"), 0.3, 1),
        "damage dealt explained": Score(explained("enemy losses"), 0.2, 1),
        "damage taken explained": Score(explained("ally losses"), 0.05, 1),
        "damage dealt, imagined over logged": Score(ratio("enemy losses"), 0.8, 1.25),
        "damage taken, imagined over logged": Score(ratio("ally losses"), 0.7, 1.4),
        "rewards explained": Score(
            float(1 - reward_error / (rewards.reward.var() + 1e-12)), 0.8, 1
        ),
        "observed units reproduced": Score(float(alike / max(logged, 1)), 0.9, 1),
        "imagined sightings not logged": Score(float(extra / max(imagined, 1)), 0, 0.3),
    }


def shuffled_actions(episodes: Episodes, generator: np.random.Generator) -> Integers:
    """[row, agent]: the actions, swapped between agents that had the same kinds of action open.

    Uniform actions would be too weak a control, as habits alone predict moves better than they do.
    """
    n_fixed, rows = len(episodes.layout.family.fixed_actions), episodes.step_rows
    available = episodes.avail_actions[rows].reshape(-1, episodes.layout.n_actions)
    kinds = np.column_stack([available[:, :n_fixed], available[:, n_fixed:].any(1)])
    groups = kinds @ 2 ** np.arange(n_fixed + 1)
    swapped = np.empty_like(groups)
    swapped[groups.argsort(kind="stable")] = episodes.actions[rows].ravel()[
        np.argsort(groups + generator.random(len(groups)))
    ]
    targets = n_fixed + (generator.random(available.shape) * available)[:, n_fixed:].argmax(1)
    actions = episodes.actions.copy()
    actions[rows] = np.where(swapped < n_fixed, swapped, targets).reshape(len(rows), -1)
    return actions


def _mean_prediction(
    model: Fitted, logs: Logs, actions: Integers, generator: np.random.Generator
) -> Floats:
    """[step, unit, column]. Only hidden targets and phases carry on from step to step."""
    episodes = logs.episodes
    starts, lengths = episodes.starts, episodes.lengths
    battles, scratch = (
        np.zeros((len(starts), logs.units.shape[1]), UNIT),
        new_scratch(episodes.layout),
    )
    total, predicted = np.zeros_like(logs.units), np.zeros_like(logs.units[starts])
    for _ in range(_DRAWS):
        dynamics.begin_battles(battles, logs.n_allies, logs.units[starts], logs.kinds[starts])
        for time in range(lengths.max()):
            running, rows = np.flatnonzero(time < lengths), starts + np.minimum(time, lengths - 1)
            now = (
                running,
                actions[rows],
                logs.units[rows + 1],
                predicted,
                int(generator.integers(2**31)),
            )
            dynamics.step_battles(model.physics, model.weights, scratch, battles, *now)
            total[rows[running]] += predicted[running]
    return np.asarray(total[logs.steps] / _DRAWS, np.float32)


def _changes(model: Fitted, logs: Logs, after: Floats) -> dict[str, Floats]:
    """Of each living unit, given the rows that follow the steps."""
    rows = logs.steps
    change = logs.units[rows] - after
    losses = (
        change[..., HEALTH] + model.physics.shield_worth[logs.kinds[rows]] * change[..., SHIELD]
    )
    is_ally = np.arange(after.shape[1]) < logs.n_allies
    found = {}
    for side, mask in (("ally", is_ally), ("enemy", ~is_ally)):
        found[f"{side} moves"] = change[logs.alive[rows + 1] & mask, :2]
        found[f"{side} losses"] = losses[logs.alive[rows] & mask]
    return found


def _sightings(model: Fitted, logs: Logs) -> list[int]:
    """How many units are seen in the logs, alike in both, in the model, and only in the model."""
    episodes, rows = logs.episodes, logs.steps[:2000]
    battles = np.zeros((len(rows), logs.units.shape[1]), UNIT)
    dynamics.begin_battles(battles, logs.n_allies, logs.units[rows], logs.kinds[rows])
    obs, others = episodes.obs[rows], (episodes.state[rows], episodes.avail_actions[rows])
    columns = columns_of(episodes.layout)
    observation.observe_battles(model.physics, columns, battles, np.arange(len(rows)), obs, *others)
    ours, theirs = (
        each[..., columns.seen] * (columns.seen >= 0) for each in (obs, episodes.obs[rows])
    )
    logged, imagined, alike = theirs.any(-1), ours.any(-1), abs(ours - theirs).max(-1) < 0.02
    return [int(each.sum()) for each in (logged, logged & alike, imagined, imagined & ~logged)]
