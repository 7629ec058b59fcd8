import base64
import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sd_cql.cli.main import main
from tests import tiny_runs
from tests.reports.samples import columns_of, write_run
from tests.tiny_runs import refusal


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_real_runs_and_their_evaluations(capsys):
    tiny_runs.write_data(Path("data"))
    for seed in (1, 2):
        assert main(tiny_runs.command("bc_t", seed=seed, use_tensorboard=False)) == 0
        again = f"with evaluate=True checkpoint_path=results/sacred/{2 * seed - 1} seed=0 threads=1"
        assert main([*again.split(), "use_tensorboard=False"]) == 0
    assert (
        tiny_runs.stopped(tiny_runs.command("bc_t", seed=3, use_tensorboard=False), "update", 12)
        == 143
    )
    shutil.move("results", "copied")
    assert columns_of(Path("copied")) == [{"bc_t": [1, 2], "bc_t, evaluation of step 20": [1, 2]}]

    capsys.readouterr()
    assert main(["report", "copied", "--format", "csv", "--out", "out", "--pdf"]) == 0
    printed = capsys.readouterr()
    assert "copied/sacred/5 (bc_t on toy, seed 3: interrupted at step 12 of 20)" in printed.err
    summaries = [json.loads(Path(f"copied/sacred/{n}/summary.json").read_text()) for n in (1, 3)]
    row = next(csv.DictReader(io.StringIO(printed.out)))
    assert float(row["mean"]) == sum(50 * each["tasks"]["3m"]["win_rate"] for each in summaries)
    assert {each.name for each in Path("out").iterdir()} == {
        *(f"report.{kind}" for kind in ("txt", "md", "csv", "tex", "html")),
        *("curves.png", "curves.pdf", "curves.csv"),
    }
    assert base64.b64encode(Path("out/curves.png").read_bytes()) in (
        Path("out/report.html").read_bytes()
    )
    for kind in ("txt", "md", "tex", "html"):
        text = Path(f"out/report.{kind}").read_text()
        assert "built-in simulator" in text
        assert "Unfinished" in text


def test_each_task_set_gets_a_picture_inside_the_folder():
    for name, task in (("../../a b.yaml", "3m"), ("../../a-b.yaml", "4m")):
        write_run(Path("results"), summary={"task_set": name}, test_tasks=[task], t_max=500)
    assert main(["report", "--out", "out"]) == 0
    assert {each.name for each in Path("out").glob("*.png")} == {
        "summary.png",
        "curves.png",
        "curves-a-b-yaml-builtin.png",
        "curves-a-b-yaml-builtin-2.png",
    }
    assert Path("out/report.html").read_text().count("<img") == 3


def test_evaluations_alone_give_tables_without_curves():
    write_run(Path("results"), evaluate=True, origin=write_run(Path("elsewhere")))
    assert main(["report", "--out", "out"]) == 0
    assert "evaluation of step 10,000" in Path("out/report.html").read_text()
    assert not list(Path("out").glob("*.png"))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", "results is not a folder"),
        (".", "no finished, tested run in ."),
        (". --format pdf", "invalid choice"),
        (". --pdf", "add --out"),
        (". --out file/report", "cannot write to file/report"),
    ],
)
def test_refusals(words, expected, capsys):
    Path("file").touch()
    assert expected in refusal(["report", *words.split()], capsys)


def test_only_unfinished_runs_are_named_before_the_refusal(capsys):
    run = write_run(Path("results"))
    for name in ("summary.json", "run.json"):
        (run / name).unlink()
    assert main(["report"]) == 2
    assert capsys.readouterr().err.startswith("Unfinished, left out: results/sacred/1")


def test_reports_help_and_refusals_need_no_torch_and_no_utf8_terminal():
    write_run(Path("results"), test_tasks=["3m"], t_max=500)
    script = """
import contextlib, sys
sys.modules.update(torch=None, sacred=None, numba=None)
sys.stdout.reconfigure(encoding="ascii")
from sd_cql.cli.main import main
assert main("report --paper --out out".split()) == 0
for command in ("report", "skills", "watch"):
    assert command == "skills" or main([command, "nowhere"]) == 2
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage: sd-cql") == 3
    assert Path("out/curves.png").exists()
