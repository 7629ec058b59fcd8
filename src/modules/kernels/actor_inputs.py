"""`InputMaker`'s features, for only the entities that each agent sees or can target."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sd_cql.modules.kernels.rows import Floats, Indices, inlined, kernel

_ZERO, _ONE = np.float32(0), np.float32(1)
_SEEN, _X, _Y, _DISTANCE, _FROM_CENTRE, _COVER = range(6)  # what is noted about each entity


class Columns(NamedTuple):
    """Of own, enemy and ally tokens, in that order. A column that the family lacks is -1."""

    observed: Indices  # [kind]: how many come from the observation
    present: Indices  # [kind]
    health: Indices  # [kind]
    offset: Indices  # [kind, 2]
    types: Indices  # of the own token
    shifts: Floats  # [kind, column]
    gain: float
    far: float
    n_fixed: int  # actions without a target
    attacks: bool


@kernel
def derive(
    columns: Columns,
    tokens: tuple[Floats, ...],
    available: NDArray[np.bool_],
    own: Floats,
    enemy: Floats,
    ally: Floats,
    slots: Indices,
    counts: Indices,
) -> None:
    """From [agent, entity, feature] tokens, fill in the other arrays of `PackedInputs`."""
    owns, enemies, allies = tokens
    of_enemies = np.zeros((6, enemies.shape[1]), np.float32)
    of_allies = np.zeros((6, allies.shape[1]), np.float32)
    has_places = columns.offset[1:].min() >= 0
    gain, far, fixed = np.float32(columns.gain), np.float32(columns.far), columns.n_fixed
    log_slots = np.log(np.arange(1, enemies.shape[1] + 1)).astype(np.float32) - np.float32(1.5)
    enemy_row = ally_row = 0
    for agent in range(len(own)):
        n_enemies = _look(columns, 1, enemies, agent, of_enemies)
        n_allies = _look(columns, 2, allies, agent, of_allies)
        n_in_reach, weakest = 0, far
        for slot in range(available.shape[1] - fixed):
            if available[agent, fixed + slot]:
                n_in_reach += 1
                weakest = min(weakest, enemies[agent, slot, columns.health[1]])

        own[agent, 0] = n_enemies > 0
        own[agent, 1] = (n_enemies - n_allies - 1) / (n_enemies + n_allies + 1)
        own[agent, 2], column = np.sqrt(n_allies) / 2 - 1, 3
        if columns.attacks:
            own[agent, 3], own[agent, 4], column = n_in_reach > 0, np.sqrt(n_in_reach) / 2, 5
        if has_places:
            _geometry(of_enemies, of_allies, n_allies, gain, far, own, agent, column)
        _centre(columns, 0, owns, agent, 0, own, agent)

        counts[agent, 0], counts[agent, 1] = -enemy_row, n_allies
        for slot in range(enemies.shape[1]):
            in_reach = columns.attacks and available[agent, fixed + slot]
            if of_enemies[_SEEN, slot]:
                enemy[enemy_row, 0], column = 1, 1 + len(columns.types)
                for each in range(len(columns.types)):
                    enemy[enemy_row, 1 + each] = owns[agent, 0, columns.types[each]]
                if columns.attacks:
                    enemy[enemy_row, column] = log_slots[slot]
                    if columns.health[1] >= 0:
                        excess = enemies[agent, slot, columns.health[1]] - weakest
                        enemy[enemy_row, column + 1] = in_reach * max(1 - 100 * excess, 0)
                    column += 1 + (columns.health[1] >= 0)
                for each in range(3 * has_places):
                    enemy[enemy_row, column + each] = of_enemies[_DISTANCE + each, slot]
                _centre(columns, 1, enemies, agent, slot, enemy, enemy_row)
            elif in_reach:
                enemy[enemy_row] = 0
            else:
                continue
            slots[enemy_row] = slot
            enemy_row += 1
        counts[agent, 0] += enemy_row

        for slot in range(allies.shape[1]):
            if of_allies[_SEEN, slot]:
                ally[ally_row, 0] = 1
                if min(columns.health[0], columns.health[2]) >= 0:
                    health = allies[agent, slot, columns.health[2]]
                    ally[ally_row, 1] = gain * (health - owns[agent, 0, columns.health[0]])
                _centre(columns, 2, allies, agent, slot, ally, ally_row)
                ally_row += 1


@inlined
def _look(columns: Columns, kind: int, tokens: Floats, agent: int, notes: Floats) -> int:
    """Note which entities are in sight, and where. Returns how many are."""
    count, present = 0, columns.present[kind]
    for slot in range(tokens.shape[1]):
        if present >= 0:
            is_seen = tokens[agent, slot, present] > 0
        else:
            is_seen = False
            for column in range(columns.observed[kind]):
                is_seen |= tokens[agent, slot, column] != 0
        notes[_SEEN, slot] = is_seen
        if columns.offset[kind, 0] >= 0:
            notes[_X, slot] = tokens[agent, slot, columns.offset[kind, 0]]
            notes[_Y, slot] = tokens[agent, slot, columns.offset[kind, 1]]
        count += is_seen
    return count


@inlined
def _centre(
    columns: Columns, kind: int, tokens: Floats, agent: int, slot: int, rows: Floats, row: int
) -> None:
    """Write a token to the end of a row."""
    first, gain = rows.shape[1] - tokens.shape[2], np.float32(columns.gain)
    for column in range(tokens.shape[2]):
        rows[row, first + column] = (
            gain * tokens[agent, slot, column] + columns.shifts[kind, column]
        )


@inlined
def _geometry(
    enemies: Floats,
    allies: Floats,
    n_allies: int,
    gain: np.float32,
    far: np.float32,
    own: Floats,
    agent: int,
    column: int,
) -> None:
    """Write the agent's four features from `column` on, and note each enemy's three."""
    centre_x = centre_y = _ZERO
    for ally in range(allies.shape[1]):
        centre_x += allies[_X, ally] / np.float32(n_allies + 1)
        centre_y += allies[_Y, ally] / np.float32(n_allies + 1)
        allies[_X, ally] += far * (_ONE - allies[_SEEN, ally])
    least = least_from_centre = far
    least_cover = np.float32(2)
    for slot in range(enemies.shape[1]):
        if enemies[_SEEN, slot]:
            x, y, from_allies = enemies[_X, slot], enemies[_Y, slot], far * far
            for ally in range(allies.shape[1]):
                square = (x - allies[_X, ally]) ** 2 + (y - allies[_Y, ally]) ** 2
                from_allies = min(from_allies, square)
            distance = np.sqrt(x * x + y * y)
            from_centre = np.sqrt((x - centre_x) ** 2 + (y - centre_y) ** 2)
            cover = min(max(np.float32(8) * (distance - np.sqrt(from_allies)), -_ONE), _ONE + _ONE)
            enemies[_DISTANCE, slot], enemies[_FROM_CENTRE, slot] = distance, from_centre
            enemies[_COVER, slot] = cover
            least, least_from_centre = min(least, distance), min(least_from_centre, from_centre)
            least_cover = min(least_cover, cover)
    n_nearest, nearest_x, nearest_y = 0, _ZERO, _ZERO
    for slot in range(enemies.shape[1]):
        if enemies[_SEEN, slot] and enemies[_DISTANCE, slot] == least:
            n_nearest += 1
            nearest_x, nearest_y = nearest_x + enemies[_X, slot], nearest_y + enemies[_Y, slot]
        enemies[_DISTANCE, slot] = 6 * (enemies[_DISTANCE, slot] - least) * enemies[_SEEN, slot]
        enemies[_FROM_CENTRE, slot] = (
            6 * (enemies[_FROM_CENTRE, slot] - least_from_centre) * enemies[_SEEN, slot]
        )
    own[agent, column] = 6 * (least - 0.6) * (n_nearest > 0)
    own[agent, column + 1] = gain * nearest_x / max(n_nearest, 1)
    own[agent, column + 2] = gain * nearest_y / max(n_nearest, 1)
    own[agent, column + 3] = 2 * least_cover * (n_nearest > 0)
