"""The game loop, and the compiled entry points that run it over a batch of battles."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import FULL_RETURN
from sd_cql.envs.smac.simulator.attacks import (
    advance_missile,
    count_down,
    regenerate_shield,
    use_weapon,
)
from sd_cql.envs.smac.simulator.compiled import kernel, rule
from sd_cql.envs.smac.simulator.enemy import look
from sd_cql.envs.smac.simulator.movement import move
from sd_cql.envs.smac.simulator.observation import write_observations, write_state
from sd_cql.envs.smac.simulator.orders import order_action
from sd_cql.envs.smac.simulator.unit import NOBODY, RESOLUTION, TICKS_PER_STEP, Units, length

KILL_REWARD = 10.0
WIN_REWARD = 200.0


@kernel
def play_actions(
    battles: Units,
    rosters: NDArray[np.int64],
    running: NDArray[np.int64],
    actions: NDArray[np.int64],
    reward: NDArray[np.float32],
    done: NDArray[np.bool_],
    won: NDArray[np.bool_],
) -> None:
    """Play one SMAC step in each running battle, and fill in its reward and outcome."""
    n_allies = actions.shape[1]
    for battle in running:
        units, roster = battles[battle], rosters[battle]
        for agent in range(n_allies):
            order_action(units[roster[agent]], actions[battle, agent], roster[n_allies:])
        allies, enemies = units[:n_allies], units[n_allies:]
        worth_before, full_worth = _worth(enemies)
        advance(units, np.int64(TICKS_PER_STEP))
        allies_left, enemies_left = _worth(allies)[0], _worth(enemies)[0]
        done[battle] = allies_left == 0 or enemies_left == 0
        won[battle] = allies_left > 0 and enemies_left == 0
        # As in SMAC, the absolute value turns regenerating shields into a reward.
        earned = abs(worth_before - enemies_left) + won[battle] * WIN_REWARD
        reward[battle] = earned * FULL_RETURN / (full_worth + WIN_REWARD)


@kernel
def observe(
    battles: Units,
    rosters: NDArray[np.int64],
    running: NDArray[np.int64],
    n_types: int,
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
        write_observations(units, roster, n_types, obs[battle], available[battle])
        write_state(units, roster, n_types, state[battle])
        for agent in range(n_allies):
            if actions[battle, agent] >= 0:
                state[battle, first_action + agent * n_actions + actions[battle, agent]] = 1.0


@rule
def advance(units: Units, ticks: int | np.int64) -> None:
    for _ in range(ticks):
        for index in range(len(units)):
            _act(units, index)
        move(units)
    for index in range(len(units)):
        unit = units[index]
        unit.x = np.rint(unit.x * RESOLUTION) / RESOLUTION
        unit.y = np.rint(unit.y * RESOLUTION) / RESOLUTION


@rule
def _act(units: Units, index: int) -> None:
    """One unit's turn in a tick: it attacks, stands or asks to walk."""
    unit = units[index]
    unit.walking = False
    if unit.missile_target != NOBODY:
        advance_missile(units, index)
    if unit.health <= 0:
        return
    regenerate_shield(unit)
    count_down(units, index)
    if unit.target != NOBODY and units[unit.target].health <= 0:
        unit.target = NOBODY
        unit.wind_up_left = 0
        unit.alerted = True
    if not unit.is_ally:
        look(units, index)
    must_stand = use_weapon(units, index)
    if not must_stand and unit.target == NOBODY and unit.has_goal:
        unit.has_goal = length(unit.goal_x - unit.x, unit.goal_y - unit.y) > unit.speed
    unit.walking = not must_stand and (unit.target != NOBODY or unit.has_goal)


@rule
def _worth(units: Units) -> tuple[float, float]:
    """The raw reward for destroying these units as they are, and as they were at the start."""
    left = full = 0.0
    for index in range(len(units)):
        unit = units[index]
        full += unit.max_health + unit.max_shield + KILL_REWARD
        if unit.health > 0:
            left += unit.health + unit.shield + KILL_REWARD
    return left, full
