import dataclasses
from math import log

import numpy as np
import pytest
import torch

from sd_cql.cli.main import main
from sd_cql.runners import batch_sources as sources
from sd_cql.runners.validation import Validation, split
from tests.tiny_runs import command, enter_project, outcome, read_json, refusal, stopped
from tests.training import make_learner, random_episodes

HELD_OUT = {"validation_share": 0.34, "test_tasks": "none", "t_max": 12}


@pytest.fixture
def run(tmp_path, monkeypatch):
    return enter_project(tmp_path, monkeypatch)


def test_a_split_keeps_whole_episodes_and_a_smaller_share_holds_out_a_subset():
    episodes = random_episodes("3m", range(1, 21))
    (training, held_out), (_, fewer) = (split("3m", episodes, each) for each in (0.3, 0.1))
    assert sorted([*training.lengths, *held_out.lengths]) == list(range(1, 21))
    assert (len(held_out), len(fewer)) == (6, 2)
    assert {*fewer.lengths} < {*held_out.lengths}


@pytest.mark.parametrize("algorithm", ["relational", "sd_cql_e2e"])
def test_no_held_out_episode_reaches_training(run, algorithm, monkeypatch):
    def spoilt(*arguments):
        training, held_out = split(*arguments)
        changes = {"reward": held_out.reward * 50, "obs": -held_out.obs}
        return training, dataclasses.replace(held_out, **changes)

    assert main(command(algorithm, **HELD_OUT)) == 0
    monkeypatch.setattr(sources, "split", spoilt)
    assert main(command(algorithm, **HELD_OUT | {"test_interval": 100})) == 0
    first, second = outcome(run), outcome(run.with_name("2"))
    assert first["tensors"] == second["tensors"]
    assert first["summary.json"] != second["summary.json"]


def test_the_likelihood_and_agreement_of_a_policy_that_prefers_one_action():
    episodes, learner = random_episodes("2m", [3, 2], dead=0), make_learner("2m", algorithm="bc_t")
    episodes.avail_actions[:] = np.arange(8) // 4 == 0
    episodes.actions[:] = [1, 2]
    learner.agent.values = lambda batch: log(3) * torch.eye(8)[1].expand(len(batch.cells), 8)
    metrics = Validation(learner, {"2m": (episodes, episodes)}).metrics()
    expected = (log(3 / 6) + log(1 / 6)) / 2
    assert metrics["validation/log_likelihood"] == pytest.approx(expected)
    assert metrics["validation/2m/loss"] == pytest.approx(-expected)
    assert metrics["validation/agreement"] == pytest.approx(0.5)


def test_an_untested_run_resumes_exactly_and_is_reported(run, capsys):
    assert main(command(**HELD_OUT)) == 0
    assert stopped(command(**HELD_OUT), "update", 10) == 143
    assert main(["resume", str(run.with_name("2"))]) == 0
    assert outcome(run) == outcome(run.with_name("2"))
    summary = read_json(run / "summary.json")
    assert (summary["engine"], summary["tasks"]) == ("none", {})
    capsys.readouterr()
    assert main(["report", str(run), "--out", "report"]) == 0
    shown = capsys.readouterr().out
    assert f"{100 * summary['validation']['4m/agreement']:.1f}" in shown
    assert f"{summary['validation']['log_likelihood']:.3f}" in shown
    assert "validation/loss" in (run.parents[2] / "report/curves.csv").read_text()


@pytest.mark.parametrize(
    ("share", "cause"), [(0.01, "hold out"), (0.99, "train on"), (1, "train on")]
)
def test_a_share_that_leaves_a_side_empty_is_refused(run, share, cause, capsys):
    assert cause in refusal(command(validation_share=share), capsys)
    assert not run.exists()


def test_episodes_that_a_checkpoint_trained_on_cannot_be_held_out(run, capsys):
    assert main(command(t_max=2)) == 0
    assert "held out" in refusal(command(init_from=run, **HELD_OUT), capsys)
