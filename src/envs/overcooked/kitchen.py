"""What the cooks observe. Recorded games and played ones go through the same code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from sd_cql.envs.overcooked.tasks import ITEMS, LAYOUT

Pair = tuple[int, int]  # x and y, which grows to the south
HEADINGS = ((0, -1), (0, 1), (1, 0), (-1, 0))  # north, south, east, west
FULL_POT, COOKING_TIME = 3, 20
_ONION, _DISH, _SOUP = 1, 2, 3
_CODES = {None: 0} | {name: code for code, name in enumerate(ITEMS, 1)}
_CELLS = 4  # in one unit of a position


class Cook(NamedTuple):
    position: Pair
    heading: Pair
    holds: str | None


class Item(NamedTuple):
    """What lies on a counter or in a pot."""

    position: Pair
    name: str
    onions: int = 0  # in a soup
    cooked: int = 0  # steps


class Moment(NamedTuple):
    cooks: Sequence[Cook]
    items: Sequence[Item]


class Kitchen:
    """A pose is a floor cell and a heading. A station is any other cell."""

    def __init__(self, terrain: Sequence[Sequence[str]]) -> None:
        """By row: a space for floor, X a counter, P a pot, O and D supplies, and S for serving."""
        kinds = {(x, y): kind for y, row in enumerate(terrain) for x, kind in enumerate(row)}
        poses = [(cell, way) for cell, kind in kinds.items() if kind == " " for way in HEADINGS]
        stations = [cell for cell, kind in kinds.items() if kind != " "]
        self._poses = {pose: number for number, pose in enumerate(poses)}
        self._stations = {cell: number for number, cell in enumerate(stations)}
        self._kinds = np.array([kinds[cell] for cell in stations])
        self._cells = np.array([cell for cell, _ in poses])  # [pose, axis]
        self._after = np.array(  # [pose, move]; a move towards a station only turns
            [
                [self._poses.get((_ahead(cell, w), w), self._poses[cell, w]) for w in HEADINGS]
                for cell, _ in poses
            ]
        )
        self._faces = np.array([[_ahead(*pose) == cell for cell in stations] for pose in poses])
        links = np.zeros((len(poses), len(poses)))
        np.put_along_axis(links, self._after, 1, axis=1)
        between = shortest_path(links, unweighted=True)
        # [pose, station]: the fewest moves until the station is faced, with nobody in the way
        self._moves = np.where(self._faces, between[..., None], np.inf).min(1).astype(np.float32)
        sides = self._faces.sum(0)
        self._is_shared = (self._kinds == "X") & (sides > 1)

    def observations(self, moments: Sequence[Moment]) -> NDArray[np.float32]:
        """[moment, cook, feature], in the order of the family's layout."""
        poses = np.array([[self._poses[c.position, c.heading] for c in m.cooks] for m in moments])
        held = np.array([[_CODES[cook.holds] for cook in each.cooks] for each in moments])
        contents = np.zeros((3, len(moments), len(self._kinds)), np.float32)
        for row, moment in enumerate(moments):
            for item in moment.items:
                facts = _CODES[item.name], item.onions, min(item.cooked, COOKING_TIME)
                contents[:, row, self._stations[item.position]] = facts
        items, onions, cooked = contents[:, :, None]  # each [moment, 1, station]

        is_counter, is_pot = self._kinds == "X", self._kinds == "P"
        is_open, is_full = is_pot & (onions < FULL_POT), is_pot & (onions == FULL_POT)
        is_ready, is_bare = is_full & (cooked == COOKING_TIME), is_counter & (items == 0)
        is_next = is_full & (cooked == (cooked * is_pot).max(-1, keepdims=True))
        lying = [is_counter & (items == code) for code in (_ONION, _DISH, _SOUP)]
        supplies, is_window = [self._kinds == "O", self._kinds == "D"], self._kinds == "S"
        goals = [*lying, *supplies, is_open, is_next, is_window, self._is_shared & is_bare]
        goals += [is_bare, np.choose(held[..., None], [False, is_open, is_next, is_window]) > 0]
        routes = np.stack([self._route(poses, each) for each in goals], axis=2)
        has_no_use = ((held > 0) & (routes[..., -1, 0] == 0))[..., None]

        def faces(stations: NDArray[np.bool_]) -> NDArray[np.bool_]:
            return np.asarray((self._faces[poses] & stations).any(-1))

        can_interact = np.choose(
            held,
            [
                faces(is_counter & ~is_bare | supplies[0] | supplies[1]),
                *(faces(is_bare | each) for each in (is_open, is_ready, is_window)),
            ],
        )
        nearest_open = np.where(is_open, self._moves[poses], np.inf).argmin(-1)[..., None]
        counts = [
            np.take_along_axis(onions * is_open, nearest_open, -1)[..., 0] / 2,
            (cooked * is_pot).max(-1) / COOKING_TIME,
            is_ready.sum(-1),
            ((FULL_POT - onions) * is_pot).sum(-1) / FULL_POT,
        ]
        cells = self._cells[poses]
        offsets = cells[:, ::-1] - cells
        body = [poses[..., None] % 4 == np.arange(4), held[..., None] == (_ONION, _DISH, _SOUP)]
        columns = [
            cells * (1, -1) / _CELLS,
            *body,
            (self._cells[self._after[poses]] != cells[:, :, None]).any(-1),
            (offsets[:, :, None] == HEADINGS).all(-1),
            can_interact[..., None],
            has_no_use,
            routes.reshape(*poses.shape, -1),
            np.stack(np.broadcast_arrays(*counts), axis=-1),
            offsets * (1, -1) / _CELLS,
            *(each[:, ::-1] for each in (*body, routes[..., 0], has_no_use)),
        ]
        return np.concatenate(columns, axis=-1, dtype=np.float32)

    def _route(self, poses: NDArray[np.int64], goals: NDArray[np.bool_]) -> NDArray[np.float32]:
        """To the nearest of these stations, [moment, cook, 6], or zeros if none is in reach.

        The columns are its nearness, whether it is ahead, and whether each move leads to it.
        """
        barred = np.where(goals, np.float32(0), np.float32(np.inf))
        now = (self._moves[poses] + barred).min(-1, keepdims=True)
        then = (self._moves[self._after[poses]] + barred[..., None, :]).min(-1)
        return np.concatenate([2 / (2 + now), now == 0, then < now], axis=-1, dtype=np.float32)


def state_of(obs: NDArray[np.float32]) -> NDArray[np.float32]:
    """Both cooks' own columns."""
    return obs[..., LAYOUT.obs_columns("own")].reshape(*obs.shape[:-2], -1)


def _ahead(cell: Pair, heading: Pair) -> Pair:
    return cell[0] + heading[0], cell[1] + heading[1]
