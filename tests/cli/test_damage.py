"""Stops, failed writes and damaged files lose nothing, and runs are told apart by their inputs."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.experiment.sweeps import driver
from sd_cql.reports.groups import compare
from sd_cql.runs.rows import read_results
from tests.tiny_runs import (
    SETTINGS,
    command,
    enter_project,
    outcome,
    read_json,
    saved_steps,
    settings,
    stopped,
    unbroken,
    write_data,
)

SWEEP = ["sweep", "--algorithms=bc_t", "with"]
SHORT = {"t_max": 2, "use_tensorboard": False}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_here(runs, jobs, started, ended):
        for each in runs:
            ended(each, main(each.command()[2:]))

    monkeypatch.setattr(driver, "run_locally", run_here)
    return enter_project(tmp_path, monkeypatch)


def groups():
    (comparison,), _ = compare(read_results([Path("results")])[0])
    return [[each.seed for each in group.runs] for group in comparison.groups]


def damage(path, rng):
    content = path.read_bytes()
    if (kind := rng.integers(3)) == 0:
        path.unlink()
    else:
        path.write_bytes(b"[]" if kind == 1 else content[: rng.integers(len(content) // 2 + 1)])


@pytest.mark.parametrize("seed", range(2))
def test_every_command_agrees_on_a_finished_run_with_any_file_damaged(run, capsys, seed):
    assert main(command(**SHORT)) == 0
    summary, rng = (run / "summary.json").read_text(), np.random.default_rng(seed)
    whole = shutil.copytree(run, "whole")
    for name in sorted(path.relative_to(whole) for path in Path(whole).rglob("[!.]*.*")):
        shutil.rmtree(run)
        shutil.copytree(whole, run)
        damage(run / name, rng)
        capsys.readouterr()
        assert main(["report"]) == 2 * (name.name == "summary.json")
        said = "".join(capsys.readouterr())
        assert name.name in said or name.stem not in ("summary", "config", "start", "run")
        assert main(["resume", str(run)]) == 0
        assert main([*SWEEP, *settings(**SHORT)]) == 0
        assert [each.name for each in run.parent.iterdir()] == ["1"], name
        assert (run / "summary.json").read_text() == summary


def test_a_stopped_run_with_any_file_damaged_ends_the_same_or_names_it(run, capsys):
    assert stopped(command(), "update", 14) == 143
    whole, rng, expected = shutil.copytree(run, "whole"), np.random.default_rng(0), unbroken()
    for name in sorted(
        p.relative_to(whole) for p in Path(whole).rglob("[!.]*.*") if "10" not in p.parts[-2:]
    ):
        shutil.rmtree(run)
        shutil.copytree(whole, run)
        damage(run / name, rng)
        capsys.readouterr()
        status = main(["resume", str(run)])
        said = "".join(capsys.readouterr())
        assert status == 2 * (name.name == "start.json")
        assert name.name in said or outcome(run) == expected, name
        assert status or outcome(run)["tensors"] == expected["tensors"]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGXCPU])
def test_other_signals_save_too(run, number):
    before = signal.signal(number, signal.SIG_DFL)
    try:
        assert stopped(command(), "update", 4, number) == 128 + number
        assert saved_steps(run) == [4]
        signal.signal(number, signal.SIG_IGN)  # as under nohup
        assert stopped(["resume", str(run)], "update", 8, number) == 0
    finally:
        signal.signal(number, before)


def test_a_closed_terminal_does_not_stop_a_run(run, monkeypatch):
    ours, theirs = os.openpty()
    os.close(ours)
    with os.fdopen(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stdout", terminal)
        assert main(command(**SHORT)) == 0
    assert (run / "summary.json").exists()


def test_a_full_cache_folder_costs_only_the_cache(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    words = (
        "--config=bc_t --task-config=cn-expert --t_max=1 --save_model=False --offline_data_size=99"
    )
    done = subprocess.run(
        [sys.executable, "-B", Path(sd_cql.__file__).with_name("main.py"), *words.split()],
        env=os.environ | {"SD_CQL_CACHE": "cache"},
        cwd=tmp_path,
        preexec_fn=limit,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "not cached" in done.stdout
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_training_leaves_the_callers_generators_alone(run):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    sd_cql.train("bc_t", **SETTINGS | SHORT)
    assert states() == before


@pytest.mark.parametrize("shuffle", [False, True])
def test_runs_are_told_apart_by_the_data_that_they_read(run, shuffle):
    chosen = SHORT | {"offline_data_size": 4, "offline_data_shuffle": shuffle, "seed": None}
    assert main([*SWEEP, *settings(**chosen)]) == 0
    shutil.move("data", "moved")
    assert main([*SWEEP, *settings(**chosen, offline_data_folder="moved"), "--seeds=1,2"]) == 0
    assert groups() == [[1, 2]]
    write_data(Path("data"), seed=5)
    assert main([*SWEEP, *settings(**chosen)]) == 0
    assert sorted(groups()) == [[1], [1, 2]]


def test_a_sweep_over_checkpoints_keeps_their_seeds_and_knows_them_by_content(run):
    for seed in (4, 5):
        assert main(command(**SHORT, seed=seed, local_results_path="first")) == 0
    for root in ("first", Path("first").absolute()):
        paths = f"checkpoint_path={root}/sacred/1,{root}/sacred/2"
        assert main(["sweep", "--vary", paths, "with", "t_max=4", "use_tensorboard=False"]) == 0
    assert groups() == [[4, 5]]
    assert len(list(run.parent.iterdir())) == 2


def test_a_run_on_other_tasks_is_titled_by_them(run):
    assert main(command(**SHORT, train_tasks="4m", test_tasks="4m")) == 0
    assert read_json(run / "summary.json")["task_set"] == "4m medium"
