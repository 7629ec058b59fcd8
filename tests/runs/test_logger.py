import math
import os
import subprocess
import sys

import numpy as np
import pytest

from sd_cql.components.episodes import Outcomes
from sd_cql.runs import events
from sd_cql.runs.finished import read_runs
from sd_cql.runs.logger import EPISODES, METRICS, Logger, read_metrics, rewind, set_tests_aside
from sd_cql.runs.summary import TaskResult
from tests.reports.samples import write_run
from tests.runs.events import read_events

ENTRIES = [(-4, "train"), (0, "train"), (4, "train"), (4, "test"), (10, "train"), (10, "test")]


def write(folder, entries):
    """Returns all that reached Sacred's sink."""
    folder.mkdir(exist_ok=True)
    seen = []
    records = Logger(folder, lambda *figure: seen.append(figure), use_tensorboard=False)
    outcomes = Outcomes(
        won=np.array([True, False]), returns=np.array([20.0, 1.5]), lengths=np.array([9, 30])
    )
    for step, kind in entries:
        if kind == "train":
            records.scalars(step, {"train/loss": step / 3})
        else:
            records.evaluation(step, [TaskResult("3m", "source", outcomes, 0, 60)])
    return seen


def test_a_test_gives_a_row_an_episode(tmp_path):
    seen = write(tmp_path, [(4, "test")])
    assert (tmp_path / EPISODES).read_text().splitlines()[1:] == [
        "4,3m,source,0,1,20.000000,9",
        "4,3m,source,1,0,1.500000,30",
    ]
    assert ("test/3m/return_mean", 10.75, 4) in seen


def test_tasks_without_wins_log_no_win_rate(tmp_path):
    outcomes = Outcomes(won=np.zeros(2, bool), returns=np.array([3, 4]), lengths=np.array([5, 7]))
    logger = Logger(tmp_path, lambda *_: None, use_tensorboard=False)
    logger.evaluation(4, [TaskResult("soup", "source", outcomes, 0, 60, has_wins=False)])
    returns = {f"test/{name}/return_mean": 3.5 for name in ("source", "overall", "soup")}
    assert read_metrics(tmp_path) == [{"step": 4, "test/soup/length_mean": 6, **returns}]


def test_a_curve_starts_at_zero_if_the_environment_reports_only_its_wins(tmp_path):
    folder = write_run(tmp_path, rates=0.5, t_max=500, test_tasks=["3m"])
    early = {"step": 1, "test/3m/return_mean": 2.0, "test/overall/return_mean": 2.0}
    Logger(folder, lambda *_: None, use_tensorboard=False).scalars(early.pop("step"), early)
    (run,), notes = read_runs([tmp_path])
    assert (run.curve, notes) == ({1: {"3m": 0}, 500: {"3m": 50}}, [])


@pytest.mark.parametrize(("step", "kept"), [(-math.inf, 0), (-4, 1), (0, 2), (4, 3), (7, 4)])
def test_files_cut_anywhere_after_a_checkpoint_are_completed_exactly(tmp_path, step, kept):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    expected = write(whole, ENTRIES)
    write(cut, ENTRIES[:kept])
    sizes = {name: len((cut / name).read_bytes()) if kept else 0 for name in (METRICS, EPISODES)}
    rng = np.random.default_rng(0)
    for _ in range(40):
        for name, size in sizes.items():
            content = (whole / name).read_bytes()
            (cut / name).write_bytes(content[: rng.integers(size, len(content) + 1)])
        rewind(cut, step)
        assert write(cut, ENTRIES[kept:]) == expected
        for name in sizes:
            assert (cut / name).read_bytes() == (whole / name).read_bytes()


def test_a_damaged_line_loses_no_other(tmp_path):
    expected = write(tmp_path, ENTRIES[:3])
    content = b"\0\0[\n" + (tmp_path / METRICS).read_bytes()
    (tmp_path / METRICS).write_bytes(content)
    rewind(tmp_path, 4)
    assert (write(tmp_path, []), (tmp_path / METRICS).read_bytes()) == (expected, content)


def test_tests_that_are_set_aside_leave_the_logs_and_stay_in_a_copy(tmp_path):
    write(tmp_path, ENTRIES)
    before = {name: (tmp_path / name).read_text() for name in (METRICS, EPISODES)}
    assert set_tests_aside(tmp_path, "old").read_text() == before[METRICS]
    assert set_tests_aside(tmp_path, "old") is None
    assert (tmp_path / "episodes.old.csv").read_text() == before[EPISODES]
    assert [each["step"] for each in read_metrics(tmp_path)] == [-4, 0, 4, 10]
    assert (tmp_path / EPISODES).read_text() == before[EPISODES].splitlines(True)[0]


def test_two_runs_at_once_keep_their_own_events_and_outlive_the_writer(tmp_path):
    def logger(name):
        (tmp_path / name).mkdir()
        return Logger(tmp_path / name, lambda *_: None, use_tensorboard=True)

    first, second = logger("a"), logger("b")
    first.scalars(-3, {"train/loss": 0.5})
    second.scalars(300, {"train/loss": 2})
    assert first.close() is None
    assert read_events(tmp_path / "a") == [(-3, "train/loss", 0.5)]
    assert read_events(tmp_path / "b") == [(300, "train/loss", 2)]
    events._server().kill()
    events._SERVERS[os.getpid()].wait()
    second.scalars(301, {"train/loss": 1})
    assert "has stopped" in second.close()
    assert len(read_metrics(tmp_path / "b")) == 2


def test_tensorboard_leaves_the_callers_protobuf_alone(tmp_path):
    program = """
import os, sys, pathlib
from google.protobuf import descriptor_pb2
from sd_cql.runs.logger import Logger
before = dict(os.environ)
logger = Logger(pathlib.Path(), lambda *_: None, use_tensorboard=True)
logger.scalars(1, {"train/loss": 3})
assert logger.close() is None
assert "tensorboard_logger" not in sys.modules and dict(os.environ) == before
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=tmp_path, check=True)
    assert read_events(tmp_path) == [(1, "train/loss", 3)]
