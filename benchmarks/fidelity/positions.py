"""How far simulated units end up from the real ones when they follow the real orders."""

import numpy as np

from benchmarks.fidelity import orders as game_orders
from benchmarks.fidelity.recordings import recorded_games, replayed_games
from sd_cql.envs.smac.scenarios import scenario
from sd_cql.envs.smac.simulator.spawning import Spawner
from sd_cql.envs.smac.simulator.unit import TICKS_PER_STEP


def one_step_prediction(data, episodes, seed):
    """Errors one step after each recorded 3m state.

    The simulator is given the state's positions, health and allied cooldowns. What a state does
    not show (the enemies' targets and timers) carries over from its own previous step.
    """
    games = recorded_games(data, episodes)
    worlds, battles, n_allies = _spawn(games, seed)
    errors = np.full(games.health.shape, np.nan)
    right_health = np.full(games.health.shape, np.nan)
    for step in range(games.lengths.max()):
        _correct(battles, games.positions[:, step])
        battles["health"] = games.health[:, step]
        _correct_cooldowns(battles[:, :n_allies], games.cooldown[:, step])
        game_orders.play_orders(worlds, battles, games.orders[:, step].copy(), TICKS_PER_STEP)
        errors[:, step] = _distances(battles, games.positions[:, step + 1])
        played = (step < games.lengths)[:, None] & (games.health[:, step] > 0)
        right_health[:, step][played] = (battles["health"] == games.health[:, step + 1])[played]
    return {
        "name": "3m recordings",
        **_by_side(errors, n_allies),
        "right_health": float(np.nanmean(right_health)),
    }


def replay_prediction(data, seed):
    """One row per replay: errors at each next known position, and who aims at whom.

    Replays show no health, so units die exactly when they really did. `killer_aims` is the share
    of allied deaths at which the real killer is aiming at the victim in the simulator too.
    """
    return [_follow(path, seed) for path in sorted((data / "replays").glob("*.npz"))]


def _follow(path, seed):
    games = replayed_games(path)
    worlds, battles, n_allies = _spawn(games, seed)
    errors = np.full(games.positions.shape[:3], np.nan)
    aims = []
    for step in range(games.lengths.max()):
        if step > 0:
            errors[:, step] = _distances(battles, games.positions[:, step])
        _correct(battles, games.positions[:, step])
        given = games.orders[:, step].copy()
        for tick in range(step * TICKS_PER_STEP + 1, (step + 1) * TICKS_PER_STEP + 1):
            alive = (games.death_tick < 0) | (games.death_tick >= tick)
            battles["health"] = alive * battles["max_health"] * 100  # no simulated hit kills
            game_orders.play_orders(worlds, battles, given, 1)
            given["kind"] = game_orders.KEEP
            episode, victim = np.nonzero(games.death_tick[:, :n_allies] == tick)
            aims.extend(battles["target"][episode, games.killer[episode, victim]] == victim)
    return {"name": path.stem, **_by_side(errors, n_allies), "killer_aims": float(np.mean(aims))}


def _spawn(games, seed):
    spawner = Spawner(scenario(games.name), seed)
    return spawner.worlds(), spawner.spawn(0, len(games.lengths))[0], spawner.n_allies


def _correct(battles, positions):
    known = ~np.isnan(positions[..., 0])
    battles["x"][known], battles["y"][known] = positions[known].T


def _correct_cooldowns(allies, shown):
    """A cooldown shown as 0 hides the fraction of a tick that a wind-up carries over."""
    allies["cooldown"] = np.where(shown > 0, shown, np.minimum(allies["cooldown"], 0))
    allies["wind_up_left"][shown > 0] = 0


def _distances(battles, positions):
    return np.hypot(battles["x"] - positions[..., 0], battles["y"] - positions[..., 1])


def _by_side(errors, n_allies):
    return {
        "allies": float(np.nanmean(errors[..., :n_allies])),
        "enemies": float(np.nanmean(errors[..., n_allies:])),
    }
