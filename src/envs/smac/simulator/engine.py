"""The game loop, and the compiled entry points that run it over a batch of battles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.scenarios import FULL_RETURN
from sd_cql.envs.smac.simulator.attacks import advance_missile, count_down, use_weapon
from sd_cql.envs.smac.simulator.compiled import kernel, rule
from sd_cql.envs.smac.simulator.damage import regenerate
from sd_cql.envs.smac.simulator.enemy import look
from sd_cql.envs.smac.simulator.healing import tend
from sd_cql.envs.smac.simulator.movement import move
from sd_cql.envs.smac.simulator.observation import write_observations, write_state
from sd_cql.envs.smac.simulator.orders import order_action
from sd_cql.envs.smac.simulator.splash import burst_the_dead, land_beams, nearest_in_range
from sd_cql.envs.smac.simulator.unit import NOBODY, RESOLUTION, TICKS_PER_STEP, Units, length
from sd_cql.envs.smac.simulator.world import World, Worlds

KILL_REWARD = 10.0
WIN_REWARD = 200.0


@kernel
def play_actions(
    worlds: Worlds,
    battles: Units,
    rosters: NDArray[np.int64],
    running: NDArray[np.int64],
    actions: NDArray[np.int64],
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
        worth_before, full_worth = _worth(enemies)
        advance(world, units, np.int64(TICKS_PER_STEP))
        done[battle] = not (_can_fight(allies) and _can_fight(enemies))
        won[battle] = done[battle] and _can_fight(allies)
        # SMAC's absolute value turns what the enemy regains into a reward; SMACv2 pays nothing.
        lost = worth_before - _worth(enemies)[0]
        earned = (abs(lost) if world.gains_pay else max(lost, 0.0)) + won[battle] * WIN_REWARD
        reward[battle] = earned * FULL_RETURN / (full_worth + WIN_REWARD)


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
def advance(world: World, units: Units, ticks: int | np.int64) -> None:
    for _ in range(ticks):
        for index in range(len(units)):
            _act(units, index, world.hunt)
        if world.has_banelings:
            burst_the_dead(units)
        move(world, units)
    for index in range(len(units)):
        unit = units[index]
        unit.x = np.rint(unit.x * RESOLUTION) / RESOLUTION
        unit.y = np.rint(unit.y * RESOLUTION) / RESOLUTION


@rule
def _act(units: Units, index: int, hunt: bool) -> None:
    """One unit's turn in a tick: it attacks, stands or asks to walk."""
    unit = units[index]
    unit.walking = False
    if unit.beams_left > 0:
        land_beams(units, index)
    if unit.missile_target != NOBODY:
        advance_missile(units, index)
    if unit.health <= 0:
        return
    if unit.heals:
        tend(units, index, hunt)
        return
    regenerate(unit)
    count_down(units, index)
    if unit.target != NOBODY and units[unit.target].health <= 0:
        unit.target = NOBODY
        unit.wind_up_left = 0
        unit.alerted = True
    if not unit.is_ally:
        look(units, index, hunt)
    elif unit.beams and unit.target == NOBODY and not unit.has_goal:
        unit.target = nearest_in_range(units, index)
    must_stand = use_weapon(units, index)
    if not must_stand and unit.target == NOBODY and unit.has_goal:
        unit.has_goal = length(unit.goal_x - unit.x, unit.goal_y - unit.y) > unit.speed
    can_walk = not must_stand and unit.speed > 0
    unit.walking = can_walk and (unit.target != NOBODY or unit.has_goal)


@rule
def _can_fight(units: Units) -> bool:
    """A side that has only medivacs left has lost."""
    fighters = 0
    for index in range(len(units)):
        fighters += units[index].health > 0 and not units[index].heals
    return fighters > 0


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
