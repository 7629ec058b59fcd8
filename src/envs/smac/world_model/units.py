"""What the model keeps about a unit and about its kind, for logged and imagined battles alike.

A battle is an array of units: the allies, then the enemies. A unit's *kind* is its type on its
side. Distances are measured in steps of a walking unit, and health and shields in shares of the
unit's maximum.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.compiled import inlined

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Unit = Any  # a record of UNIT
Units = NDArray[Any]

STOP, FIRST_MOVE, FIRST_ATTACK = 1, 2, 6
DIRECTIONS = np.array([[0, 0], [0, 0], [0, 1], [0, -1], [1, 0], [-1, 0]], np.float32)  # by action
NOBODY = -1
X, Y, HEALTH, SHIELD, COOLDOWN = range(5)  # the columns of a logged unit

# A weapon's phase: one hit last step; a second or double hit last step; 2, 3, 4, 5+ steps since.
PHASES, RESTED = 6, 5
MOST_HITS = 2
NEXT_PHASE = np.array([[2, 1, 1], [2, 0, 1], [3, 0, 1], [4, 0, 1], [5, 0, 1], [5, 0, 1]])  # by hits
SPLASH_CELLS, SPLASH_CELL = 5, 0.45  # the grid around a target, in each direction

_NUMBERS = (
    *("x", "y", "health", "shield"),
    *("last_x", "last_y"),  # the displacement in the last step
    *("move_x", "move_y"),  # what is known so far of the displacement in this step
    *("next_health", "next_shield"),  # after the hits so far in this step
    *("goal_x", "goal_y"),  # where an enemy marches: the allies' mean starting point
)
_COUNTS = (
    *("kind", "action", "target", "phase", "hits", "time"),
    "calm",  # steps since it was last hurt
)
UNIT = np.dtype(
    [(name, np.float32) for name in _NUMBERS]
    + [(name, np.int32) for name in _COUNTS]
    + [(name, np.bool_) for name in ("is_enemy", "repeats_action", "team_was_hurt")],
    align=True,
)


class Physics(NamedTuple):
    """The constants that are measured from the logs. Tables of two kinds are [attacker, target]."""

    health_damage: Floats  # [kind, kind], of one hit; negative for a heal
    shield_damage: Floats  # [kind, kind]
    shield_worth: Floats  # [kind]: the health that takes as many hits as a full shield
    most_hits: Integers  # [kind], in one step
    heals: NDArray[np.bool_]  # [kind]: its targets are on its own side
    explodes: NDArray[np.bool_]  # [kind]: it dies of its own hit
    splash: Floats  # [kind, along, across]: the share of a hit that a bystander takes
    last_hit: Floats  # [1]: the probability that a dying unit's hit lands
    health_regrowth: Floats  # [kind], in one step
    shield_regrowth: Floats  # [kind]
    shield_delay: Floats  # [1]: calm steps before a shield regrows
    spacing: Floats  # [kind, kind]: the least distance between two bodies
    speed: Floats  # [kind]: the longest displacement
    sight: Floats  # [kind]
    reach: Floats  # [kind]: the distance within which an attack can be ordered
    knots: Floats  # distances between which the networks' distance ramps rise
    area: Floats  # [2, 2]: the lowest and highest x and y from which an ally can walk on
    scale: Floats  # [2]: from the model's x and y to the state's
    own_position: Floats  # [2, 2]: slope and offset from the model's x and y to an observation's


@inlined
def length(x: float, y: float) -> Any:
    return np.sqrt(np.float32(x * x + y * y))


@inlined
def worth(physics: Physics, unit: Unit) -> Any:
    """Health and shield as one number."""
    return unit.health + physics.shield_worth[unit.kind] * unit.shield


@inlined
def possible_targets(physics: Physics, units: Units, n_allies: int, unit: Unit) -> tuple[int, int]:
    """The range of units that this one may target."""
    return (0, n_allies) if unit.is_enemy != physics.heals[unit.kind] else (n_allies, len(units))


@inlined
def whose_turn(turn: int, shift: int, n_allies: int, n_units: int) -> int:
    """Allies act before enemies. `shift` rotates each side, so that no unit is always first."""
    first, count = (0, n_allies) if turn < n_allies else (n_allies, n_units - n_allies)
    return first + (turn + shift) % count


@inlined
def begin(units: Units, n_allies: int, opening: Floats, kinds: Integers) -> None:
    """Set up a battle from its first row, [unit, column]. A unit without health is absent."""
    goal_x = goal_y = present = 0.0
    for index in range(n_allies):
        if opening[index, HEALTH] > 0:
            goal_x, goal_y = goal_x + opening[index, X], goal_y + opening[index, Y]
            present += 1
    for index in range(len(units)):
        unit = units[index]
        unit.x, unit.y = opening[index, X], opening[index, Y]
        unit.health, unit.shield = opening[index, HEALTH], opening[index, SHIELD]
        unit.goal_x, unit.goal_y = goal_x / present, goal_y / present
        unit.kind, unit.is_enemy = kinds[index], index >= n_allies
        unit.target, unit.phase, unit.calm = NOBODY, RESTED, 99
        unit.last_x = unit.last_y = 0
        unit.action = unit.time = 0
        unit.team_was_hurt = False


@inlined
def give_orders(physics: Physics, units: Units, n_allies: int, actions: Integers) -> None:
    """Start a step. An ally's target is the last unit that it was told to attack."""
    for index in range(len(units)):
        unit = units[index]
        unit.move_x, unit.move_y = unit.last_x, unit.last_y
        unit.next_health, unit.next_shield, unit.hits = unit.health, unit.shield, 0
        if index < n_allies:
            action = actions[index]
            unit.repeats_action, unit.action = action == unit.action, action
            if action < FIRST_ATTACK:
                unit.move_x, unit.move_y = DIRECTIONS[action, 0], DIRECTIONS[action, 1]
            else:
                first, stop = possible_targets(physics, units, n_allies, unit)
                unit.target = min(first + action - FIRST_ATTACK, stop - 1)
        if unit.target != NOBODY and units[unit.target].health <= 0:
            unit.target = NOBODY


@inlined
def finish_step(units: Units) -> None:
    """Make each unit's `move` and `next` values its present ones."""
    an_enemy_was_hurt = False
    for index in range(len(units)):
        unit = units[index]
        is_hurt = unit.next_health < unit.health or unit.next_shield < unit.shield
        an_enemy_was_hurt |= is_hurt and unit.is_enemy
        unit.calm = 0 if is_hurt else unit.calm + 1
        lives = unit.next_health > 0
        unit.health, unit.shield = unit.next_health * lives, unit.next_shield * lives
        unit.last_x, unit.last_y = unit.move_x * lives, unit.move_y * lives
        unit.x += unit.last_x
        unit.y += unit.last_y
        unit.time += 1
    for index in range(len(units)):
        units[index].team_was_hurt |= an_enemy_was_hurt and units[index].is_enemy


@inlined
def follow_log(units: Units, row: Floats) -> None:
    """End this step as the log's next row, [unit, column], says."""
    for index in range(len(units)):
        unit = units[index]
        unit.move_x, unit.move_y = row[index, X] - unit.x, row[index, Y] - unit.y
        unit.next_health, unit.next_shield = row[index, HEALTH], row[index, SHIELD]
    finish_step(units)


@inlined
def splash_cell(attacker: Unit, target: Unit, bystander: Unit) -> tuple[int, int]:
    """Where a bystander stands from the target, along the line of fire and across it."""
    aim_x, aim_y = target.x - attacker.x, target.y - attacker.y
    east, north = bystander.x - target.x, bystander.y - target.y
    scale = 1 / (SPLASH_CELL * (length(aim_x, aim_y) + 1e-6))
    along, across = east * aim_x + north * aim_y, north * aim_x - east * aim_y
    return int(abs(along) * scale), int(abs(across) * scale)
