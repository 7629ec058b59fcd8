"""The record that holds one unit, and what every rule needs to know about it.

A battle is an array of these records from oldest to newest: allies, then enemies, each side in
creation order. Lengths are in map units and times in ticks; north is +y and east is +x.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.simulator.compiled import rule

Unit: TypeAlias = Any  # one UNIT record
Units: TypeAlias = NDArray[Any]  # UNIT records

TICKS_PER_STEP = 8
NOBODY = -1
ON_THE_GROUND, TALL, IN_THE_AIR = 1, 2, 4  # the bits of a unit's layer
RESOLUTION = 4096.0  # the game's lengths are multiples of 1 / RESOLUTION
OVERLAP = 0.0625  # units touch when their circles overlap by this much
CLEARANCE = 4 / RESOLUTION  # left between two units that were pushed apart

UNIT = np.dtype(
    [
        # Body
        ("x", "f8"),
        ("y", "f8"),
        ("radius", "f8"),
        ("health", "f8"),  # 0 once dead
        ("is_ally", "?"),
        ("kind", "i1"),  # its place in units.yaml
        ("type", "i1"),  # its place among the type bits
        ("layer", "i1"),
        # Orders
        ("has_goal", "?"),  # whether it walks to the goal while it has no target
        ("target", "i2"),  # a unit's index, or NOBODY
        ("is_commanded", "?"),  # the target was an order, not its own choice
        ("keeps_goal", "?"),  # it returns to the goal after each fight
        # Walking
        ("walking", "?"),
        ("sets_off", "?"),  # it has yet to take a step on its present way
        ("gives_up", "?"),  # it has run into a unit that stands on its goal
        ("jostled", "?"),  # its last step was changed by a unit
        ("at_wall", "?"),  # or by the terrain
        ("unsettled", "?"),  # it may overlap another unit
        ("step_x", "f8"),  # its velocity
        ("step_y", "f8"),
        ("way_x", "f8"),  # the point that it heads for in this tick
        ("way_y", "f8"),
        ("heading_x", "f8"),  # of length 1, before any detour
        ("heading_y", "f8"),
        ("last_x", "f8"),  # the direction of its last step
        ("last_y", "f8"),
        ("speed", "f8"),
        ("goal_x", "f8"),
        ("goal_y", "f8"),
        ("facing_x", "f8"),  # a vector of any length
        ("facing_y", "f8"),
        # Timers: ticks left
        ("cooldown", "f8"),
        ("wind_up_left", "i2"),
        ("recovery_left", "i2"),
        ("second_hit_left", "i2"),
        ("shield_delay_left", "i2"),
        ("beams_left", "i2"),
        # Attacks under way
        ("missile_target", "i2"),
        ("last_target", "i2"),  # of its last attack
        ("has_closed_in", "?"),  # it came within range, and now tolerates `range_slack`
        ("clawing", "?"),
        ("being_healed", "?"),
        ("alerted", "?"),  # it will choose a target again once its attack is over
        ("turn", "i2"),  # the unit that has this place in the order in which units act
        ("clock", "i4"),  # ticks, from a random start
        ("shield", "f8"),
        # The statistics of its type, from units.yaml
        ("max_health", "f4"),
        ("max_shield", "f4"),
        ("weapon_range", "f4"),
        ("range_slack", "f4"),
        ("scan_range", "f4"),
        ("inner_radius", "f4"),
        *((flag, "?") for flag in ("armoured", "light", "biological", "regenerates", "hits_air")),
        *((flag, "?") for flag in ("beams", "bursts", "claws", "heals")),
        *((ticks, "i1") for ticks in ("wind_up", "recovery", "second_hit_delay", "missile_delay")),
        ("armour", "f4"),
        ("damage", "f4"),
        ("bonus_against_armoured", "f4"),
        ("bonus_against_light", "f4"),
        ("missile_speed", "f4"),
        ("missile_start", "f4"),
        ("period", "f4"),
        ("cooldown_scale", "f4"),
        ("acceleration", "f4"),
        ("turn_acceleration", "f4"),
        # What SMAC lets an agent see and attack, between centres
        ("sight", "f4"),
        ("reach", "f4"),
        # An enemy's memory: a bit for each ally that it was called to fight, lately and before
        ("heard", "u8"),
        ("heard_before", "u8"),
        *((f"{slot}_call", "i2") for slot in ("first", "second")),  # the hitters it called about
        *((f"{slot}_call_until", "i4") for slot in ("first", "second")),  # by its clock
        # Where its missile is, or where its beams cross
        ("shot_x", "f8"),
        ("shot_y", "f8"),
        ("missile_wait", "i2"),
        ("sweep_x", "f4"),  # the direction of the first beam
        ("sweep_y", "f4"),
        ("marked", "u8", (2, 4)),  # [beam, tick]: a bit for each opponent that it passed over
        ("energy", "f8"),
        ("random_state", "u8"),
        # SMACv2's record of an enemy: the ally that first saw it, and where it last was
        ("spotter", "i2"),
        ("shown_x", "f4"),
        ("shown_y", "f4"),
    ],
    align=True,
)


@rule
def length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@rule
def direction(x: float, y: float) -> tuple[float, float]:
    """The vector at length 1, rounded as the game rounds it. Zero stays zero."""
    scale = RESOLUTION / max(length(x, y), 1e-9)
    return np.rint(x * scale) / RESOLUTION, np.rint(y * scale) / RESOLUTION


@rule
def rounded_down(value: float) -> float:
    """Contacts compare the lengths of steps, so the game's rounding decides who gives way."""
    return float(np.floor(value * RESOLUTION) / RESOLUTION)


@rule
def square_distance(unit: Unit, other: Unit) -> float:
    return float((other.x - unit.x) ** 2 + (other.y - unit.y) ** 2)


@rule
def is_within(unit: Unit, other: Unit, gap: float) -> bool:
    """Whether two units' edges are at most this far apart."""
    return bool(square_distance(unit, other) <= (gap + unit.radius + other.radius) ** 2)


@rule
def contact_distance(unit: Unit, other: Unit) -> float:
    """The distance between the centres of two units that touch."""
    return float(unit.radius + other.radius - OVERLAP)


@rule
def collide(unit: Unit, other: Unit) -> bool:
    return bool(unit.layer & other.layer)


@rule
def can_hit(unit: Unit, other: Unit) -> bool:
    return bool(unit.hits_air or other.layer != IN_THE_AIR)


@rule
def side_bit(index: int) -> np.uint64:
    """A side's units are consecutive and at most 64, so each gets a bit of its own."""
    return np.uint64(1) << np.uint64(index % 64)


@rule
def random_bits(unit: Unit) -> np.uint64:
    """A draw from the unit's own random stream (SplitMix64)."""
    unit.random_state += np.uint64(0x9E3779B97F4A7C15)
    return scrambled(unit.random_state)


@rule
def scrambled(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@rule
def uniform(unit: Unit, low: float, high: float) -> float:
    return low + (high - low) * float(random_bits(unit) >> np.uint64(11)) * 2.0**-53
