"""One imagined step: allies act, then enemies, and then all hits and moves take effect."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.compiled import compiled, inlined
from sd_cql.envs.smac.world_model.features import (
    N_FOR_PICKER,
    Around,
    describe,
    describe_bodies,
    look_around,
)
from sd_cql.envs.smac.world_model.units import (
    MOST_HITS,
    NEXT_PHASE,
    NOBODY,
    PHASES,
    SPLASH_CELL,
    SPLASH_CELLS,
    Floats,
    Integers,
    Physics,
    Unit,
    Units,
    begin,
    finish_step,
    follow_log,
    give_orders,
    length,
    possible_targets,
    splash_cell,
    whose_turn,
)
from sd_cql.utils.vectors import if_less, load, store, total

WIDTH, PICKER_WIDTH = 48, 24
GAITS = 3  # Gaussians of displacement, besides standing still
# Where each group of the unit network's outputs starts.
HIT_LOGITS = 0  # [phase, hits - 1], relative to no hit
GAIT_LOGITS = HIT_LOGITS + PHASES * MOST_HITS  # [whether it hit, gait], relative to standing
GAIT_SHAPES = GAIT_LOGITS + 2 * GAITS  # [gait]: mean ahead and left, then their log deviations
KEEP_LOGIT = GAIT_SHAPES + 4 * GAITS
N_OUTPUTS = KEEP_LOGIT + 1
_SPLASH_REACH = SPLASH_CELLS * SPLASH_CELL * 2**0.5
_ZERO = np.float32(0)


class Weights(NamedTuple):
    """The two networks as arrays, with the width as the last axis.

    A first layer's bias is [own kind, target's kind, width].
    """

    first: Floats
    first_bias: Floats
    second: Floats
    second_bias: Floats
    output: Floats
    output_bias: Floats
    picker: Floats
    picker_bias: Floats
    picker_output: Floats


class Scratch(NamedTuple):
    """Working memory, since compiled code allocates none."""

    row: Floats  # [feature]
    named: NDArray[Any]  # [1]: the same memory, as FEATURES
    hidden: Floats  # [1, WIDTH]
    logits: Floats


@compiled
def begin_battles(battles: Units, n_allies: int, openings: Floats, kinds: Integers) -> None:
    for battle in range(len(battles)):
        begin(battles[battle], n_allies, openings[battle], kinds[battle])


@compiled
def step_battles(
    physics: Physics,
    weights: Weights,
    scratch: Scratch,
    battles: Units,
    running: Integers,
    actions: Integers,
    following: Floats,
    predicted: Floats,
    seed: int,
) -> None:
    """Imagine one step of each running battle, from `actions`, [battle, ally].

    With `following`, the logs' next rows, the step is only written to `predicted`, and the battle
    goes on as logged. Both are [battle, unit, column], or empty.
    """
    np.random.seed(seed)
    n_allies = actions.shape[1]
    for battle in running:
        units = battles[battle]
        give_orders(physics, units, n_allies, actions[battle])
        shift = int(np.random.random() * 1000)
        for turn in range(len(units)):
            index = whose_turn(turn, shift, n_allies, len(units))
            if units[index].health > 0:
                _act(physics, weights, scratch, units, n_allies, index)
        _withdraw_lost_hits(physics, units, n_allies)
        _push_apart(physics, units)
        _regrow(physics, units)
        if len(following):
            for index in range(len(units)):
                unit, row = units[index], predicted[battle, index]
                row[0], row[1] = unit.x + unit.move_x, unit.y + unit.move_y
                row[2], row[3] = unit.next_health, unit.next_shield
            follow_log(units, following[battle])
        else:
            finish_step(units)


@inlined
def _act(
    physics: Physics, weights: Weights, scratch: Scratch, units: Units, n_allies: int, index: int
) -> None:
    """Settle one unit's target, and draw its hits and its displacement."""
    unit = units[index]
    may_pick, around = unit.is_enemy, look_around(physics, units, n_allies, index)
    while True:
        kind, head_x, head_y = describe(
            physics, units, around, index, unit.target, scratch.row, scratch.named[0]
        )
        describe_bodies(units, index, head_x, head_y, scratch.named[0])
        _hidden_layers(weights, scratch, unit.kind, kind)
        if not may_pick:
            break
        is_gone = unit.target != NOBODY and units[unit.target].next_health <= 0
        keep = 1 / (1 + np.exp(-_output(weights, scratch, KEEP_LOGIT)))
        if unit.time > 0 and not is_gone and np.random.random() < keep:
            break
        picked, may_pick = _pick(physics, weights, scratch, units, n_allies, index, around), False
        if picked == unit.target:
            break
        unit.target = picked

    if unit.target != NOBODY:
        first = HIT_LOGITS + MOST_HITS * unit.phase
        unit.hits = _draw_output(weights, scratch, first, physics.most_hits[unit.kind])
    _draw_move(physics, weights, scratch, unit, head_x, head_y)
    if unit.hits and (units[unit.target].next_health <= 0 or _dies_first(physics, unit)):
        unit.hits = 0
    unit.phase = NEXT_PHASE[unit.phase, unit.hits]
    _strike(physics, units, n_allies, index)


@inlined
def _pick(
    physics: Physics,
    weights: Weights,
    scratch: Scratch,
    units: Units,
    n_allies: int,
    index: int,
    around: Around,
) -> int:
    """Draw a target, or NOBODY, from the picker's softmax."""
    unit = units[index]
    first, stop = possible_targets(physics, units, n_allies, unit)
    for choice in range(stop - first + 1):
        target = first + choice - 1 if choice else NOBODY
        score = np.float32(-1e4)
        if target == NOBODY or (units[target].next_health > 0 and target != index):
            kind, _, _ = describe(
                physics, units, around, index, target, scratch.row, scratch.named[0]
            )
            score = _pick_logit(weights, scratch, unit.kind, kind)
        scratch.logits[choice] = score
    choice = _draw(scratch.logits, stop - first + 1)
    return first + choice - 1 if choice else NOBODY


@inlined
def _draw_move(
    physics: Physics, weights: Weights, scratch: Scratch, unit: Unit, head_x: float, head_y: float
) -> None:
    gait = _draw_output(weights, scratch, GAIT_LOGITS + GAITS * (unit.hits > 0), GAITS)
    ahead = left = 0.0
    if gait:
        shape = GAIT_SHAPES + 4 * (gait - 1)
        ahead, left = _output(weights, scratch, shape), _output(weights, scratch, shape + 1)
        ahead += np.exp(min(_output(weights, scratch, shape + 2), 2)) * np.random.randn()
        left += np.exp(min(_output(weights, scratch, shape + 3), 2)) * np.random.randn()
    slower = min(physics.speed[unit.kind] / (length(ahead, left) + 1e-6), 1)
    unit.move_x = slower * (ahead * head_x - left * head_y)
    unit.move_y = slower * (ahead * head_y + left * head_x)


@inlined
def _dies_first(physics: Physics, unit: Unit) -> bool:
    """Whether a unit that dies in this step loses its hit."""
    return bool(unit.next_health <= 0 and np.random.random() > physics.last_hit[0])


@inlined
def _withdraw_lost_hits(physics: Physics, units: Units, n_allies: int) -> None:
    """Allies struck before it was known which of them die. Deal the damage anew if one lost it."""
    any_lost = False
    for index in range(n_allies):
        unit = units[index]
        if unit.hits and not physics.explodes[unit.kind] and _dies_first(physics, unit):
            unit.hits, any_lost = 0, True
    if any_lost:
        for index in range(len(units)):
            unit = units[index]
            unit.next_health, unit.next_shield = unit.health, unit.shield
        for index in range(len(units)):
            _strike(physics, units, n_allies, index)


@inlined
def _strike(physics: Physics, units: Units, n_allies: int, index: int) -> None:
    unit = units[index]
    if not unit.hits:
        return
    target = units[unit.target]
    if target.next_health > 0:
        _damage(physics, unit, target, unit.hits)
    for each in range(*possible_targets(physics, units, n_allies, unit)):
        other = units[each]
        is_close = (other.x - target.x) ** 2 + (other.y - target.y) ** 2 < _SPLASH_REACH**2
        if is_close and each != unit.target and other.next_health > 0:
            along, across = splash_cell(unit, target, other)
            if max(along, across) < SPLASH_CELLS and physics.splash[unit.kind, along, across]:
                _damage(physics, unit, other, physics.splash[unit.kind, along, across] * unit.hits)
    if physics.explodes[unit.kind]:
        unit.next_health = 0


@inlined
def _damage(physics: Physics, unit: Unit, other: Unit, hits: float) -> None:
    """The shield takes what it can, and health the rest."""
    if other.next_shield > 0 and not physics.heals[unit.kind]:
        per_hit = physics.shield_damage[unit.kind, other.kind]
        absorbed = min(hits, other.next_shield / per_hit)
        other.next_shield = 0 if absorbed < hits else max(other.next_shield - hits * per_hit, 0)
        hits -= absorbed
    health = other.next_health - hits * physics.health_damage[unit.kind, other.kind]
    other.next_health = min(health, 1) if health > 1e-3 else 0


@inlined
def _push_apart(physics: Physics, units: Units) -> None:
    """Shorten or bend the moves that would end inside another body. Standing units hold."""
    for _ in range(2):
        for index in range(len(units)):
            unit = units[index]
            if unit.next_health <= 0 or (unit.move_x == 0 and unit.move_y == 0):
                continue
            for each in range(len(units)):
                other = units[each]
                east = unit.x + unit.move_x - other.x - other.move_x
                north = unit.y + unit.move_y - other.y - other.move_y
                spacing = physics.spacing[unit.kind, other.kind]
                if east**2 + north**2 < spacing**2 and each != index and other.next_health > 0:
                    gives_way = other.move_x != 0 or other.move_y != 0
                    push = (spacing / (length(east, north) + 1e-4) - 1) / (1 + gives_way)
                    unit.move_x += push * east
                    unit.move_y += push * north
                    other.move_x -= gives_way * push * east
                    other.move_y -= gives_way * push * north


@inlined
def _regrow(physics: Physics, units: Units) -> None:
    for index in range(len(units)):
        unit = units[index]
        if unit.health > 0 and unit.next_health >= unit.health and unit.next_shield >= unit.shield:
            unit.next_health = min(unit.next_health + physics.health_regrowth[unit.kind], 1)
            if unit.calm + 1 >= physics.shield_delay[0]:
                unit.next_shield = min(unit.next_shield + physics.shield_regrowth[unit.kind], 1)


@inlined
def _hidden_layers(weights: Weights, scratch: Scratch, kind: int, target_kind: int) -> None:
    first = load(weights.first_bias[kind], target_kind, 0, WIDTH)
    for each in range(len(scratch.row)):
        first += load(weights.first, each, 0, WIDTH) * scratch.row[each]
    store(scratch.hidden, 0, 0, if_less(first, 0.0, 0.0, first))
    second = load(weights.second_bias, 0, 0, WIDTH)
    for each in range(WIDTH):
        second += load(weights.second, each, 0, WIDTH) * scratch.hidden[0, each]
    store(scratch.hidden, 0, 0, if_less(second, 0.0, 0.0, second))


@inlined
def _pick_logit(weights: Weights, scratch: Scratch, kind: int, target_kind: int) -> Any:
    hidden = load(weights.picker_bias[kind], target_kind, 0, PICKER_WIDTH)
    for each in range(N_FOR_PICKER):
        hidden += load(weights.picker, each, 0, PICKER_WIDTH) * scratch.row[each]
    return total(
        if_less(hidden, 0.0, 0.0, hidden) * load(weights.picker_output, 0, 0, PICKER_WIDTH)
    )


@inlined
def _output(weights: Weights, scratch: Scratch, number: int) -> Any:
    """One output of the unit network. A step needs only a few of them."""
    products = load(weights.output, number, 0, WIDTH) * load(scratch.hidden, 0, 0, WIDTH)
    return total(products) + weights.output_bias[number]


@inlined
def _draw_output(weights: Weights, scratch: Scratch, first: int, count: int) -> int:
    """Draw from 0, whose logit is 0, and the `count` choices whose logits start at `first`."""
    scratch.logits[0] = 0
    for choice in range(count):
        scratch.logits[choice + 1] = _output(weights, scratch, first + choice)
    return _draw(scratch.logits, count + 1)


@inlined
def _draw(logits: Floats, count: int) -> int:
    """Draw from the softmax of the first `count` logits, which it overwrites."""
    top, summed = logits[0], _ZERO
    for choice in range(count):
        top = max(top, logits[choice])
    for choice in range(count):
        summed += np.exp(logits[choice] - top)
        logits[choice] = summed
    drawn = np.random.random() * summed
    for choice in range(count - 1):
        if drawn < logits[choice]:
            return choice
    return count - 1
