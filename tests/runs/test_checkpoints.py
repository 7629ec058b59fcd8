import json
import shutil

import pytest
import torch

from sd_cql.runs.checkpoints import find_checkpoint, last_intact, save_checkpoint
from sd_cql.utils.errors import InputError
from tests.tiny_runs import refusal
from tests.training import make_learner

STEPS = (-10, -2, 0, 5, 10)


@pytest.fixture(scope="module")
def learner():
    return make_learner()


@pytest.fixture
def run(tmp_path, learner):
    for learner.step in STEPS:
        save_checkpoint(tmp_path / "models", learner, {})
    return tmp_path


def evaluation(path, *more):
    return ["with", "evaluate=True", f"checkpoint_path={path}", *more]


def test_steps_are_found_by_number_and_zero_means_the_latest(run):
    (run / "models" / "notes.txt").write_text("stray")
    (run / "models" / "99").mkdir()
    found = [find_checkpoint(run, step).step for step in STEPS]
    assert found == [-10, -2, 10, 5, 10]
    for path in (run / "models" / "0", run / "models" / "0" / "agent.pt"):
        assert find_checkpoint(path).step == 0


@pytest.mark.parametrize(("gone", "latest"), [(("5", "10"), 0), (("0", "5", "10"), -2)])
def test_the_latest_may_be_of_the_first_stage(run, gone, latest):
    for name in gone:
        shutil.rmtree(run / "models" / name)
    assert find_checkpoint(run).step == last_intact(run / "models")[0].step == latest


def test_weights_come_back(run, learner):
    loaded = find_checkpoint(run).load_agent().state_dict()
    torch.testing.assert_close(loaded, learner.agent.state_dict(), rtol=0, atol=0)


def test_a_missing_checkpoint_or_step_is_refused(run, capsys):
    (run / "empty").mkdir()
    assert "is not a folder" in refusal(evaluation(run / "nowhere"), capsys)
    assert "holds no checkpoint" in refusal(evaluation(run / "empty"), capsys)
    assert "choose from -10, -2, 0, 5, 10" in refusal(evaluation(run, "load_step=7"), capsys)
    assert "needs a checkpoint" in refusal(["with", "evaluate=True"], capsys)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("agent.pt", flip_a_bit),
        ("agent.pt", lambda content: content[:-100]),
        ("agent.pt", None),
        ("checkpoint.json", lambda content: b""),
        ("checkpoint.json", lambda content: b"[]"),
        ("checkpoint.json", None),
    ],
)
def test_damage_is_named(run, capsys, monkeypatch, name, damage):
    monkeypatch.chdir(run)
    path = run / "models" / "10" / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert f"{path} is missing or damaged" in refusal(evaluation(run), capsys)
    intact, damaged = last_intact(run / "models")
    assert (intact.step, damaged) == (5, [path.parent])
    assert not (run / "results").exists()


def test_a_newer_format_is_refused(run, capsys):
    (run / "models/10/checkpoint.json").write_text(json.dumps({"format": 99}))
    assert "from a newer release" in refusal(evaluation(run), capsys)


class Marker:
    """Leaves a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_runs_no_pickled_code(run):
    torch.save(Marker(run / "ran"), run / "models/10/agent.pt")
    with pytest.raises(InputError, match="damaged"):
        find_checkpoint(run).load_agent()
    assert not (run / "ran").exists()
