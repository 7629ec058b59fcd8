"""Plug-in code and files are identified by their content."""

import importlib
import json
import sys
from functools import partial

import pytest

from sd_cql.experiment.settings.configure import configure
from sd_cql.runs.inputs import inputs_of
from sd_cql.runs.plugin_code import code_hash, users_code

FILES = {
    "orchard/__init__.py": "",
    "orchard/game.py": "from . import rules\nclass Game:\n    def step(self): import pay\n",
    "orchard/rules.py": "import numpy\nSIZE = 5\n",
    "orchard/plots.py": "COLOUR = 1\n",
    "pay.py": "REWARD = 1\n",
}


@pytest.fixture
def hash_of(tmp_path, monkeypatch):
    """The hash of a package's class, with some of its files changed, in a new folder."""

    def install(changes):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        for name, text in (FILES | changes).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        monkeypatch.syspath_prepend(folder)
        try:
            return code_hash([importlib.import_module("orchard.game").Game])
        finally:
            assert "pay" not in sys.modules
            for name in [each for each in sys.modules if each.startswith("orchard")]:
                del sys.modules[name]

    return install


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [
        ({}, True),
        ({"orchard/rules.py": '\ufeff"""Rules."""\r\nimport numpy\r\n\r\nSIZE=(5)  # cells'}, True),
        ({"orchard/plots.py": "COLOUR = 2\n"}, True),
        ({"orchard/rules.py": "import numpy\nSIZE = 6\n"}, False),
        ({"orchard/__init__.py": "SIZE = 6\n"}, False),
        ({"pay.py": "REWARD = 2\n"}, False),
    ],
)
def test_only_the_code_that_a_class_can_reach_counts(hash_of, changes, is_same):
    assert (hash_of({}) == hash_of(changes)) == is_same


def test_a_plug_in_counts_if_it_imports_the_class(tmp_path, monkeypatch):
    texts = {
        "grove": "class Game: pass",
        "planter": "import grove\ngrove.Game.size = 5",
        "idle": "",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    grove, planter, idle = map(importlib.import_module, texts)
    monkeypatch.setattr("sd_cql.runs.plugin_code.load_plugins", lambda: [planter, idle])
    assert users_code([grove.Game, configure]) == [grove.Game, planter]


SCRIPT = """
SEED, REWARD, RULES = 1, 1.0, {"size": 5}
def pay(): return REWARD
class Game:
    limit = 10
    def step(self): return pay() * RULES["size"]
def make(task, scale=1): return Game()
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("= 1, ", "= 2, ", True),
        ("def pay():", "\n\ndef  pay():", True),
        ("1.0", "2.0", False),
        ("5", "6", False),
        ("10", "11", False),
        ("*", "+", False),
        ("scale=1", "scale=2", False),
    ],
)
def test_of_a_script_only_the_definitions_in_use_count(old, new, is_same):
    def hashed(script):
        exec(script, names := {"__name__": "__main__"})
        return code_hash([partial(names["make"], "small")])

    assert (hashed(SCRIPT) == hashed(SCRIPT.replace(old, new))) == is_same


def test_a_task_file_is_known_by_its_mazes(tmp_path):
    def inputs(name, goal, **more):
        maze = {"agent": [1, 1], "direction": 0, "goal": goal, "doors": [0, 0, 0, 0]}
        (tmp_path / name).write_text(json.dumps({"train": [maze]} | more))
        own = {"task_set": "four-rooms-expert", "test_tasks": "train", "task_file": tmp_path / name}
        return inputs_of(configure("bc", None, own), None)

    first = inputs("a.json", [2, 2])
    assert first.plugins == []
    assert inputs("b.yaml", [2, 2], about="a copy") == first
    assert inputs("a.json", [3, 3]).changes_since(first) == ["task_file"]
