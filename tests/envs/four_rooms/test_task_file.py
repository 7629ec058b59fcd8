import json

import pytest

from sd_cql.envs.four_rooms.mazes import Maze
from sd_cql.envs.four_rooms.task_file import read_task_file
from sd_cql.utils.errors import InputError

ENTRY = {"agent": [1, 3], "direction": 1, "goal": [4, 2], "doors": [1, 2, 1, 1]}


def read(folder, content):
    path = folder / "mazes.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_task_file(path)


@pytest.mark.parametrize(
    "content",
    [
        {"note": "mine", "format": 1, "Train": [ENTRY | {"direction": 1.0, "name": "first"}]},
        json.dumps({"train": [ENTRY]}, separators=(",", ":")).encode("utf-8-sig"),
        json.dumps({"train": [ENTRY]}, indent="\t").replace("\n", "\r\n").encode("utf-16"),
        b"train: # YAML\n- {agent: [1, 3], direction: '1', goal: [4, 2], doors: [1, 2, 1, 1],}",
    ],
)
def test_an_ordinary_file_works(tmp_path, content):
    assert read(tmp_path, content) == {"train": (Maze((1, 3), 1, (4, 2), (1, 2, 1, 1)),)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"tasks": [ENTRY]}, "holds no mazes; give it lists called train"),
        ({"train": [ENTRY], "format": 2}, "upgrade"),
        ({"train": ENTRY}, "train must be a valid list"),
        ({"train": [ENTRY, 5]}, "train.1 is no maze"),
        ({"train": [ENTRY | {"goal": [4, 1]}]}, r"goal \[4, 1\] in a wall"),
        ({"train": [ENTRY | {"goal": [1, 3]}]}, "starts on its goal"),
        ({"train": [ENTRY | {"agent": [1]}]}, "agent.1 is missing"),
        (
            {"train": [ENTRY | {"doors": [0, 1, 2, 3]}]},
            "doors.3 must be a whole number from 0 to 2",
        ),
        ({"train": [ENTRY | {"direction": 4}]}, "direction must be a whole number from 0 to 3"),
        (b'{"train": [\n{', "mazes.json, line 2"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
