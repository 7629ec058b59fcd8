"""The trained policies that come with the package."""

import pytest

import sd_cql
from sd_cql.cli.main import main
from sd_cql.runs.checkpoints import POLICIES, find_checkpoint


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("name", "task"), [("marines", "8m_vs_9m"), ("stalkers-zealots", "4s6z")])
def test_each_is_a_final_policy_that_wins_an_unseen_task_without_data(name, task, tmp_path):
    checkpoint = find_checkpoint(POLICIES / name)
    assert checkpoint.step == checkpoint.settings["t_max"]
    summary = sd_cql.evaluate(
        f"shipped:{name}", test_tasks=[task], test_nepisode=32, engine="builtin", seed=1
    )
    assert summary["tasks"][task]["role"] == "unseen"
    assert summary["tasks"][task]["win_rate"] > 0.8
    assert [each.name for each in tmp_path.iterdir()] == ["results"]


def test_one_can_be_watched(tmp_path, capsys):
    assert main(["watch", "shipped:marines", "--engine", "builtin"]) == 0
    assert "world_model on 3m (source task)" in capsys.readouterr().out
    assert (tmp_path / "episode.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("watch shipped:marine", "shipped:marines"),
        ("watch shipped:../algs", "unknown policy"),
        ("watch shipped:marines --imagined", "holds only a policy"),
        ("with checkpoint_path=shipped:marines", "holds only a policy"),
    ],
)
def test_what_they_cannot_do_is_refused(command, complaint, tmp_path, capsys):
    assert main(command.split()) == 2
    assert complaint in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
