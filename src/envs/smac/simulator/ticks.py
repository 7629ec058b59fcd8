"""The game loop: in each tick the units act in a random order, shots fly, and then all move."""

import math

import numpy as np

from sd_cql.envs.smac.simulator.attacks import advance_missile, count_down, use_weapon
from sd_cql.envs.smac.simulator.compiled import rule
from sd_cql.envs.smac.simulator.damage import regenerate
from sd_cql.envs.smac.simulator.enemy import look, reconsider
from sd_cql.envs.smac.simulator.healing import tend
from sd_cql.envs.smac.simulator.movement import move
from sd_cql.envs.smac.simulator.splash import advance_beams, burst_the_dead, fire_at_will
from sd_cql.envs.smac.simulator.unit import NOBODY, RESOLUTION, Units, random_bits
from sd_cql.envs.smac.simulator.world import World


@rule
def advance(world: World, units: Units, ticks: int | np.int64) -> None:
    count = _load(world, units)
    for _ in range(ticks):
        for place in range(count):
            if units[world.order[place]].health > 0:
                _act(world, units, world.order[place])
        for index in range(len(units) if world.has_shots else 0):
            if units[index].missile_target != NOBODY:
                advance_missile(world, units, index)
            if units[index].beams_left > 0:
                advance_beams(world, units, index)
        if world.has_banelings:
            burst_the_dead(world, units)
        move(world, units, count)
        _shuffle(world, units, count)
    for index in range(len(units)):
        unit = units[index]
        unit.turn = world.order[index]
        unit.x = np.rint(unit.x * RESOLUTION) / RESOLUTION
        unit.y = np.rint(unit.y * RESOLUTION) / RESOLUTION


@rule
def _load(world: World, units: Units) -> int:
    """Fill the world's tables for this battle. Returns the number of the living, who come first."""
    count, last = 0, len(units)
    for index in range(len(units)):
        unit = units[index]
        world.xs[index] = unit.x if unit.health > 0 else math.inf
        world.ys[index], world.radii[index] = unit.y, unit.radius
        if units[unit.turn].health > 0:
            world.order[count] = unit.turn
            count += 1
        else:
            last -= 1
            world.order[last] = unit.turn
    return count


@rule
def _shuffle(world: World, units: Units, count: int) -> None:
    """One after the other, each unit moves to the front of the order if it wins a coin toss."""
    coins = random_bits(units[0]), random_bits(units[0])
    winners = losers = 0
    for place in range(count):
        index = world.order[place]
        wins = int(coins[index // 64] >> np.uint64(index % 64) & np.uint64(1))
        world.queue[winners] = world.due[losers] = index
        winners, losers = winners + wins, losers + 1 - wins
    for place in range(count):
        winner, loser = world.queue[max(winners - 1 - place, 0)], world.due[max(place - winners, 0)]
        world.order[place] = winner if place < winners else loser


@rule
def _act(world: World, units: Units, index: int) -> None:
    """One unit's turn: it attacks, stands or asks to walk."""
    unit = units[index]
    unit.clock += 1
    if unit.heals:
        tend(world, units, index)
        return
    regenerate(unit)
    count_down(world, units, index)
    if unit.target != NOBODY and units[unit.target].health <= 0 and unit.recovery_left == 0:
        unit.target, unit.wind_up_left, unit.is_commanded = NOBODY, 0, False
        unit.sets_off = unit.alerted = True
    if unit.gives_up:
        unit.has_goal = unit.gives_up = False
    if not unit.is_ally:
        reconsider(world, units, index)
    elif unit.beams and not (unit.is_commanded or unit.has_goal):
        fire_at_will(units, index)
    walks = not use_weapon(world, units, index) and unit.speed > 0
    if walks and unit.target == NOBODY:
        walks = unit.has_goal = unit.has_goal and (unit.goal_x != unit.x or unit.goal_y != unit.y)
    unit.sets_off |= walks and not unit.walking
    unit.walking = walks
    if not unit.is_ally:
        look(world, units, index)
