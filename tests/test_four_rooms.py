"""The four-room study through the commands."""

import json
from pathlib import Path

import pytest
from PIL import Image

import sd_cql
from sd_cql.cli.main import main
from sd_cql.envs.four_rooms.mazes import draw_lists
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from tests.datasets.samples import padded, save
from tests.tiny_runs import outcome, read_json, refusal, stopped

RUN = Path("results/sacred/1")
SMALL = "--env-config=four_rooms with seed=1 t_max=6 batch_size=8 hidden_dim=8 threads=1 "


@pytest.fixture(autouse=True)
def in_folder_with_mazes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lists = zip(draw_lists(1).items(), (8, 3, 5), strict=True)
    content = {name: [maze._asdict() for maze in mazes[:n]] for (name, mazes), n in lists}
    Path("mazes.json").write_text(json.dumps(content))


def command(algorithm, more=""):
    return f"--config={algorithm} {SMALL} task_file=mazes.json {more}".split()


def test_a_task_file_decides_the_data_the_tests_and_what_is_watched(monkeypatch, capsys):
    assert main(command("bc", "task_set=four-rooms-mixed")) == 0
    summary = read_json(RUN / "summary.json")
    assert [summary["data"]["train"][key] for key in ("episodes", "quality")] == [8, "mixed"]
    counts = {name: task["episodes"] for name, task in summary["tasks"].items()}
    assert counts == {"train": 8, "reachable": 3, "unreachable": 5}

    monkeypatch.chdir(RUN)
    assert sd_cql.evaluate(".", threads=1)["tasks"] == summary["tasks"]
    assert "from 0 to 2" in refusal(["watch", ".", "--task", "reachable", "--episode=3"], capsys)
    assert "--episode" in refusal(["watch", ".", "--seed=3"], capsys)


def test_watch_draws_a_policy_and_a_recording(capsys):
    ahead = {"agent": [1, 1], "direction": 0, "goal": [2, 1], "doors": [0, 0, 0, 0]}
    Path("mazes.json").write_text(json.dumps({"train": [ahead | {"goal": [3, 1]}, ahead]}))
    assert main(command("bc", "test_tasks=train lr=0.02 logit_penalty=0")) == 0
    assert main(["watch", str(RUN), "--episode", "1"]) == 0
    words = "bc on episode 1 of train (source task), played in the four-room grid: won at step 1"
    assert words in capsys.readouterr().out
    with Image.open("episode.gif") as gif:
        assert gif.n_frames == 4

    episodes, _ = generate(find_task("train"), "expert", 1)
    save(Path("data/train/expert/mine/part_0.h5"), padded(episodes))
    assert main(["watch", "data/train/expert"]) == 0
    assert f": won at step {episodes.lengths[0]}" in capsys.readouterr().out


def test_an_augmented_run_resumes_exactly():
    words = command("wsac_n", "n_critics=2 augment=symmetry log_interval=2 test_tasks=reachable")
    assert main(words) == main([*words[:-3], *words[-2:]]) == 0
    assert stopped(words, "update", 3) != 0
    assert main(["resume", "results/sacred/3"]) == 0
    whole, plain, resumed = (outcome(RUN.with_name(name)) for name in "123")
    assert resumed == whole
    assert plain["tensors"] != whole["tensors"]
    assert "train/confidence_weight" in whole["sacred"]


def test_tuning_leaves_the_held_out_mazes_out(capsys):
    assert main(command("bc", "train_tasks=tuning test_tasks=validation")) == 0
    summary = read_json(RUN / "summary.json")
    assert summary["data"]["tuning"]["episodes"] == 6
    assert [summary["tasks"]["validation"][key] for key in ("episodes", "role")] == [2, "unseen"]
    again = ["with", "evaluate=True", f"checkpoint_path={RUN}", "seed=2"]
    assert "set seed=1" in refusal(again, capsys)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--config=bc", "needs one agent that sees an image"),
        ("with augment=symmetry", "augment=symmetry is for env=four_rooms"),
        ("with task_file=mazes.json", "mazes.json is for env=four_rooms"),
        ("with offline_data_quality=random", "no random data, on disk or to generate"),
        (f"--config=bc {SMALL} offline_data_quality=medium", "choose from expert, mixed"),
        (f"--config=bc {SMALL} task_file=none.json", "cannot read task_file"),
        (f"--config=bc {SMALL} test_tasks=unreachble", "did you mean 'unreachable'?"),
        (f"--config=bc {SMALL} test_tasks=validation", "train_tasks=tuning"),
        (f"--config=bc {SMALL} engine=sc2", "not for env=four_rooms"),
        (f"--config=wsac_n {SMALL} target_entropy=1.2", "to 1.09"),
        (f"--config=wsac_n {SMALL} n_critics=1", "from 2"),
    ],
)
def test_refusals(line, message, capsys):
    assert message in refusal(line.split(), capsys)
    assert not RUN.exists()
