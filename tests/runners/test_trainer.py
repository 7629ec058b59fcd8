"""The loop's duties besides learning: its timetable, and stopping well."""

import json
import math
import resource
import signal
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import pytest

from sd_cql.cli.main import main
from sd_cql.experiment import sacred_run
from sd_cql.runners import trainer as offline
from sd_cql.runs.rows import read_results, save_rows
from tests.tiny_runs import (
    at,
    command,
    contents,
    enter_project,
    outcome,
    read_json,
    refusal,
    saved_steps,
    status,
    stopped,
    unbroken,
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    return enter_project(tmp_path, monkeypatch)


def logged(run, name):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[name] for line in lines if name in line}


def poison(learner, *_):
    next(learner.parameters()).data.fill_(math.nan)


@contextmanager
def room_to_restore():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_logs_tests_and_saves_follow_their_intervals(run):
    assert main(command("odis")) == 0
    assert list(logged(run, "train/loss")) == [-12, -10, -6, 0, 6, 8, 10, 12, 16, 18, 20]
    assert list(logged(run, "test/overall/win_rate")) == [8, 16, 20]
    assert saved_steps(run) == [-10, 0, 10, 20]
    rows = (run / "episodes.csv").read_text().splitlines()
    assert rows[0] == "step,task,role,episode,won,return,length"
    assert [row.split(",")[0] for row in rows[1:]] == ["8", "8", "16", "16", "20", "20"]
    summary, entry = read_json(run / "summary.json"), read_json(run / "run.json")
    assert (entry["status"], entry["result"]) == ("COMPLETED", summary["mean_win_rate"]["overall"])
    assert read_json(run / "info.json")["summary"] == summary
    assert "overall mean" in (run / "cout.txt").read_text()


def test_a_saved_row_has_the_cpu_time_of_a_run_that_was_not_resumed(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sacred_run, "time", SimpleNamespace(process_time=count(10, 7.5).__next__))
    assert main(command()) == 0
    save_rows(tmp_path / "rows.jsonl", read_results([run])[0])
    assert [each.cpu_seconds for each in read_results([tmp_path / "rows.jsonl"])[0]] == [7.5]
    (run / "summary.json").unlink()
    assert main(["resume", str(run)]) == 0
    assert [each.cpu_seconds for each in read_results([run])[0]] == [None]


def test_a_logged_figure_is_the_mean_since_the_last_one(run):
    assert main(command(t_max=6)) == main(command(t_max=6, log_interval=1)) == 0
    each = logged(run.with_name("2"), "train/loss")
    assert list(each) == [2, 4, 6]
    assert logged(run, "train/loss") == {6: pytest.approx(sum(each.values()) / 3)}


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(run, capsys, caplog):
    with at("update", 14, poison):
        line = refusal(command(), capsys, 1)
    assert "NaN or infinite by step 16" in line
    assert "models/10" in line
    assert (status(run), saved_steps(run)) == ("FAILED", [10])
    assert max(logged(run, "train/loss")) == 12
    assert "Failed after" not in caplog.text  # Sacred's own words would be a second line
    assert not (run / "summary.json").exists()


def test_a_signal_does_not_save_nan(run, capsys):
    def poison_and_stop(learner, *_):
        poison(learner)
        signal.raise_signal(signal.SIGTERM)

    with at("update", 14, poison_and_stop):
        assert "NaN" in refusal(command(), capsys, 1)
    assert saved_steps(run) == [10]


def test_a_signal_before_the_first_update_saves_nothing(run, monkeypatch):
    monkeypatch.setattr(offline.Console, "progress", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(command()) == 130
    assert (status(run), saved_steps(run)) == ("INTERRUPTED", [])


def test_a_signal_that_comes_twice_still_saves(run):
    with at("save", 14, lambda *_: signal.raise_signal(signal.SIGTERM)):
        assert stopped(command(), "update", 14, signal.SIGINT) == 130
    assert saved_steps(run) == [10, 14]


@pytest.mark.parametrize("room", [100_000, 600])  # too little for a checkpoint; for anything
def test_a_full_disk_keeps_the_last_checkpoint_and_can_be_resumed(run, capsys, room):
    kept = {}

    def fill(*_):
        kept.update(contents(run / "models"))
        limit(room)

    with room_to_restore() as limit, at("update", 12, fill):
        line = refusal(command(), capsys, 1)
    assert "models/10" in line
    assert "free space" in line
    assert contents(run / "models") == kept
    assert status(run) == ("FAILED" if room == 100_000 else "RUNNING")
    assert main(["resume", str(run)]) == 0
    assert outcome(run) == unbroken()


def test_a_run_needs_no_git(run, monkeypatch):
    (run.parents[2] / ".git").mkdir()
    monkeypatch.setattr(sacred_run, "_PACKAGE", run.parents[2] / "src")
    assert main(command(t_max=2)) == 0  # a repository that git cannot read
    monkeypatch.setenv("PATH", "")
    assert main(command(t_max=2)) == 0
    for each in run.parent.iterdir():
        assert (status(each), read_json(each / "info.json")["commit"]) == ("COMPLETED", None)
