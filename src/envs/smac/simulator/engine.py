"""The compiled entry points, which play and observe a batch of battles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import FULL_RETURN
from sd_cql.envs.smac.simulator.compiled import kernel, rule
from sd_cql.envs.smac.simulator.observation import (
    hide_unspotted,
    write_observations,
    write_state,
)
from sd_cql.envs.smac.simulator.orders import order_action
from sd_cql.envs.smac.simulator.ticks import advance
from sd_cql.envs.smac.simulator.unit import TICKS_PER_STEP, Units
from sd_cql.envs.smac.simulator.world import Worlds

KILL_REWARD = 10.0
WIN_REWARD = 200.0


def reward_scales(enemies: Units) -> NDArray[np.float64]:
    """The factors that make a win against each army of [battle, unit] pay the full return."""
    worth = enemies["max_health"].astype(np.float64) + enemies["max_shield"] + KILL_REWARD
    return np.asarray(FULL_RETURN / (worth.sum(axis=1) + WIN_REWARD))


@kernel
def play_actions(
    worlds: Worlds,
    battles: Units,
    rosters: NDArray[np.int64],
    running: NDArray[np.int64],
    actions: NDArray[np.int64],
    scales: NDArray[np.float64],
    reward: NDArray[np.float32],
    done: NDArray[np.bool_],
    won: NDArray[np.bool_],
) -> None:
    """Play one SMAC step in each running battle, and fill in its reward and outcome."""
    world, n_allies = worlds[0], actions.shape[1]
    for battle in running:
        units, roster = battles[battle], rosters[battle]
        for agent in range(n_allies):
            order_action(units, units[roster[agent]], actions[battle, agent], roster, n_allies)
        allies, enemies = units[:n_allies], units[n_allies:]
        worth_before = _worth(enemies)
        advance(world, units, np.int64(TICKS_PER_STEP))
        done[battle] = not (_can_fight(allies) and _can_fight(enemies))
        won[battle] = done[battle] and _can_fight(allies)
        # SMAC's absolute value turns what the enemy regains into a reward; SMACv2 pays nothing.
        lost = worth_before - _worth(enemies)
        earned = (max(lost, 0.0) if world.is_v2 else abs(lost)) + won[battle] * WIN_REWARD
        reward[battle] = earned * scales[battle]


@kernel
def observe(
    worlds: Worlds,
    battles: Units,
    rosters: NDArray[np.int64],
    running: NDArray[np.int64],
    actions: NDArray[np.int64],
    obs: NDArray[np.float32],
    state: NDArray[np.float32],
    available: NDArray[np.bool_],
) -> None:
    """Write what SMAC shows of each running battle after `actions` (negative after a reset)."""
    _, n_allies, n_actions = available.shape
    first_action = state.shape[1] - n_allies * n_actions
    for battle in running:
        obs[battle].fill(0)
        state[battle].fill(0)
        available[battle].fill(False)
        units, roster = battles[battle], rosters[battle]
        write_observations(worlds[0], units, roster, obs[battle], available[battle])
        if worlds[0].is_v2:
            hide_unspotted(worlds[0], units, roster, obs[battle], actions[battle, 0] < 0)
        write_state(worlds[0], units, roster, state[battle])
        for agent in range(n_allies):
            if actions[battle, agent] >= 0:
                state[battle, first_action + agent * n_actions + actions[battle, agent]] = 1.0


@kernel
def copy_rows(source: NDArray[Any], target: NDArray[Any], rows: NDArray[np.int64]) -> None:
    """Between contiguous arrays of [row, number]."""
    for row in rows:
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@rule
def _can_fight(units: Units) -> bool:
    """A side that has only medivacs left has lost."""
    fighters = 0
    for index in range(len(units)):
        fighters += units[index].health > 0 and not units[index].heals
    return fighters > 0


@rule
def _worth(units: Units) -> float:
    """The raw reward for destroying these units as they are."""
    left = 0.0
    for index in range(len(units)):
        unit = units[index]
        if unit.health > 0:
            left += unit.health + unit.shield + KILL_REWARD
    return left
