"""Overcooked: small games made here, and the people's if their package is installed."""

import importlib.util
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import sd_cql
from sd_cql.envs.lookup import find_task
from sd_cql.envs.overcooked import package
from sd_cql.envs.overcooked.frames import read_columns
from sd_cql.envs.overcooked.kitchen import Cook, Item, Kitchen, Moment
from sd_cql.envs.overcooked.recordings import FILES, read_games
from sd_cql.envs.overcooked.tasks import FAMILY, TASKS
from sd_cql.experiment.settings.configure import configure
from sd_cql.utils.errors import InputError

needs_package = pytest.mark.skipif(
    importlib.util.find_spec("overcooked_ai_py") is None,
    reason=f"the game and its recordings are not installed ({package.INSTALL})",
)
TERRAIN = ["XPXXX", "O X S", "X X X", "XDXXX"]  # two corridors, with counters between them
NORTH, WEST = (0, -1), (-1, 0)
COLUMNS = FAMILY.observed_names("own") + [f"other_{e}" for e in FAMILY.observed_names("ally")]


def seen(cooks, items=()):
    """Each cook's columns that are not zero, by name."""
    rows = Kitchen(TERRAIN).observations([Moment(cooks, items)])[0]
    return [{k: v for k, v in zip(COLUMNS, row.tolist(), strict=True) if v} for row in rows]


def test_routes_count_turns_and_end_at_walls():
    left, right = seen([Cook((1, 2), WEST, None), Cook((3, 1), NORTH, "soup")])
    assert left["onion_supply_nearness"] == 2 / (2 + 2)  # a step north, and a turn west
    assert {k for k in left if k.startswith("onion_supply")} == {
        "onion_supply_nearness",
        "onion_supply_north",
    }
    assert not [k for k in left if k.startswith("serving_window")]
    assert right["serving_window_east"] == right["holds_soup"] == left["other_holds_soup"] == 1
    assert (left["other_relative_x"], left["other_relative_y"]) == (0.5, 0.25)
    assert ("can_interact" in left, "can_interact" in right) == (False, True)


@pytest.mark.parametrize(
    ("holds", "onions", "cooked", "can"),
    [
        ("onion", 2, 0, True),
        ("onion", 3, 1, False),
        ("dish", 3, 19, False),
        ("dish", 3, 25, True),
        (None, 3, 25, False),
    ],
)
def test_a_pot(holds, onions, cooked, can):
    cooks = [Cook((1, 1), NORTH, holds), Cook((3, 1), NORTH, None)]
    own, _ = seen(cooks, [Item((1, 0), "soup", onions, cooked)])
    assert ("can_interact" in own) == can
    assert ("open_pot_ahead" in own, "next_pot_ahead" in own) == (onions < 3, onions == 3)
    assert own.get("next_pot_progress", 0) == pytest.approx(min(cooked / 20, 1))
    assert "soup_ahead" not in own


class Holder:
    """Pickles as an object with this state, as pandas's frames and managers do."""

    def __init__(self, state):
        self.state = state

    def __getstate__(self):
        return self.state


class Index:
    def __init__(self, names):
        self.names = np.array(names, object)

    def __reduce__(self):
        return max, (Index, {"data": self.names})


def save_games(path, rows):
    names = [k for k in rows[0] if isinstance(rows[0][k], str)], ["cur_gameloop", "reward"]
    names += (["workerid_num"],)
    blocks = [
        np.array([[row[name] for name in block] for row in rows], kind).T
        for block, kind in zip(names, (object, float, int), strict=True)
    ]
    manager = Holder(([], blocks, [Index(each) for each in names], {}))
    path.write_bytes(pickle.dumps(Holder({"_data": manager}), 4))


def small_game(pair):
    """The left cook turns to the onions and takes one, while the right one serves a soup."""

    def state(step):
        left = {"position": [1, 1], "orientation": [-1, 0] if step else [0, -1]}
        right = {"position": [3, 1], "orientation": [1, 0]}
        left |= {"held_object": {"name": "onion"}} if step == 2 else {}
        right |= {} if step else {"held_object": {"name": "soup"}}
        pot = {"name": "soup", "position": [1, 0], "state": ["onion", 3, 10 + step]}
        return str({"players": [left, right], "objects": {"1,0": pot}, "pot_explosion": False})

    return [
        {"layout_name": "cramped_room", "layout": str(TERRAIN), "joint_action": str(actions)}
        | {"state": state(step), "next_state": state(step + 1), "workerid_num": pair}
        | {"cur_gameloop": step, "reward": 5 * (step == 0)}
        for step, actions in enumerate([([-1, 0], "INTERACT"), ("INTERACT", [0, 0])])
        for actions in [list(actions)]
    ]


@pytest.fixture
def folder(tmp_path):
    save_games(tmp_path / FILES[0], small_game(1) + small_game(2))
    save_games(tmp_path / FILES[1], small_game(1))
    return tmp_path


def test_logs_become_episodes(folder):
    episodes = read_games(folder, "cramped_room")
    assert (episodes.lengths.tolist(), episodes.returns.tolist()) == ([2] * 3, [1] * 3)
    assert episodes.actions[:2].tolist() == [[4, 5], [5, 0]]
    assert episodes.obs[:3, 0, COLUMNS.index("holds_onion")].tolist() == [0, 0, 1]
    assert episodes.obs[:3, 1, COLUMNS.index("next_pot_progress")] == pytest.approx(
        [0.5, 0.55, 0.6]
    )
    assert not episodes.terminated.any()


def test_a_run_trains_on_them_and_credits_their_makers(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(package, "recordings_folder", lambda: folder)
    tasks = {"train_tasks": "overcooked-cramped", "test_tasks": "none"}
    run = sd_cql.train("bc_t", "overcooked", t_max=2, batch_size=2, use_tensorboard=False, **tasks)
    data = json.loads((run / "summary.json").read_text())["data"]["overcooked-cramped"]
    assert (data["origin"], data["episodes"]) == ("recorded", 3)
    assert "Carroll et al." in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "algorithm", ["relational", "omiga", "bc_t", "cfcql", "hissd", "odis", "sd_cql_e2e", "stairs"]
)
def test_no_algorithm_trains_on_whole_games(algorithm):
    config = configure(algorithm, "overcooked", {})
    assert config.sequence_length == (0 if algorithm in ("relational", "omiga") else 8)


def test_a_missing_step_or_a_short_file_is_refused(folder):
    save_games(folder / FILES[0], small_game(7)[1:])
    with pytest.raises(InputError, match="game 7 in cramped_room is damaged"):
        read_games(folder, "cramped_room")
    (folder / "short").write_bytes((folder / FILES[1]).read_bytes()[:-30])
    with pytest.raises(InputError, match="missing or damaged"):
        read_columns(folder / "short", ("state",), "")


def test_nothing_that_a_pickle_names_is_called(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "frame").write_bytes(pickle.dumps(Maker()))
    with pytest.raises(InputError, match="missing or damaged"):
        read_columns(tmp_path / "frame", ("state",), "")
    assert not (tmp_path / "made").exists()


def test_without_the_package_one_line_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "overcooked_ai_py", None)
    with pytest.raises(InputError, match=package.INSTALL):
        sd_cql.make_env("overcooked-ring")


@needs_package
def test_the_package_is_left_for_the_caller_to_import_whole():
    code = "import sd_cql, sys; sd_cql.make_env('overcooked-ring').reset(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"overcooked_ai_py", "gym"} & set(modules)


@needs_package
def test_all_76_games_are_read_and_one_of_each_kitchen_replays_exactly():
    sizes = []
    for name in TASKS:
        task = find_task(name)
        episodes = task.suite.recordings(task).episodes
        sizes.append((len(episodes), episodes.lengths.sum(), episodes.returns.sum()))
        env = sd_cql.make_env(name)
        step = env.reset()
        for row in range(300):
            assert (step.obs[0] == episodes.obs[row]).all()
            step = env.step(episodes.actions[row, None])
            assert step.reward[0] == episodes.reward[row]
        assert episodes.reward[:300].any()
    assert np.sum(sizes, axis=0).tolist() == [76, 91_102, 1363]
