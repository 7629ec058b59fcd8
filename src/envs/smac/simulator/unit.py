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
OVERLAP = 0.0625  # units touch when their circles overlap by this much
CLEARANCE = 0.001  # left between two units that were pushed apart
RESOLUTION = 4096.0  # the game reports positions as multiples of 1 / RESOLUTION

UNIT = np.dtype(
    [
        # Body
        ("x", "f8"),
        ("y", "f8"),
        ("radius", "f8"),
        ("health", "f8"),  # 0 once dead
        ("is_ally", "?"),
        ("type", "i1"),  # its place among the type bits
        ("layer", "i1"),
        # Orders
        ("target", "i2"),  # a unit's index, or NOBODY
        ("has_goal", "?"),  # whether it walks to the goal while it has no target
        # Walking
        ("walking", "?"),
        ("stalled", "?"),  # it loses this tick's step
        ("start_x", "f8"),  # of this tick
        ("start_y", "f8"),
        ("heading_x", "f8"),
        ("heading_y", "f8"),
        ("side", "f8"),  # of its last detour: 1 for left, -1 for right, 0 for none
        ("speed", "f8"),  # a flyer's changes, up to top_speed
        ("goal_x", "f8"),
        ("goal_y", "f8"),
        ("facing_x", "f8"),
        ("facing_y", "f8"),
        # Timers: ticks left
        ("cooldown", "f8"),
        ("wind_up_left", "i2"),
        ("recovery_left", "i2"),
        ("second_hit_left", "i2"),
        ("shield_delay_left", "i2"),
        ("look_left", "i2"),
        ("alerted", "?"),
        # Attacks under way
        ("second_hit_target", "i2"),
        ("missile_target", "i2"),
        ("missile_x", "f8"),
        ("missile_y", "f8"),
        ("marked", "u8"),  # a bit for each opponent that its beams will hit
        ("beams_left", "i2"),
        ("clawing", "?"),
        ("shield", "f8"),
        ("energy", "f8"),
        ("being_healed", "?"),
        ("random_state", "u8"),
        # The statistics of its type, from units.yaml
        ("max_health", "f4"),
        ("max_shield", "f4"),
        ("armour", "f4"),
        ("damage", "f4"),
        ("bonus_against_armoured", "f4"),
        ("missile_speed", "f4"),
        ("weapon_range", "f4"),
        ("scan_range", "f4"),
        ("period", "f4"),
        ("cooldown_scale", "f4"),
        ("wind_up", "i1"),
        ("recovery", "i1"),
        ("second_hit_delay", "i1"),
        ("bonus_against_light", "f4"),
        ("top_speed", "f8"),
        ("acceleration", "f8"),
        *((flag, "?") for flag in ("armoured", "light", "biological", "regenerates", "hits_air")),
        *((flag, "?") for flag in ("beams", "bursts", "claws", "heals", "no_range_slack")),
        # What SMAC lets an agent see and attack, between centres
        ("sight", "f8"),
        ("reach", "f8"),
    ],
    align=True,
)


@rule
def length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@rule
def gap(unit: Unit, other: Unit) -> float:
    """The distance between two units' edges."""
    return float(length(other.x - unit.x, other.y - unit.y) - unit.radius - other.radius)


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
def rotated(x: float, y: float, angle: float) -> tuple[float, float]:
    """The vector turned to the left by an angle in radians."""
    cosine, sine = math.cos(angle), math.sin(angle)
    return x * cosine - y * sine, x * sine + y * cosine


@rule
def uniform(unit: Unit, low: float, high: float) -> float:
    """A draw from the unit's own random stream (SplitMix64)."""
    unit.random_state += np.uint64(0x9E3779B97F4A7C15)
    bits = unit.random_state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * float(bits >> np.uint64(11)) * 2.0**-53
