import errno
import fcntl
import json
import os

import pytest

from sd_cql.config.yaml_files import shipped
from sd_cql.experiment.settings.configure import configure
from sd_cql.runs.directory import state_of
from sd_cql.runs.settings import stored_config
from sd_cql.utils.locks import BusyError, is_locked, locked

SUMMARY = {"algorithm": "a", "task_set": "b", "seed": 1, "step": 2, "engine": "c"}
SUMMARY |= {"data": {}, "tasks": {}}


@pytest.mark.parametrize("algorithm", shipped("algs"))
def test_settings_come_back_from_json(algorithm):
    overrides = {"task_set": "marine-hard-medium", "env_args.game_version": "4.10"}
    if "qmix" in algorithm:
        overrides |= {"train_tasks": "5m", "test_tasks": "5m"}
    if algorithm in ("bc", "sac_n", "wsac_n", "hindsight_q"):
        overrides |= {"task_set": "four-rooms-mixed", "augment": "symmetry"}
    config = configure(algorithm, None, overrides | {"offline_data_folder": "my data"})
    assert stored_config(json.loads(json.dumps(config.to_dict()))).to_dict() == config.to_dict()


@pytest.mark.parametrize(
    ("status", "summary", "state"),
    [
        ("COMPLETED", True, "finished"),
        ("COMPLETED", False, "stopped"),
        ("RUNNING", True, "finished"),
        ("INTERRUPTED", False, "stopped"),
        ("FAILED", False, "failed"),
    ],
)
def test_a_run_is_running_only_while_it_holds_its_lock(tmp_path, status, summary, state):
    (tmp_path / "run.json").write_text(json.dumps({"status": status}))
    if summary:
        (tmp_path / "summary.json").write_text(json.dumps(SUMMARY))
    with locked(tmp_path / ".lock", ""):
        assert state_of(tmp_path) == (
            "finished" if summary and status == "COMPLETED" else "running"
        )
    assert state_of(tmp_path) == state


def test_a_lock_has_one_holder_and_asking_creates_nothing(tmp_path):
    path = tmp_path / "lock"
    assert (is_locked(path), path.exists()) == (False, False)
    with locked(path, ""), pytest.raises(BusyError, match="taken"), locked(path, "taken"):
        pass


def test_a_live_run_is_seen_where_only_a_writer_gets_an_exclusive_lock(tmp_path, monkeypatch):
    flock = fcntl.flock

    def as_on_nfs(file, operation):
        mode = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
        if operation & fcntl.LOCK_EX and mode == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    with locked(tmp_path / ".lock", ""):
        assert state_of(tmp_path) == "running"
    assert state_of(tmp_path) == "stopped"


def test_a_disk_without_locks_stops_no_run(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with locked(tmp_path / "lock", ""):
        assert not is_locked(tmp_path / "lock")
