"""Runs saved as rows give the report that their directories give."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from sd_cql.cli.main import main
from sd_cql.runs import rows
from sd_cql.runs.rows import read_results, save_rows
from sd_cql.utils.errors import InputError
from tests.reports.samples import write_run
from tests.tiny_runs import refusal

ROWS, RESULTS = Path("runs.jsonl"), Path("results")
SAVE = ["report", "--save-rows", "runs.jsonl"]


@pytest.fixture(autouse=True)
def _two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(RESULTS, 1, [0.9, 1 / 3, 0.1])
    write_run(RESULTS, 2, [0.7, 0.2, 0.0])


def seeds_and_notes(*paths):
    runs, notes = read_results(paths)
    return [run.seed for run in runs], notes


def test_rows_give_the_same_tables_and_curves():
    write_run(RESULTS, 9, 0.25, evaluate=True, origin=RESULTS / "sacred/1")
    write_run(RESULTS, 1, 0.75, t_max=20_000, origin=RESULTS / "sacred/1")
    write_run(RESULTS, 1, 0.5, algorithm="bc_t", task_set="marine-single")
    assert main([*SAVE, "--paper", "--out", "before"]) == 0
    shutil.rmtree(RESULTS)
    assert main(["report", "runs.jsonl", "--paper", "--out", "after"]) == 0
    for name in ("report.md", "report.csv", "curves.png"):
        assert Path("after", name).read_bytes() == Path("before", name).read_bytes()


@pytest.mark.parametrize("metric", ["train/win_rate", "critic_loss"])
def test_rows_keep_the_last_value_of_each_metric_of_training(metric, capsys):
    with (RESULTS / "sacred/1/metrics.jsonl").open("a") as file:
        for step in (-300, -100):
            line = {"step": step, "train/win_rate": 0.25, "train/critic_loss": -step}
            file.write(json.dumps(line) + "\n")
    assert main([*SAVE, "--format=csv", f"--metric={metric}"]) == 0
    before = capsys.readouterr().out
    assert main(["report", "runs.jsonl", "--format=csv", f"--metric={metric}"]) == 0
    assert capsys.readouterr().out == before


def test_saving_adds_new_runs_and_keeps_those_whose_directories_are_gone(capsys):
    assert main(SAVE) == 0
    before = ROWS.read_text()
    shutil.rmtree(RESULTS / "sacred/1")
    write_run(RESULTS, 3, number=3)
    assert main(SAVE) == 0
    assert "Added 1 row to runs.jsonl" in capsys.readouterr().err
    assert ROWS.read_text().startswith(before)
    assert seeds_and_notes(ROWS) == ([1, 2, 3], [])
    assert seeds_and_notes(RESULTS, ROWS, ROWS) == ([2, 3, 1], [])


def test_two_commands_that_save_at_once_lose_no_row(monkeypatch):
    both_have_read, write = threading.Barrier(2), rows.atomic

    def write_late(path):
        with suppress(threading.BrokenBarrierError):
            both_have_read.wait(0.3)
        return write(path)

    monkeypatch.setattr(rows, "atomic", write_late)
    with ThreadPoolExecutor(2) as pool:
        added = list(pool.map(lambda run: save_rows(ROWS, [run]), read_results([RESULTS])[0]))
    assert (added, sorted(seeds_and_notes(ROWS)[0])) == ([1, 1], [1, 2])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n\n"])
def test_rows_are_read_however_they_were_saved(encoding, ending):
    assert main(SAVE) == 0
    ROWS.write_bytes(ROWS.read_text().replace("\n", ending).encode(encoding))
    assert seeds_and_notes(ROWS) == ([1, 2], [])


def test_rows_in_another_encoding_are_refused():
    assert main(SAVE) == 0
    ROWS.write_bytes(ROWS.read_text().encode("utf-16"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        seeds_and_notes(ROWS)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"format": 2}, "From a newer release"),
        ({"format": "1"}, "Damaged"),
        ({"summary": []}, "Damaged"),
        ({"config": None}, "Damaged"),
        ({"curve": {"5": {"3m": 50}}}, "Damaged"),
        ({"curve": {"5": {"3m": 50, "4m": 50, "5m": 500}}}, "Damaged"),
    ],
)
def test_a_bad_row_is_named_left_out_and_never_erased(change, note):
    assert main(SAVE) == 0
    first, second = ROWS.read_text().splitlines()
    bad = json.dumps(json.loads(second) | change)
    ROWS.write_text(f"{first}\n{bad}")
    seeds, notes = seeds_and_notes(ROWS)
    assert seeds == [1]
    assert [each.split(" (")[0] for each in notes] == [f"{note}, left out: runs.jsonl:2"]
    assert main(SAVE) == 0
    assert ROWS.read_text().splitlines() == [first, bad, second]


def test_a_file_of_something_else_is_not_written_to(capsys):
    ROWS.write_text('{"mine": 1}\n')
    assert "holds something other than rows" in refusal(SAVE, capsys)
    assert ROWS.read_text() == '{"mine": 1}\n'


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("report gone.jsonl", "cannot read gone.jsonl"),
        ("report --save-rows rows.csv", "name a file such as runs.jsonl"),
        ("report --save-rows results/sacred/1/metrics.jsonl", "name a file such as runs.jsonl"),
        ("report --save-rows results/sacred/1/run.json/a.jsonl", "point --save-rows into"),
    ],
)
def test_bad_paths_are_refused(line, complaint, capsys):
    assert complaint in refusal(line.split(), capsys)
