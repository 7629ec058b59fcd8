"""What earlier releases stored opens, scores alike, reports and trains on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sd_cql
from examples.fires import Fires
from sd_cql.cli.main import main
from sd_cql.datasets.metadata import read_metadata
from sd_cql.envs.custom import suite as custom
from sd_cql.experiment.sweeps.runs import PlannedRun, RunIndex
from sd_cql.reports.results import build_report
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.runs.directory import read_start
from sd_cql.runs.migrations.settings import upgraded_settings
from sd_cql.runs.rows import read_results
from sd_cql.runs.settings import stored_config
from tests.release.playing import played, stored_steps

HERE = Path(__file__).parent
FIRST, SECOND = HERE / "format_1", HERE / "0d39d6a"  # the first is from commit 4641f11
CHECKPOINTS = sorted(HERE.glob("*/checkpoints/*"))
STOPPED = [FIRST / "stopped", *sorted(SECOND.glob("stopped/*"))]
RUN = Path("results/sacred/1")
QUIET = {"threads": 1, "use_tensorboard": False}


def label(path):
    return path.relative_to(HERE).as_posix()


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Both releases collected the same episodes of 3m."""
    shutil.copytree(SECOND / "data", tmp_path / "data")
    shutil.copy(SECOND / "fires.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(custom, "REGISTERED", {})
    sd_cql.register_env("fires.yaml", Fires)


@pytest.mark.parametrize("folder", CHECKPOINTS, ids=label)
def test_a_checkpoint_gives_the_same_scores_for_the_same_observations(folder):
    scores, actions = played(folder)
    with np.load(folder.parents[1] / "scores.npz") as then:
        np.testing.assert_allclose(scores, then[f"{folder.name}.scores"], atol=1e-4)
        assert actions.tolist() == then[f"{folder.name}.actions"].tolist()


@pytest.mark.parametrize("folder", CHECKPOINTS, ids=label)
def test_a_checkpoint_trains_on(folder):
    step = find_checkpoint(folder).step
    run = sd_cql.train(checkpoint_path=folder, t_max=step + 1, test_nepisode=1, **QUIET)
    assert find_checkpoint(run).step > step


@pytest.mark.parametrize("folder", [*CHECKPOINTS, *SECOND.glob("stopped/*/models/*")], ids=label)
def test_the_migration_states_every_setting_that_a_run_lacks(folder):
    """If this fails, add the new setting to runs/migrations/settings.yaml."""
    stored = read_json(folder / "checkpoint.json")["settings"]
    upgraded = upgraded_settings(stored)
    assert json.loads(json.dumps(stored_config(stored).to_dict())) == upgraded
    assert upgraded_settings(upgraded) == upgraded
    assert upgraded["test_policy"] == "greedy"


@pytest.mark.parametrize("folder", STOPPED, ids=label)
def test_a_stopped_run_resumes(folder):
    shutil.copytree(folder, RUN)
    before = (RUN / "metrics.jsonl").read_text().splitlines()
    assert main(["resume", str(RUN)]) == 0
    (run,), notes = read_results([RUN])
    assert (run.step >= run.settings["t_max"], notes) == (True, [])
    kept = "".join(each.read_text() for each in RUN.glob("metrics*.jsonl"))
    assert all(line in kept for line in before)


def test_a_sweep_recognises_a_stopped_run():
    shutil.copytree(FIRST / "stopped", RUN)
    start = read_start(RUN)
    today = stored_config(start.settings | {"engine": "builtin"}).to_dict()
    place = {"simulator_version": 1, "data_folder": "/project/data", "working_directory": "."}
    runs = [
        PlannedRun(label="", settings=each, **place)
        for each in (today, today | {"sequence_length": 8})
    ]
    assert [each.state for each in RunIndex(Path("results")).progress(runs)] == ["stopped", "new"]


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=label)
def test_saved_rows_report_what_they_stored(release):
    rows = [json.loads(line) for line in (release / "rows.jsonl").read_text().splitlines()]
    runs, notes = read_results([release / "rows.jsonl"])
    for run, summary in zip(runs, (row["summary"] for row in rows), strict=True):
        assert run.scores == {k: 100 * each["win_rate"] for k, each in summary["tasks"].items()}
    report = build_report(runs, notes, paper=False)
    shown = {column.algorithm for each in report.results for column in each.columns}
    assert (shown, notes) == ({each.name for each in release.glob("checkpoints/*")}, [])


def test_a_finished_run_is_its_saved_row_and_evaluates_alike():
    runs, notes = read_results([SECOND / "finished", SECOND / "rows.jsonl"])
    assert ([run.algorithm for run in runs].count("own_family"), notes) == (1, [])
    then = read_json(SECOND / "finished/summary.json")["tasks"]["fires-3"]
    now = sd_cql.evaluate(SECOND / "finished", **QUIET)["tasks"]["fires-3"]
    assert {name: now[name] for name in then} == pytest.approx(then)


def test_an_old_run_pools_with_a_new_seed_of_its_settings():
    shutil.copytree(FIRST / "stopped", RUN)
    settings = upgraded_settings(read_json(RUN / "config.json"))
    del settings["earlier_tasks"]
    assert main(["resume", str(RUN)]) == 0
    sd_cql.train("sd_cql", **settings | {"seed": 2})
    runs, notes = read_results([Path("results")])
    (result,) = build_report(runs, notes, paper=False).results
    assert [column.seeds for column in result.columns] == [2]


@pytest.mark.parametrize("folder", sorted(HERE.glob("*/data/*/*/*")), ids=label)
def test_a_dataset_holds_the_episodes_that_its_release_read(folder):
    root, task, quality = folder.parents[2], folder.parents[1].name, folder.parent.name
    run = sd_cql.train(
        "bc_t",
        task_set="fires.yaml" if task.startswith("fires") else "toy",
        **{"train_tasks": task, "test_tasks": "none", "t_max": 1, "batch_size": 1, **QUIET},
        **{"offline_data_folder": root, "offline_data_quality": quality},
    )
    data, card = read_json(run / "summary.json")["data"][task], read_metadata(folder)
    rows = (root.parent / "rows.jsonl").read_text().splitlines()
    then = next(filter(None, (json.loads(row)["summary"]["data"].get(task) for row in rows)))
    assert (data["episodes"], data["fingerprint"]) == (card.episodes, then["fingerprint"])


def test_an_exported_policy_plays_as_its_checkpoint():
    pytest.importorskip("onnxruntime")
    from examples.play_onnx import Team

    team = Team(SECOND / "sd_cql.onnx")
    team.reset(3)
    actions = [team.act(e["obs"][0], e["avail_actions"][0]) for e in stored_steps("3m")]
    assert np.array_equal(actions, played(SECOND / "checkpoints/sd_cql")[1])
