"""The study's runner, its statistics, and the pages that it writes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.study import claims, pages, plans, references, search
from benchmarks.study.__main__ import main
from benchmarks.study.cells import Cells
from sd_cql.experiment.settings.configure import configure
from sd_cql.experiment.sweeps.definition import read_sweep
from sd_cql.utils.errors import InputError

SMALL = """\
algorithms: [bc_t]
task_sets: [cn-expert, toy]
seeds: [{seeds}]
settings: {{t_max: 2, offline_data_size: 4, test_nepisode: 2, tuned: False, engine: builtin}}
"""


@pytest.fixture
def small_study(tmp_path, monkeypatch):
    """Call it with the seeds of a study that has one sweep."""

    def define(seeds):
        (tmp_path / "sweeps/small.yaml").write_text(SMALL.format(seeds=seeds))
        plans.sweep.cache_clear()
        plans.progress.cache_clear()

    (tmp_path / "sweeps").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plans, "FOLDER", tmp_path)
    monkeypatch.setattr(plans, "ROWS", {"small": "rows.jsonl"})
    yield define
    define("")


def test_only_runs_without_a_row_are_made(small_study, tmp_path, capsys):
    small_study("1")
    main(["run", "small", "--only", "cn-expert", "--results", "first"])
    small_study("1, 2")
    main(["run", "small", "--only", "cn-expert", "bc_t", "--results", "elsewhere"])
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert [row["summary"]["seed"] for row in rows] == [1, 2]
    assert len(list(tmp_path.glob("elsewhere/sacred/*/summary.json"))) == 1
    main(["status"])
    assert capsys.readouterr().out.endswith("small: 2 of 4; lacks 2 of bc_t\n")


@pytest.mark.parametrize(
    ("words", "complaint"), [([], "add --odis"), (["--only", "odis"], "have no odis")]
)
def test_a_run_that_cannot_be_the_studys_is_refused(small_study, tmp_path, words, complaint):
    small_study("1")
    with pytest.raises(InputError, match=complaint):
        main(["run", "small", *words])
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("seed", range(5))
def test_a_lead_has_welchs_interval(seed):
    generator = np.random.default_rng(seed)
    ours, theirs = generator.normal(60, 5, 3), generator.normal(50, 15, 5)
    found = claims.lead(ours, theirs)
    assert found.mean == pytest.approx(ours.mean() - theirs.mean())
    welch = stats.ttest_ind(ours, theirs, equal_var=False)
    assert found.interval == pytest.approx(tuple(welch.confidence_interval()))


def test_a_cell_needs_two_seeds_of_the_same_data():
    first, second, *_ = (e for e in plans.finished("main") if e.task_set == "marine-easy-medium")
    second = replace(second, algorithm=first.algorithm)
    assert Cells([first]).mean(first.algorithm, [first.task_set]) is None
    assert Cells([first, second]).mean(first.algorithm, [first.task_set]).interval
    with pytest.raises(InputError, match="other data"):
        Cells([first, replace(second, data={})])


def test_the_pages_show_the_committed_rows():
    for path, text in pages.texts().items():
        assert path.read_text("utf-8") == text, "run make results"


def test_the_stored_floor_is_the_rules():
    stored = references.by_task("marine-single", "floor")
    assert {task: references.win_rate(task) for task in stored} == stored


def test_the_study_runs_each_baseline_with_what_its_search_chose():
    chosen = {method: search.best(each) for method, each in search.results().items() if each}
    runs = [run for name in ("main_bc", "others", "toy") for run in plans.planned(name, {})]
    searched = [run.settings for run in runs if run.settings["name"] in chosen]
    assert {each["name"] for each in searched} == chosen.keys()
    for each in searched:
        assert (each["lr"], each["weight_decay"]) == chosen[each["name"]]


def test_every_baseline_is_searched_from_its_own_rate():
    for sweep in map(plans.sweep, plans.SEARCHES):
        (grid,) = sweep.vary
        for method in sweep.algorithms:
            rate = configure(method, None, {"budget": "cpu"}).lr
            assert list(map(float, grid["lr"])) == [rate, rate / 2]
            assert list(map(float, grid["weight_decay"])) == [0, 0.3]


def test_the_full_protocol_is_the_papers_two_tables_in_the_game():
    whole, *tables = (read_sweep(name, {}) for name in ("paper", "table1", "table2"))
    assert sorted(whole.task_sets) == sorted(e for table in tables for e in table.task_sets)
    assert all((e.algorithms, e.seeds) == (whole.algorithms, whole.seeds) for e in tables)
    assert whole.settings["engine"] == "sc2"
