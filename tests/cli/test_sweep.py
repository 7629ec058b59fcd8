import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sd_cql import learners
from sd_cql.cli.main import main
from sd_cql.experiment.sweeps import driver
from sd_cql.experiment.sweeps.runs import BUSY_STATUS, WORKER_FLAG
from sd_cql.utils.locks import locked
from tests.reports.samples import columns_of
from tests.tiny_runs import (
    command,
    contents,
    enter_project,
    outcome,
    read_json,
    refusal,
    settings,
    status,
    stopped,
    unbroken,
    write_data,
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    return enter_project(tmp_path / "project", monkeypatch)


@pytest.fixture
def in_this_process(monkeypatch):
    """Workers without the seconds that a new process takes to import torch."""

    def run_here(runs, jobs, started, ended):
        for each in runs:
            started(each)
            ended(each, main(each.command()[2:]))

    monkeypatch.setattr(driver, "run_locally", run_here)


def sweep(*flags, **changes):
    return ["sweep", "--algorithms=bc_t", *flags, "with", *settings(seed=None, **changes)]


def states(capsys, *flags, **changes):
    capsys.readouterr()
    assert main(sweep("--dry-run", *flags, **changes)) == 0
    return [line.split()[0] for line in capsys.readouterr().out.splitlines()[:-1]]


def test_run_again_it_resumes_what_stopped_and_skips_what_finished(run, capsys):
    """The one test with a real worker process."""
    assert stopped(command(), "update", 14) == 143
    assert main(command(seed=2)) == 0
    finished = contents(run.with_name("2"))
    assert states(capsys, "--seeds=1-3") == ["stopped", "finished", "new"]
    assert not (run.parents[1] / "sweeps").exists()
    assert main(sweep("--seeds=1,2")) == 0
    assert outcome(run) == unbroken()
    assert contents(run.with_name("2")) == finished
    assert main(sweep("--seeds=1,2")) == 0
    assert capsys.readouterr().out.count("Started") == 1


@pytest.mark.usefixtures("in_this_process")
def test_one_failed_run_stops_no_other_and_is_tried_again(run, capsys):
    words = sweep("--vary=train_tasks=4m,3m", train_tasks=None, t_max=1)
    part = run.parents[2] / "data/4m/medium/run/part_0.h5"
    whole = part.read_bytes()
    part.write_bytes(whole[:100])
    assert main(words) == 1
    output = capsys.readouterr()
    assert "[1/2] FAILED bc_t toy train_tasks=4m" in output.out
    assert "[2/2] Finished bc_t toy train_tasks=3m" in output.out
    assert "1 finished, 1 new" in output.err
    part.write_bytes(whole)
    assert main(words) == 0
    assert [status(each) for each in run.parent.iterdir()] == ["COMPLETED"] * 2


@pytest.mark.usefixtures("in_this_process")
def test_only_the_same_experiment_counts_as_done(run, capsys, monkeypatch, tmp_path):
    assert main(sweep(t_max=2)) == 0
    assert states(capsys, t_max=2, threads=2, use_tensorboard=False) == ["finished"]
    assert states(capsys, t_max=2, offline_data_folder=run.parents[2] / "data") == ["finished"]
    write_data(Path("other"), seed=5)
    assert states(capsys, t_max=2, offline_data_folder="other") == ["new"]
    assert states(capsys, t_max=4) == ["new"]
    monkeypatch.chdir(run.parents[2].rename(tmp_path / "moved"))
    assert states(capsys, t_max=2) == ["finished"]
    monkeypatch.setattr("sd_cql.envs.smac.suite.SIMULATOR_VERSION", -1)
    assert states(capsys, t_max=2) == ["new"]


@pytest.mark.usefixtures("in_this_process")
def test_a_task_set_is_known_by_its_content_and_logging_does_not_count(run, capsys):
    content = "train_tasks: [3m]\ntest_tasks: [{}]\noffline_data_quality: medium\n"
    for name, tests in (("a", "3m, 4m"), ("b", "4M, 3m")):
        Path(f"{name}.yaml").write_text(content.format(tests))
    own = {"t_max": 2, "task_set": None, "train_tasks": None, "test_tasks": None}
    assert main(sweep("--task-sets=a.yaml", **own)) == 0
    both = f"--task-sets={Path('a.yaml').absolute()},b.yaml"
    assert states(capsys, both, **own, log_interval=1) == ["finished"]
    Path("a.yaml").write_text(content.format("3m"))
    assert states(capsys, both, **own) == ["new", "finished"]


@pytest.mark.usefixtures("in_this_process")
def test_a_run_on_other_weights_or_other_generated_data_is_stale(run, capsys):
    shutil.rmtree("data")
    generated = {"t_max": 2, "offline_data_folder": None, "offline_data_size": 2}
    for seed in (1, 2):
        assert main(command(seed=seed, **generated)) == 0
    tuning = {"init_from": run, **generated}
    assert main(sweep(**tuning)) == 0
    assert states(capsys, **tuning) == states(capsys, **generated) == ["finished"]
    shutil.copy(run.with_name("2") / "models/2/agent.pt", run / "models/2")
    assert states(capsys, **tuning) == ["new"]
    start = read_json(run / "start.json")
    start["data"]["3m"]["fingerprint"] = "of an earlier generator"
    (run / "start.json").write_text(json.dumps(start))
    assert states(capsys, **generated) == ["new"]


@pytest.mark.usefixtures("in_this_process")
def test_an_edited_plug_in_is_another_experiment(run, capsys, monkeypatch, tmp_path):
    source = (
        "from sd_cql import learners\n"
        "class Mine(learners.REGISTRY['bc_t']):\n    weight = {}\n__version__ = '0.3'\n"
    )

    def install(text):
        (tmp_path / "my_learner.py").write_text(text)
        monkeypatch.delitem(sys.modules, "my_learner", raising=False)
        monkeypatch.setitem(learners.REGISTRY._entries, "mine", "my_learner:Mine")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    install(source.format(1))
    assert main(sweep(t_max=2, learner="mine")) == 0
    (plugin,) = read_json(run / "summary.json")["inputs"]["plugins"]
    assert (plugin["name"], plugin["version"], len(plugin["hash"])) == ("my_learner", "0.3", 16)
    install(source.format("1  # as before"))
    assert states(capsys, t_max=2, learner="mine") == ["finished"]
    install(source.format(2))
    (ticket,) = run.parents[1].glob("sweeps/*.json")
    assert "my_learner has changed" in refusal(["sweep", f"{WORKER_FLAG}={ticket}"], capsys)
    assert main(sweep(t_max=2, learner="mine")) == 0
    (columns,) = columns_of(run.parent)
    assert [heading.split("=")[0] for heading in columns] == ["bc_t, algorithm plug-in"] * 2


@pytest.mark.usefixtures("in_this_process")
def test_a_worker_neither_repeats_a_run_nor_joins_one(run, capsys):
    assert main(sweep(t_max=2)) == 0
    (ticket,) = run.parents[1].glob("sweeps/*.json")
    worker = ["sweep", f"{WORKER_FLAG}={ticket}"]
    assert main(worker) == 0
    assert [each.name for each in run.parent.iterdir()] == ["1"]
    (run / "summary.json").unlink()
    for lock in (ticket.with_suffix(".lock"), run / ".lock"):
        with locked(lock, ""):
            assert states(capsys, t_max=2) == ["running"]
            assert main(worker) == BUSY_STATUS
    assert main(worker) == 0
    assert read_json(run / "summary.json")["step"] == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tabel2"], "did you mean 'table2'?"),
        (["missing.yaml"], "cannot read the sweep file"),
        (["--jobs=0"], "--jobs must be a whole number"),
        (["--vary", "lr"], "write --vary KEY=VALUE"),
        (["--vary=lr=1", "--vary=lr=2"], "given twice"),
        (["--sbatch=time=5"], "need --slurm"),
        (["--seeds", "1", "2", "3"], "commas"),
        (["--colour"], "unrecognized arguments"),
    ],
)
def test_bad_flags_are_refused(run, capsys, words, message):
    assert message in refusal(["sweep", *words], capsys)
    assert not run.parents[1].exists()


def test_help_and_refusals_import_no_torch(run):
    commands = [["sweep"], ["sweep", "nowhere"], ["resume", "--config=a"]]
    program = (
        "import sys; from sd_cql.cli.main import main; "
        f"print([main(words) for words in {commands}], 'torch' in sys.modules)"
    )
    answer = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert answer.stdout.splitlines()[-1] == "[2, 2, 2] False"
