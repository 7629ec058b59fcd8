import os

import pytest

from sd_cql.experiment.sweeps.local import run_locally, slot_environments
from sd_cql.utils.signals import Interrupted
from tests.experiment.sweeps.stand_ins import SAVES_ON_SIGTERM, scripted


def test_no_more_than_jobs_run_at_once_and_a_failure_stops_no_other(tmp_path):
    runs = scripted(
        tmp_path, "raise SystemExit('no')", "1", "import os; os.kill(os.getpid(), 9)", "1", "1"
    )
    started, statuses, at_once = [], {}, []

    def on_start(run):
        started.append(run)
        at_once.append(len(started) - len(statuses))

    run_locally(runs, 2, on_start, lambda run, status: statuses.update({run.name: status}))
    assert (started, max(at_once)) == (runs, 2)
    assert [statuses[run.name] for run in runs] == [1, 0, -9, 0, 0]


def test_a_signal_lets_the_running_save_and_starts_no_more(tmp_path):
    stopping = SAVES_ON_SIGTERM.format(then="os.kill(os.getppid(), signal.SIGTERM)")
    runs, started = scripted(tmp_path, stopping, "1"), []
    with pytest.raises(Interrupted):
        run_locally(runs, 1, started.append, print)
    assert (started, runs[0].last_words()) == (runs[:1], "saved")


def test_slots_share_out_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert [each["CUDA_VISIBLE_DEVICES"] for each in slot_environments(3)] == ["2", "5", "2"]
    assert slot_environments(1) == [dict(os.environ)]
