"""The study's runner, its statistics, and the pages that it writes."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from benchmarks.study import pages, plans, references
from benchmarks.study.__main__ import main
from benchmarks.study.cells import Cells, lead, mean_and_range
from sd_cql.cli.main import main as sd_cql_main
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.sweeps.definition import read_sweep
from sd_cql.runs.finished import read_runs
from sd_cql.runs.rows import save_rows
from sd_cql.utils.errors import InputError
from tests.reports.samples import write_run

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
        plans.finished.cache_clear()

    (tmp_path / "sweeps").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plans, "FOLDER", tmp_path)
    monkeypatch.setattr(plans, "NAMES", ["small"])
    yield define
    define("")


def test_only_runs_without_a_row_are_made(small_study, tmp_path, capsys, monkeypatch):
    def run_here(runs, jobs, started, ended):
        for each in runs:
            ended(each, sd_cql_main(each.command()[2:]))

    monkeypatch.setattr("benchmarks.study.running.run_locally", run_here)
    (tmp_path / "ODIS/dataset/cn-2/expert/run").mkdir(parents=True)  # only `toy` reads such data
    (tmp_path / "ODIS/dataset/cn-2/expert/run/part_0.h5").write_text("never opened")
    small_study("1")
    main(["run", "small", "--only", "cn-expert", "--results", "first"])
    small_study("1, 2")
    main(["run", "small", "--only", "cn-expert", "bc_t", "--results", "elsewhere"])
    rows = [json.loads(line) for line in (tmp_path / "rows/small.jsonl").read_text().splitlines()]
    assert [row["summary"]["seed"] for row in rows] == [1, 2]
    assert len(list(tmp_path.glob("elsewhere/sacred/*/summary.json"))) == 1
    main(["status"])
    assert capsys.readouterr().out.endswith("small: 2 of 4\n")
    with pytest.raises(InputError, match="lacks runs"):
        plans.finished("small")


def test_rows_of_another_simulator_version_are_not_added_to(small_study, tmp_path):
    small_study("1")
    write_run(tmp_path / "earlier", summary={"simulator_version": -1}, t_max=500)
    save_rows(plans.rows_file("small"), read_runs([tmp_path / "earlier"])[0])
    with pytest.raises(InputError, match="another version of the simulator"):
        main(["run", "small", "--only", "cn-expert"])


@pytest.mark.parametrize(
    ("words", "complaint"), [([], "add --odis"), (["--only", "odis"], "have no odis")]
)
def test_a_run_that_cannot_be_the_studys_is_refused(small_study, tmp_path, words, complaint):
    small_study("1")
    with pytest.raises(InputError, match=complaint):
        main(["run", "small", *words])
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("seed", range(3))
def test_a_lead_has_welchs_interval(seed):
    generator = np.random.default_rng(seed)
    ours, theirs = generator.normal(60, 5, 3), generator.normal(50, 15, 5)
    found = lead(ours, theirs)
    assert found.mean == pytest.approx(ours.mean() - theirs.mean())
    welch = stats.ttest_ind(ours, theirs, equal_var=False)
    assert found.interval == pytest.approx(tuple(welch.confidence_interval()))


def test_a_mean_over_task_sets_has_the_range_of_its_seeds():
    run = plans.finished("model_toy")[0]
    rates = [(1, 10), (1, 30), (2, 90), (2, 50)]
    runs = [replace(run, seed=seed, scores=dict.fromkeys(run.scores, e)) for seed, e in rates]
    assert mean_and_range(runs) == "45.0 (20 to 70)"
    assert mean_and_range(runs[:2]) == "20.0"


def test_a_cell_holds_the_runs_of_one_experiment():
    first, second, *_ = plans.finished("model_toy")
    assert Cells([first, second]).runs(first.algorithm, [first.task_set]) == [first, second]
    with pytest.raises(InputError, match="other data or settings"):
        Cells([first, replace(second, settings=second.settings | {"lr": 1})])
    with pytest.raises(InputError, match="several versions"):
        Cells([first, replace(second, simulator_version=-1)])


def test_the_pages_show_the_committed_rows():
    for path, text in pages.texts().items():
        assert path.read_text("utf-8") == text, "run make results"


def test_the_page_by_task_names_its_simulator_and_has_the_references():
    page = pages.by_task()
    table = page.partition("## marine-single: ")[2].partition("## ")[0]
    assert f"simulator (version {references.simulator_version()})" in table.splitlines()[0]
    rates = [references.by_task("marine-single", kind)["3m"] for kind in ("data", "heuristic")]
    assert "(source) | {:.1f} | {:.1f} |".format(*rates) in table


def test_the_heuristic_attacks_the_weakest_enemy_in_range_or_walks_east():
    layout = find_task("3m").layout
    features = next(each.features for each in layout.family.observation if each.kind == "enemy")
    obs, available = np.zeros((1, 3, layout.obs_size)), np.zeros((1, 3, 9))
    obs[..., layout.obs_columns("enemy")[features.index("health") :: len(features)]] = 0.9, 0.5, 0.1
    available[0, 0, 1:8] = available[0, 1, 1:6] = available[0, 2, 0] = 1  # the third is dead
    step = SimpleNamespace(obs=obs, avail_actions=available)
    assert references.rush(step, layout).tolist() == [[7, 4, 0]]


def test_the_full_protocol_is_the_papers_two_tables_in_the_game():
    whole, *tables = (read_sweep(name, {}) for name in ("paper", "table1", "table2"))
    assert sorted(whole.task_sets) == sorted(e for table in tables for e in table.task_sets)
    assert all((e.algorithms, e.seeds) == (whole.algorithms, whole.seeds) for e in tables)
    assert whole.settings["engine"] == "sc2"
