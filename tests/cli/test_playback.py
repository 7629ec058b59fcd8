"""The `skills` and `watch` commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sd_cql.cli.main import main
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from sd_cql.runs.checkpoints import save_checkpoint
from sd_cql.viz.animation import FRAMES_PER_STEP
from sd_cql.viz.recordings import read_recording
from tests.datasets.samples import padded, save, write
from tests.tiny_runs import refusal
from tests.training import make_learner


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_run(task="3m", **settings):
    learner = make_learner(task, **settings)
    save_checkpoint(Path("run/models"), learner, {})


def milliseconds(path):
    """Pillow joins equal frames, so their number says less than their time."""
    with Image.open(path) as gif:
        return sum(gif.seek(n) or gif.info["duration"] for n in range(gif.n_frames))


def test_skills_maps_the_source_and_the_largest_unseen_task(capsys):
    save_run(test_tasks="3m,5m,4m")
    assert main(["skills", "run"]) == 0
    assert "built-in simulator" in capsys.readouterr().out
    with np.load("skills.npz") as raw, Image.open("skills.png") as picture:
        steps = raw["step"].max() + 1
        assert raw["task"].tolist() == ["3m"] * 3 * steps + ["5m"] * 5 * steps
        assert (raw["skill"].shape, raw["position"].shape) == ((8 * steps, 32), (8 * steps, 2))
        assert ((raw["health"] == 0) == (raw["action_kind"] == "dead")).all()
        assert ((raw["action"] >= 6) == (raw["action_kind"] == "attack")).all()
        assert raw["format"] == 1
        assert "not StarCraft II" in json.loads(raw["about"].item())["engine"]
        assert picture.width > 2 * picture.height


def test_skills_in_navigation():
    save_run("cn-2")
    assert (
        main(["skills", "run", "--tasks", "cn-2", "--episodes", "2", "--out", "maps/grid.pdf"]) == 0
    )
    assert Path("maps/grid.pdf").read_bytes().startswith(b"%PDF")
    with np.load("maps/grid.npz") as raw:
        assert "health" not in raw
        assert set(raw["episode"]) == {0, 1}


@pytest.mark.parametrize("algorithm", ["bc_t", "sd_cql_no_sd", "odis"])
@pytest.mark.parametrize("words", ["skills run --tasks 3m", "watch run --skills"])
def test_an_agent_without_skills_is_refused(algorithm, words, capsys):
    save_run(algorithm=algorithm)
    assert f"{algorithm} has no continuous skill vector" in refusal(words.split(), capsys)
    assert [each.name for each in Path().iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("task", "algorithm", "flags"),
    [("3m", "bc_r", "--task 4m --seed 3"), ("1s1z", "sd_cql", "--skills"), ("cn-2", "bc_t", "")],
)
def test_watch_a_policy(task, algorithm, flags, capsys):
    save_run(task, algorithm=algorithm)
    assert main(["watch", "run", *flags.split()]) == 0
    line = capsys.readouterr().out.splitlines()[0]
    assert ("navigation grid" if task == "cn-2" else "not StarCraft II") in line
    assert milliseconds("episode.gif") == int(line.split()[-1]) * FRAMES_PER_STEP * 80 + 2000


def test_a_recording_is_found_by_any_path_and_across_parts(capsys):
    episodes, _ = generate(find_task("3m"), "medium", 4)
    run = Path("data/3m/medium/run")
    for part in (0, 1):
        save(run / f"part_{part}.h5", padded(episodes.select(np.array([0, 1]) + 2 * part)))
    shutil.copy(run / "part_1.h5", "loose.h5")
    for path, task, number in (
        (run.parent, None, 3),
        (run, None, 3),
        (run / "part_1.h5", None, 1),
        (Path("loose.h5"), "3m", 1),
    ):
        scene, origin = read_recording(path, task, number)
        assert (scene.actions == episodes.actions[episodes.starts[3] : -1]).all()
        assert "no card.json" in origin
    for words, expected in (
        ("data", "give one, as in data/3m/medium"),
        ("loose.h5", "--task 3m"),
        ("loose.h5 --task 5m", "5m"),
        ("data/3m/medium --episode 4", "from 0 to 3"),
        ("data/3m/medium --episode -1", "--episode must be"),
        ("data/3m/medium --skills", "--skills is for a policy"),
    ):
        assert expected in refusal(["watch", *words.split()], capsys)


def test_a_card_names_the_task_and_the_engine(capsys):
    episodes, _ = generate(find_task("3m"), "expert", 1)
    write(Path("anywhere"), episodes)
    assert main(["watch", "anywhere", "--out", "A.GIF"]) == 0
    assert "3m dataset, recorded in the built-in simulator" in capsys.readouterr().out
    assert milliseconds("A.GIF") == episodes.lengths[0] * FRAMES_PER_STEP * 80 + 2000


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("skills run", "name the tasks to play with --tasks"),
        ("skills run --tasks 2s3z", "trained on marine tasks"),
        ("skills run --episodes 0", "--episodes must be"),
        ("skills run --out run", "must be a .png or .pdf file"),
        ("skills .", "holds no checkpoint"),
        ("watch run --task cn-2", "trained on marine tasks"),
        ("watch run --task 3x", "unknown map"),
        ("watch run --seed x", "--seed must be"),
        ("watch run --engine sc2", "StarCraft II"),
        ("watch run --load-step 5", "no checkpoint at --load-step=5"),
        ("watch run --episode 2", "--episode is for datasets"),
        ("watch run --out a.mp4", "must be a .gif file"),
        ("watch gone", "does not exist"),
    ],
)
def test_refusals(words, expected, capsys):
    save_run()
    assert expected in refusal(words.split(), capsys)
