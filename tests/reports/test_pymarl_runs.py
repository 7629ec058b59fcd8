"""The Sacred folders of PyMARL and its forks: only what they measured is shown."""

import csv
import json

import pytest

from sd_cql.cli.main import main
from sd_cql.reports.tables import lay_out
from tests.reports.samples import report_of, write_run
from tests.tiny_runs import refusal

TENSOR = {"py/reduce": [{"py/function": "os.abort"}, {"py/tuple": []}]}


def write_theirs(root, seed, final=0.5, steps=(8, 410, 830), *, logged=None, **changes):
    """Run `seed` of 1,000 steps, which exited without telling Sacred."""
    folder = root / "sacred/qmix/3m" / str(len(list(root.glob("sacred/*/*/*"))) + 1)
    folder.mkdir(parents=True)
    files, status = changes.pop("files", ["info", "run"]), changes.pop("status", "RUNNING")
    config = {"name": "qmix", "env": "sc2", "seed": seed, "t_max": 1000, "test_interval": 400}
    config |= {"env_args": {"map_name": "3m", "seed": seed}, "checkpoint_path": ""} | changes
    wins = [0.0] * (len(steps) - 1) + [{"py/object": "numpy.float64", "value": final}]
    logged = {"test_battle_won_mean": wins} if logged is None else logged
    contents = {
        "config": config,
        "run": {"status": status},
        "info": logged | {f"{name}_T": list(steps) for name in logged},
        "metrics": {name: {"steps": list(steps), "values": each} for name, each in logged.items()},
    }
    for name in ("config", *files):
        (folder / f"{name}.json").write_text(json.dumps(contents[name]))
    return folder


def scores(root):
    return {
        (each.comparison.metric.label, ", ".join(column.heading)): column.overall_by_seed
        for each in report_of(root).results
        for column in each.columns
    }


def test_they_stand_beside_ours_with_the_steps_that_were_tested(tmp_path, capsys):
    write_run(tmp_path / "ours", t_max=500)
    write_theirs(tmp_path, 1, 0.6)
    write_theirs(tmp_path, 2, 0.8, steps=(12, 430, 850))
    rows, out = tmp_path / "runs.jsonl", tmp_path / "out"
    assert (
        main(["report", str(tmp_path / "ours"), str(tmp_path / "sacred"), f"--save-rows={rows}"])
        == 0
    )
    before = capsys.readouterr().out
    assert all(text in before for text in ("qmix (PyMARL)", "70.0 ± 14.1", "830 to 850", "sd_cql"))
    assert main(["report", str(rows), f"--out={out}"]) == 0
    assert capsys.readouterr().out == before
    points = csv.DictReader((out / "curves.csv").read_text().splitlines())
    theirs = [(e["step"], e["mean"]) for e in points if "Py" in e["method"] and e["task"] == "3m"]
    assert theirs == [("10", "0.0"), ("420", "0.0"), ("840", "70.0")]


@pytest.mark.parametrize("odd", [[TENSOR] * 3, [None, "nan", float("nan")], [[1, 2]] * 3, 7, []])
@pytest.mark.parametrize("name", ["grad_norm", "test_return_mean"])
def test_a_statistic_that_is_no_number_costs_only_itself(tmp_path, name, odd):
    write_theirs(tmp_path, 1, logged={"test_battle_won_mean": [0, 0, 0.75], name: odd})
    assert scores(tmp_path) == {("win rate", "qmix (PyMARL)"): [75]}


@pytest.mark.parametrize(
    "change",
    [
        {"files": ["info"]},
        {"files": ["metrics", "run"]},
        {"status": "INTERRUPTED"},
        {"t_max": 1000.0},
        {"name": "qmix_seed2"},
        {"wandb_project": "b", "use_tensorboard": True, "runner_log_interval": 7, "repeat_id": 2},
        {"save_replay": True, "evaluate": True, "local_results_path": "b", "test_interval": 410},
        {"env_args": {"map_name": "3m", "replay_prefix": "b", "replay_dir": "c"}},
    ],
)
def test_seeds_are_pooled_however_they_were_logged_or_shared(tmp_path, change):
    write_theirs(tmp_path, 1, 0.5)
    write_theirs(tmp_path, 2, 0.25, **change)
    assert scores(tmp_path) == {("win rate", "qmix (PyMARL)"): [50, 25]}


@pytest.mark.parametrize(
    ("change", "heading"),
    [
        ({"lr": 0.1}, "lr=0.1"),
        ({"dataset_dir": "other"}, "dataset_dir=other"),
        ({"replay_ratio": 4}, "replay_ratio=4"),
        ({"checkpoint_path": "a"}, "after a checkpoint"),
        ({"checkpoint_path": "a", "load_step": 9}, "after a checkpoint, load_step=9"),
        ({"status": "COMPLETED", "steps": (8, 410)}, "stopped_at=410"),
    ],
)
def test_another_experiment_gets_another_column(tmp_path, change, heading):
    write_theirs(tmp_path, 1, 0.5)
    write_theirs(tmp_path, 2, 0.25, **change)
    assert scores(tmp_path)["win rate", f"qmix (PyMARL), {heading}"] == [25]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"steps": (8, 410)}, "qmix (PyMARL) on 3m, seed 2: last tested at step 410 of 1,000"),
        ({"steps": (8,), "test_interval": 5000}, "tested only at its start"),
        ({"steps": (8,), "status": "COMPLETED"}, "tested only at its start"),
        ({"logged": {"loss": [1, 1, 1]}, "status": "COMPLETED"}, "Not tested"),
        ({"logged": {"test_battle_won_mean": "what"}}, "Damaged"),
    ],
)
def test_a_run_without_a_final_score_is_named_and_left_out(tmp_path, change, note):
    write_theirs(tmp_path, 1, 0.5)
    write_theirs(tmp_path, 2, **change)
    assert list(scores(tmp_path).values()) == [[50]]
    assert note in report_of(tmp_path).notes[0]


@pytest.mark.parametrize("flag", ["evaluate", "save_replay"])
def test_replays_of_a_checkpoint_are_one_sample_at_its_step(tmp_path, flag):
    write_theirs(tmp_path, 1, 0.5)
    for seed in (2, 3):
        write_theirs(tmp_path, seed, 1.0, steps=(200,), checkpoint_path="models/a", **{flag: True})
    trained, replayed = report_of(tmp_path).results[0].columns
    assert (trained.overall_by_seed, replayed.overall_by_seed) == ([50], [100])
    assert "evaluation of step 200" in replayed.heading


def test_a_run_without_wins_has_a_return_and_no_win_rate(tmp_path):
    write_theirs(
        tmp_path, 1, logged={"test_battle_won_mean": [0, 0, 1], "test_return_mean": [9] * 3}
    )
    own = {"test_total_return_mean": [1, 2, 12], "test_agent_0_return_mean": [1, 1, 5]}
    write_theirs(tmp_path, 1, logged=own, name="ippo")
    assert scores(tmp_path) == {
        ("win rate", "qmix (PyMARL)"): [100],
        ("return", "ippo (PyMARL)"): [12],
        ("return", "qmix (PyMARL)"): [9],
    }


def test_a_forks_own_statistics_are_offered(tmp_path, capsys):
    write_theirs(tmp_path, 1, logged={"test_summed_reward": [1, 2, 3.5], "loss": [9, 8, 7.25]})
    assert "one of test/summed_reward, train/loss" in refusal(["report", str(tmp_path)], capsys)
    assert main(["report", str(tmp_path), "--metric=test/summed_reward,loss"]) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("3.500", "7.250"))


def test_a_multi_task_run_has_source_and_unseen_tasks(tmp_path):
    logged = {f"{task}/test_battle_won_mean": [0, 0, 0.5] for task in ("3m", "5m", "pretrain/3m")}
    write_theirs(tmp_path, 1, logged=logged, train_tasks=["3m"], test_tasks=["3m", "5m"])
    (table,) = lay_out(report_of(tmp_path), task_intervals=False)
    assert [row.label for row in table.blocks[0]] == ["3m (source)", "5m"]
