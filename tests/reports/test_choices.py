"""Other metrics, other names and orders, and PyMARL's runs."""

import csv
import json

import pytest

from sd_cql.cli.main import main
from tests.reports.samples import write_run
from tests.tiny_runs import command, enter_project, read_json, refusal


def report(capsys, *words):
    capsys.readouterr()
    assert main(["report", *map(str, words)]) == 0
    return capsys.readouterr().out


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_any_metric_in_every_format_from_a_run_or_its_row(tmp_path, monkeypatch, capsys):
    run = enter_project(tmp_path, monkeypatch)
    assert main(command()) == 0
    mean = read_json(run / "summary.json")["tasks"]["3m"]["return_mean"]
    report(capsys, run, "--save-rows=runs.jsonl")
    for source in (run, "runs.jsonl"):
        shown = report(capsys, source, "--metric=return,loss", "--out=out", "--svg")
        assert "returns in the built-in simulator" in shown
        assert "train/loss on the training data" in shown
        for kind in ("txt", "md", "tex", "html"):
            assert f"{mean:.2f}" in (tmp_path / f"out/report.{kind}").read_text()
        points = [r for r in rows(tmp_path / "out/curves.csv") if r["task"] == "3m"]
        assert [row["step"] for row in points] == ["8", "16", "20"]
        assert float(points[-1]["mean"]) == pytest.approx(mean, abs=1e-3)
    assert (tmp_path / "out/curves.svg").read_text().startswith("<?xml")
    assert "did you mean 'train/loss'" in refusal(["report", str(run), "--metric=los"], capsys)


def test_methods_and_task_sets_are_chosen_ordered_renamed_and_summed_up(tmp_path, capsys):
    for task_set in ("toy", "marine-single", "marine-single-inv"):
        for seed in (1, 2):
            for algorithm, rate in (("bc_t", 0.2), ("odis", 0.4), ("sd_cql", 0.6)):
                own = {"algorithm": algorithm, "task_set": task_set, "t_max": 500}
                write_run(tmp_path, seed, rate + seed / 100, **own)
    words = [tmp_path, "--methods=sd-cql,bc_t", "--task-sets=toy,marine-single"]
    words += ["--rename=sd_cql=Ours (k=2) <b>", "--rename=toy=Real_3m", "--out", tmp_path / "out"]
    lines = report(capsys, *words, "--format=markdown").splitlines()
    assert lines[2] == r"| task set | Ours (k=2) \<b\> | bc_t |"
    assert lines[4] == "| Real_3m | **61.5 ± 0.7** | 21.5 ± 0.7 |"
    assert "| P(above bc_t) | 1.00 |  |" in lines
    assert not any("odis" in line or "-inv" in line for line in lines)
    first = rows(tmp_path / "out/summary.csv")[1]
    assert (first["figure"], first["value"]) == ("interquartile mean", "61.5")
    assert (tmp_path / "out/summary.png").exists()
    for flag, cause in (("--methods=bc", "'bc_t'"), ("--rename=odis=bc_t", "one name")):
        assert cause in refusal(["report", str(tmp_path), flag], capsys)


def test_a_curve_for_each_value_of_a_setting(tmp_path, capsys):
    for lr in (0.1, 0.01):
        write_run(tmp_path, lr=lr, t_max=500)
    assert "lr=0.01" in report(capsys, tmp_path, "--by=lr", "--out", tmp_path / "out")
    assert (tmp_path / "out/curves-by-lr.png").exists()


def write_pymarl(folder, seed, status, steps, **config):
    folder.mkdir(parents=True)
    config |= {"name": "qmix", "env": "sc2", "seed": seed, "t_max": 200, "unique_token": seed}
    wins = [0.0, {"py/object": "numpy.float64", "value": 0.25}, 0.5 + seed / 10]
    files = {
        "config": config | {"env_args": {"map_name": "3m", "seed": seed}},
        "info": {"test_battle_won_mean": wins, "test_battle_won_mean_T": steps},
        "run": {"status": status},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def test_pymarls_runs_stand_beside_ours(tmp_path, capsys):
    write_run(tmp_path / "ours")
    theirs = tmp_path / "theirs/sacred"
    write_pymarl(theirs / "1", 1, "COMPLETED", [0, 93, 188], test_interval=90)
    write_pymarl(theirs / "qmix/3m/2", 3, "RUNNING", [2, 95, 190], test_interval=90)  # it exited
    write_pymarl(theirs / "3", 4, "RUNNING", [0, 10, 20], test_interval=10)
    write_pymarl(theirs / "4", 5, "COMPLETED", "what")
    shown = report(capsys, tmp_path, "--out", tmp_path / "out", "--save-rows", tmp_path / "r.jsonl")
    for text in ("qmix (PyMARL)", "70.0 ± 14.1", "sd_cql", "Unfinished, left out", "Damaged"):
        assert text in shown
    points = [r for r in rows(tmp_path / "out/curves.csv") if "PyMARL" in r["method"]]
    assert [row["step"] for row in points if row["task"] == "3m"] == ["0", "90", "180", "200"]
    assert "70.0 ± 14.1" in report(capsys, tmp_path / "r.jsonl")
