"""The reward, fitted to the logged rewards by least squares.

A step pays for the health, shields and lives that each kind of unit loses, for a win, for a defeat
and for time. Rewards may also be divided by what the whole enemy army is worth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.units import HEALTH, SHIELD, Floats, Integers, Physics
from sd_cql.envs.world_model import UnfitError

_MOST_STEPS = 30_000  # of each task


class Reward(NamedTuple):
    losses: Floats  # [kind, 3]: for losing all health, the whole shield, and the unit's life
    events: Floats  # [3]: for a win, a defeat, and any step
    full_return: Floats  # [1]: what destroying any army pays; 0 if that grows with the army

    def scales(self, openings: Floats, kinds: Integers, n_allies: int) -> Floats:
        """[episode]: the factor on each one's rewards, from [episode, unit, ...]."""
        if not self.full_return[0]:
            return np.ones(len(openings), np.float32)
        stock = _stock(openings[:, n_allies:]) * self.losses[kinds[:, n_allies:]]
        return np.asarray(
            self.full_return[0] / np.maximum(stock.sum((1, 2)) + self.events[0], 1e-6)
        )


def blank_reward(n_kinds: int) -> Reward:
    return Reward(*(np.zeros(shape, np.float32) for shape in ((n_kinds, 3), 3, 1)))


class Steps(NamedTuple):
    """Logged steps, in the terms of `Reward`."""

    terms: Floats  # [step, term]: `losses`, flattened, and then `events`
    victory: Floats  # [step, term]: the sum of those of a win that destroys the episode's enemies
    reward: Floats  # [step]
    is_guess: NDArray[np.bool_]  # [step]: its result was not logged, and `terms` is that of a win

    @staticmethod
    def of(physics: Physics, logs: Sequence[Logs]) -> "Steps":
        parts = (_steps(physics, each) for each in logs)
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def known(self, reward: Reward | None) -> "Steps":
        """Without the guesses, except those that earned what destroying the enemy's rest does."""
        kept = ~self.is_guess
        if reward:
            no_bonus = self._replace(
                terms=self.terms * (np.arange(self.terms.shape[1]) < reward.losses.size)
            )
            kept |= self.reward >= 0.95 * no_bonus.predict(reward)
        return Steps(self.terms[kept], self.victory[kept], self.reward[kept], self.is_guess[kept])

    def predict(self, reward: Reward) -> Floats:
        weights = np.append(reward.losses, reward.events)
        scales = reward.full_return / np.maximum(self.victory @ weights, 1e-6)
        return np.asarray(self.terms @ weights * (scales if reward.full_return[0] else 1))


def fit_reward(steps: Steps) -> Reward:
    """Where final states were not logged, a first fit tells which last steps were wins."""
    if (steps.reward[steps.is_guess] < min(steps.reward[~steps.is_guess].min(), 0)).any():
        raise UnfitError("the logs charge for endings whose final states they lack")
    reward = _fit(steps.known(None))
    return _fit(steps.known(reward)) if steps.is_guess.any() else reward


def _fit(steps: Steps) -> Reward:
    """Divided by the army's worth, unless the logs fit clearly better without that."""

    def solve(scales: NDArray[np.floating]) -> NDArray[np.float64]:
        terms = steps.terms * scales[:, None].astype(np.float64)
        return np.linalg.solve(
            terms.T @ terms + 1e-6 * np.eye(terms.shape[1]), terms.T @ steps.reward
        )

    def as_reward(weights: NDArray[np.float64], full_return: float) -> Reward:
        parts = weights[:-3].reshape(-1, 3), weights[-3:], [full_return]
        return Reward(*(np.array(each, np.float32) for each in parts))

    weights = solve(np.ones(len(steps.reward)))
    plain = as_reward(weights, 0)
    for _ in range(8):
        worth = steps.victory @ weights
        if worth.min() <= 0:
            return plain
        weights = solve(worth.mean() / worth)
    divided = as_reward(weights, worth.mean())
    errors = [np.mean((steps.predict(each) - steps.reward) ** 2) for each in (plain, divided)]
    return plain if errors[0] + 1e-6 * steps.reward.var() < 0.9 * errors[1] else divided


def _stock(units: Floats) -> Floats:
    """[..., 3]: health, shield, and whether the unit lives."""
    health = units[..., HEALTH]
    return np.stack([health, units[..., SHIELD], health > 0], -1)


def _steps(physics: Physics, logs: Logs) -> Steps:
    episodes, allies = logs.episodes, logs.n_allies
    unfinished = np.flatnonzero(~np.isnan(logs.last_rewards))
    played = logs.steps[:_MOST_STEPS]
    rows = np.append(played, (episodes.starts + episodes.lengths)[unfinished])
    after = logs.units[np.append(played + 1, rows[len(played) :])]
    after[len(played) :, allies:] = 0
    reward = np.append(episodes.reward[played], logs.last_rewards[unfinished])

    by_kind = np.eye(len(physics.heals), dtype=np.float32)[logs.kinds[rows]].transpose(0, 2, 1)
    lost = _stock(logs.units[rows]) - _stock(after)
    fights = (after[..., HEALTH] > 0) & ~physics.heals[logs.kinds[rows]]
    ours, theirs = fights[:, :allies].any(1), fights[:, allies:].any(1)
    events = ours & ~theirs, ~ours, np.ones(len(rows))
    terms = np.column_stack([(by_kind @ lost).reshape(len(rows), -1), *events])
    first_rows = episodes.starts.repeat(episodes.lengths + 1)[rows]
    army = by_kind[..., allies:] @ _stock(logs.units[first_rows, allies:])
    victory = np.column_stack([army.reshape(len(rows), -1), np.tile([1, 0, 0], (len(rows), 1))])
    # Logs may pay even when the enemy recovers. The model never does, or stalling would pay.
    kept = ~(lost[:, allies:] < 0).any((1, 2)) | (lost[:, allies:] > 0.01).any((1, 2))
    terms, victory = terms[kept].astype(np.float32), victory[kept].astype(np.float32)
    return Steps(terms, victory, reward[kept], np.flatnonzero(kept) >= len(played))
