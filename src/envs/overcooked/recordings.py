"""The games that people played for Carroll et al. (2019), as episodes."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.envs.overcooked.frames import read_columns
from sd_cql.envs.overcooked.kitchen import HEADINGS, Cook, Item, Kitchen, Moment, state_of
from sd_cql.envs.overcooked.package import INSTALL
from sd_cql.envs.overcooked.tasks import LAYOUT
from sd_cql.utils.errors import InputError

FILES = ("clean_train_trials.pickle", "clean_test_trials.pickle")
_COLUMNS = (
    *("layout_name", "workerid_num", "cur_gameloop"),
    *("layout", "state", "next_state", "joint_action", "reward"),
)
_ACTIONS = ([0, 0], *map(list, HEADINGS), "INTERACT")
_SOUP_REWARD = 5  # in the logs
_FIX = f"run: {INSTALL} --force-reinstall"


def read_games(folder: Path, logged_as: str) -> Episodes:
    """All games in one kitchen, in the order of the files."""
    games = []
    for name in FILES:
        kitchens, pairs, steps, *columns = _columns(folder / name)
        is_here = kitchens == logged_as
        for pair in np.unique(pairs[is_here]):
            rows = np.flatnonzero(is_here & (pairs == pair))
            try:
                if (steps[rows] != np.arange(len(rows))).any():
                    raise ValueError("its steps are not in a row")
                games.append(_episode(*(each[rows] for each in columns)))
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"{folder / name}: game {pair} in {logged_as} is damaged ({error}); {_FIX}"
                ) from None
    if not games:
        raise InputError(f"{folder} holds no game in {logged_as}; {_FIX}")
    return Episodes.concatenate(games)


@lru_cache(maxsize=len(FILES))  # each file holds all five kitchens
def _columns(path: Path) -> list[NDArray[Any]]:
    return read_columns(path, _COLUMNS, _FIX)


def _episode(*columns: NDArray[Any]) -> Episodes:
    """A game ends only because its time is up, so no step is terminal."""
    terrains, states, next_states, joint_actions, rewards = columns
    terrain = [row.replace("1", " ").replace("2", " ") for row in _literal(terrains[0])]
    obs = Kitchen(terrain).observations([_moment(each) for each in (*states, next_states[-1])])
    actions = [[_ACTIONS.index(each) for each in _literal(joint)] for joint in joint_actions]
    return Episodes(
        LAYOUT,
        lengths=np.array([len(states)]),
        obs=obs,
        state=state_of(obs),
        avail_actions=np.ones((*obs.shape[:2], LAYOUT.n_actions), np.bool_),
        actions=np.array([*actions, [0, 0]]),
        reward=np.append(rewards / _SOUP_REWARD, 0).astype(np.float32),
        terminated=np.zeros(len(obs), np.bool_),
    )


def _moment(text: str) -> Moment:
    state = _literal(text)
    cooks = [
        Cook(tuple(e["position"]), tuple(e["orientation"]), e.get("held_object", {}).get("name"))
        for e in state["players"]
    ]
    items = [
        Item(tuple(each["position"]), each["name"], *each.get("state", ())[1:])
        for each in state["objects"].values()
    ]
    return Moment(cooks, items)


def _literal(text: str) -> Any:
    """The logs' Python literals are JSON but for these two spellings. `ast` takes far longer."""
    return json.loads(text.replace("'", '"').replace("False", "false"))
