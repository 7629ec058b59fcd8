"""What release 4641f11 stored opens, scores and resumes as it did then."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import sd_cql
from sd_cql.cli.arguments import parse_arguments
from sd_cql.cli.main import main
from sd_cql.experiment.settings.configure import configure
from sd_cql.experiment.sweeps.runs import PlannedRun, RunIndex
from sd_cql.reports.results import build_report
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.runs.rows import read_results
from tests.release import record
from tests.tiny_runs import read_json

FILES = Path(__file__).with_name("format_1")
EXPECTED = read_json(FILES / "expected.json")
ROWS = [json.loads(line) for line in (FILES / "rows.jsonl").read_text().splitlines()]
SUMMARIES = {row["summary"]["algorithm"]: row["summary"] for row in ROWS}
RUN = Path("results/sacred/1")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(FILES / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


def assert_same_weights(run, algorithm):
    """To rounding, since processors differ."""
    paths = (find_checkpoint(run).folder, FILES / "checkpoints" / algorithm)
    ours, released = (torch.load(path / "training.pt")["networks"] for path in paths)
    torch.testing.assert_close(ours, released, rtol=1e-3, atol=2e-4)


def assert_same_results(summary, algorithm):
    released = SUMMARIES[algorithm]
    assert summary["data"] == released["data"]
    assert summary["tasks"].keys() == released["tasks"].keys()
    for task, metrics in released["tasks"].items():
        assert {name: summary["tasks"][task][name] for name in metrics} == pytest.approx(metrics)


@pytest.mark.parametrize("algorithm", record.COMMANDS)
def test_a_checkpoint_opens_and_scores_alike(algorithm):
    folder = FILES / "checkpoints" / algorithm
    scores = record.action_scores(folder, next(iter(SUMMARIES[algorithm]["tasks"])))
    assert scores == pytest.approx(EXPECTED["action_scores"][algorithm], abs=1e-4)
    assert_same_results(sd_cql.evaluate(folder, threads=1, use_tensorboard=False), algorithm)


@pytest.mark.parametrize("algorithm", record.COMMANDS)
def test_a_command_trains_the_same_weights_on_the_released_dataset(algorithm):
    assert main(record.command(algorithm)) == 0
    assert_same_weights(RUN, algorithm)


@pytest.mark.parametrize("algorithm", record.COMMANDS)
def test_a_checkpoint_trains_on(algorithm):
    folder, step = FILES / "checkpoints" / algorithm, SUMMARIES[algorithm]["step"]
    environment = "sc2" if algorithm == "qmix" else None
    chosen = {"t_max": step + 1, "threads": 1, "use_tensorboard": False}
    run = sd_cql.train(None, environment, checkpoint_path=folder, **chosen)
    assert find_checkpoint(run).step > step


def test_a_stopped_run_resumes_to_the_weights_of_one_never_stopped():
    shutil.copytree(FILES / "stopped", RUN)
    assert main(["resume", str(RUN)]) == 0
    assert_same_weights(RUN, "sd_cql")
    assert_same_results(read_json(RUN / "summary.json"), "sd_cql")


def test_a_sweep_recognises_a_stopped_run():
    shutil.copytree(FILES / "stopped", RUN)
    asked = parse_arguments([*record.command("sd_cql"), "engine=builtin"])
    today = configure(asked.algorithm, asked.environment, asked.overrides).to_dict()
    then = read_json(RUN / "start.json")["settings"] | {"engine": "builtin"}
    place = {"simulator_version": 1, "data_folder": "/project/data", "working_directory": "."}
    *runs, other = (
        PlannedRun(label="", settings=each, **place)
        for each in (today, then, today | {"sequence_length": 8})
    )
    states = [each.state for each in RunIndex(Path("results")).progress([*runs, other])]
    assert states == ["stopped", "stopped", "new"]
    assert runs[0].name == runs[1].name != other.name


def test_saved_rows_open_and_pool_with_a_new_seed():
    assert main([*(w for w in record.command("sd_cql") if "seed" not in w), "seed=2"]) == 0
    runs, notes = read_results([FILES / "rows.jsonl", Path("results")])
    report = build_report(runs, notes, paper=False)
    seeds = {c.algorithm: c.seeds for each in report.results for c in each.columns}
    assert (seeds, report.notes) == (dict.fromkeys(record.COMMANDS, 1) | {"sd_cql": 2}, [])


@pytest.mark.parametrize(("name", "expected"), EXPECTED["generated"].items())
def test_generated_data_is_the_same(name, expected):
    assert record.data_fingerprint(name) == expected


@pytest.mark.parametrize(("task", "expected"), EXPECTED["episodes"].items())
def test_episodes_are_the_same_bit_for_bit(task, expected):
    assert record.episode_fingerprint(task) == expected
