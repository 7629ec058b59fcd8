"""The table over task sets, ranked tables, and the marks on doubtful scores."""

import csv
import json

import numpy as np
import pytest

from sd_cql.cli.main import main
from sd_cql.components.episodes import Outcomes
from sd_cql.envs.smac.suite import SmacSuite
from sd_cql.experiment.settings.configure import configure
from sd_cql.reports.tables import lay_out
from sd_cql.runs.closing import closing_table, write_summary
from sd_cql.runs.summary import TaskResult
from tests.reports.samples import columns_of, report_of, write_run

SETS = ("marine-single", "marine-hard-medium")


def tables(root, **options):
    return lay_out(report_of(root), task_intervals=False, **options)


def labels(table):
    return [row.label for block in table.blocks for row in block]


@pytest.mark.parametrize(
    "change",
    [{"lr": 0.1}, {"t_max": 1000}, {"bc_weight": 0.1}, {"env_args": {"difficulty": "1"}}],
)
def test_the_overview_keeps_other_settings_apart(tmp_path, change):
    write_run(tmp_path, task_set=SETS[0], t_max=500)
    write_run(tmp_path, task_set=SETS[1], **{"t_max": 500} | change)
    overview = tables(tmp_path)[0]
    assert [next(iter(change)) in " ".join(each) for each in overview.headings] == [True, True]
    assert "mean of the sets" not in labels(overview)


def test_one_setting_is_followed_over_sets_that_have_others_too(tmp_path):
    for task_set, lr, rate in ((SETS[0], 0.1, 0.2), (SETS[0], 0.2, 0.9), (SETS[1], 0.1, 0.4)):
        write_run(tmp_path, 1, rate, algorithm="bc_t", task_set=task_set, lr=lr, t_max=500)
    overview = tables(tmp_path)[0]
    assert overview.headings == [("bc_t", "lr=0.1"), ("bc_t", "lr=0.2")]
    assert overview.blocks[1][0].cells == ["30.0", ""]


def test_a_setting_that_the_task_sets_prescribe_is_named(tmp_path):
    for task_set in SETS:
        write_run(tmp_path, task_set=task_set, t_max=500)
    overview = tables(tmp_path)[0]
    assert overview.headings == [("sd_cql", "bc_weight by task set")]
    assert "mean of the sets" in labels(overview)


def test_a_task_set_is_known_by_its_content(tmp_path, capsys):
    for seed, name in enumerate(["sets/a.yaml", "/home/me/sets/a.yaml", "copy.yaml"]):
        write_run(tmp_path, seed, summary={"task_set": name}, t_max=500)
    write_run(tmp_path, 3, summary={"task_set": "copy.yaml"}, t_max=500, test_tasks=["3m"])
    assert columns_of(tmp_path) == [{"sd_cql": [0, 1, 2]}, {"sd_cql": [3]}]
    assert main(["report", str(tmp_path), "--task-sets=sets/a.yaml"]) == 0
    assert "copy.yaml (1): win rates" in capsys.readouterr().out


def test_many_settings_are_ranked_and_only_their_differences_shown(tmp_path):
    for lr, batch_size in ((lr, size) for lr in (1, 2, 3) for size in (10, 20, 30)):
        rate = (batch_size - lr) / 100
        for seed in (1, 2):
            write_run(tmp_path, seed, rate, lr=lr / 10, batch_size=batch_size, t_max=500)
    (table,) = tables(tmp_path)
    assert [each for (each,) in table.headings[:3]] == ["method", "batch_size", "lr"]
    assert labels(table) == [str(rank) for rank in range(1, 10)]
    first, *_, last = table.blocks[0]
    assert first.cells[:4] == ["sd_cql", "30", "0.1", "29.0 ± 0.0"]
    assert last.cells[:4] == ["sd_cql", "10", "0.3", "7.0 ± 0.0"]
    assert len(tables(tmp_path, layout="columns")[0].headings) == 9


def test_settings_that_do_not_fit_stand_under_the_table(tmp_path):
    for number in (1, 2, 3):
        write_run(tmp_path, 1, number / 10, lr=number, t_max=500, **{"long" * 25: number})
    (table,) = tables(tmp_path)
    assert table.headings[:2] == [("method",), ("lr",)]
    assert table.captions[-1] == f"Row 3 also has {'long' * 25}=1."


def test_only_a_method_that_ran_on_every_set_has_a_rank(tmp_path):
    for task_set, lr, rate in [
        *((e, lr, lr) for e in SETS for lr in (0.1, 0.2)),
        (SETS[0], 0.3, 1),
    ]:
        write_run(tmp_path, 1, rate, algorithm="bc_t", task_set=task_set, lr=lr, t_max=500)
    overview = tables(tmp_path, layout="ranked")[0]
    assert [(row.label, *row.cells[1:3]) for block in overview.blocks for row in block] == [
        ("1", "0.2", "20.0"),
        ("2", "0.1", "10.0"),
    ]


@pytest.mark.parametrize("layout", ["columns", "ranked"])
def test_an_earlier_run_on_a_doubtful_task_is_marked_in_every_format(tmp_path, monkeypatch, layout):
    def caveat(self, task, engine, version):
        return "it is far off" if (task, engine, version) == ("5m", "builtin", 1) else None

    monkeypatch.setattr(SmacSuite, "score_caveat", caveat)
    monkeypatch.setattr("sd_cql.reports.folder.encoded", lambda e, _: e.get_suptitle().encode())
    for tasks in (["3m", "5m"], ["3m"]):
        write_run(tmp_path, test_tasks=tasks, t_max=500)
    out = tmp_path / "out"
    assert main(["report", str(tmp_path), f"--out={out}", f"--layout={layout}"]) == 0
    unmarked = [each.name for each in out.iterdir() if "5m: it is far off" not in each.read_text()]
    assert unmarked == ["curves-toy-2-builtin.png"]
    rows = csv.DictReader((out / "report.csv").read_text().splitlines())
    marked = [(each["task"], each["role"]) for each in rows if each["caveat"]]
    assert marked == [("5m", "unseen"), ("mean", "unseen"), ("mean", "overall")]
    assert "toy (1)*" in (out / "report.txt").read_text()


def test_a_run_marks_a_doubtful_task_in_its_summary_and_closing_table(tmp_path, monkeypatch):
    monkeypatch.setattr(
        SmacSuite, "score_caveat", lambda _, e, *__: {"4m": "it is unchecked"}.get(e)
    )
    config = configure("bc_t", None, {"task_set": "toy"})
    engine, outcomes = config.suite.builtin_engine(), Outcomes(*np.ones((3, 2), int))
    results = [TaskResult(task, "source", outcomes, 0, None) for task in ("3m", "4m")]
    write_summary(tmp_path, results, config, engine, 1, {}, {})
    summary = json.loads((tmp_path / "summary.json").read_text())
    caveats = [task["caveat"] for task in summary["tasks"].values()]
    assert caveats == [None, "it is unchecked"]
    lines = closing_table(summary, engine).splitlines()
    assert [line.split()[0] for line in lines[2:4]] == ["3m", "4m*"]
    assert lines[-1] == "* 4m: it is unchecked."


def test_a_stored_caveat_is_shown_without_its_plug_in(tmp_path):
    path = write_run(tmp_path, env="gone", t_max=500) / "summary.json"
    summary = json.loads(path.read_text())
    summary["tasks"]["4m"]["caveat"] = "the wind is not modelled"
    path.write_text(json.dumps(summary))
    (table,) = tables(tmp_path)
    assert labels(table)[:3] == ["3m (source)", "4m*", "5m"]
    assert table.captions[-1] == "* 4m: the wind is not modelled."
