"""Other metrics, and other names and orders."""

import csv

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
                own |= {"bc_weight": 0.5} if algorithm == "sd_cql" else {}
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
