"""Every target that each logged unit may have had, as rows for the networks.

A *turn* is one living unit in one step. Its *options* are its possible targets: the known one for
an ally, and for an enemy every unit that it may target, and nobody.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.envs.smac.world_model.compiled import compiled
from sd_cql.envs.smac.world_model.features import (
    FEATURES,
    N_FEATURES,
    describe,
    describe_bodies,
    look_around,
)
from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.units import (
    FIRST_ATTACK,
    HEALTH,
    NOBODY,
    UNIT,
    Floats,
    Integers,
    Physics,
    Units,
    X,
    Y,
    begin,
    follow_log,
    give_orders,
    possible_targets,
    whose_turn,
)


class Turns(NamedTuple):
    """Each is [turn], in order of time within an episode."""

    row: Integers
    unit: Integers
    previous: Integers  # the same unit's turn in the step before, or -1
    start: Integers  # its first option
    stop: Integers  # past its last option


class Options(NamedTuple):
    """Each is [option, ...]."""

    turn: Integers
    target: Integers
    previous: Integers  # the option with the same target in the previous turn, or -1
    kinds: Integers  # [option, 2]: the unit's and its target's
    features: Floats  # [option, feature]
    move: Floats  # [option, 2]: the logged displacement, ahead and left of this option's heading


def list_options(
    physics: Physics, logs: Logs, episodes: Integers, *, enemies: bool
) -> tuple[Turns, Options]:
    """The turns of these episodes' allies and, if `enemies`, of their enemies too."""
    n_units = logs.units.shape[1]
    living = (logs.units[logs.episodes.rows(episodes), :, HEALTH] > 0).sum(0)
    most = living[: logs.n_allies].sum() + enemies * living[logs.n_allies :].sum() * (n_units + 1)
    turns = Turns(*np.empty((5, living.sum()), np.int64))
    options = Options(
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty((most, 2), np.int64),
        np.empty((most, N_FEATURES), np.float32),
        np.empty((most, 2), np.float32),
    )
    n_turns, n_options = _fill(
        physics,
        logs.units,
        logs.kinds,
        logs.episodes.actions,
        logs.episodes.starts[episodes],
        logs.episodes.lengths[episodes],
        n_units if enemies else logs.n_allies,
        np.zeros(n_units, UNIT),
        np.empty(n_units, np.int64),
        turns,
        options,
        options.features.view(FEATURES)[:, 0],
    )
    filled: list[Any] = [each[:n_options] for each in options]
    return Turns(*(each[:n_turns] for each in turns)), Options(*filled)


@compiled
def _fill(
    physics: Physics,
    logged: Floats,
    kinds: Integers,
    actions: Integers,
    starts: Integers,
    lengths: Integers,
    n_listed: int,
    units: Units,
    last_turn: Integers,
    turns: Turns,
    options: Options,
    named: NDArray[Any],
) -> tuple[int, int]:
    n_allies, turn, option = actions.shape[1], 0, 0
    for episode in range(len(starts)):
        begin(units, n_allies, logged[starts[episode]], kinds[starts[episode]])
        last_turn[:] = -1
        for row in range(starts[episode], starts[episode] + lengths[episode]):
            give_orders(physics, units, n_allies, actions[row])
            for place in range(n_listed):
                # The order must vary as it does in imagination, since units see earlier moves.
                index = whose_turn(place, row * 7919 % 1009, n_allies, len(units))
                unit = units[index]
                if unit.health <= 0:
                    continue
                east, north = logged[row + 1, index, X] - unit.x, logged[row + 1, index, Y] - unit.y
                before, last_turn[index] = last_turn[index], turn
                turns.row[turn], turns.unit[turn], turns.previous[turn] = row, index, before
                turns.start[turn] = option
                first, stop = possible_targets(physics, units, n_allies, unit)
                around = look_around(physics, units, n_allies, index)
                for choice in range(stop - first + 1 if unit.is_enemy else 1):
                    target = first + choice - 1 if choice else unit.target
                    if choice and (units[target].health <= 0 or target == index):
                        continue
                    kind, head_x, head_y = describe(
                        physics,
                        units,
                        around,
                        index,
                        target,
                        options.features[option],
                        named[option],
                    )
                    describe_bodies(units, index, head_x, head_y, named[option])
                    options.turn[option], options.target[option] = turn, target
                    options.kinds[option, 0], options.kinds[option, 1] = unit.kind, kind
                    options.move[option, 0] = east * head_x + north * head_y
                    options.move[option, 1] = north * head_x - east * head_y
                    options.previous[option] = NOBODY
                    if unit.is_enemy and before >= 0:
                        for earlier in range(turns.start[before], turns.stop[before]):
                            if options.target[earlier] == target:
                                options.previous[option] = earlier
                    option += 1
                turns.stop[turn] = option
                turn += 1
                # As in an imagined step, later units know this one's move.
                if logged[row + 1, index, HEALTH] > 0:
                    unit.move_x, unit.move_y = east, north
                elif unit.action >= FIRST_ATTACK:
                    unit.move_x = unit.move_y = 0
            follow_log(units, logged[row + 1])
    return turn, option
