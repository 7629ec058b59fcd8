"""The numbers in tables and curves, ours and the paper's."""

import json
from statistics import fmean

import numpy as np
import pytest

from sd_cql.config.yaml_files import read_own
from sd_cql.reports import page
from sd_cql.reports.curves import choose_styles, curve, curves_figure
from sd_cql.reports.estimates import Estimate, estimate
from sd_cql.reports.groups import algorithms
from sd_cql.reports.paper import published_results
from sd_cql.reports.results import build_report
from sd_cql.reports.tables import lay_out
from sd_cql.runs.finished import read_runs
from sd_cql.runs.metrics import find_metric
from tests.reports.samples import report_of, write_run


def cells(table):
    return [(row.label, *row.cells) for block in table.blocks for row in block]


def test_a_table_by_hand(tmp_path):
    write_run(tmp_path, 1, [1.0, 0.5, 0.0])
    write_run(tmp_path, 2, [0.8, 0.7, 0.6])
    write_run(tmp_path, 1, [1.0, 0.25, 0.25], algorithm="bc_t")
    (table,) = lay_out(report_of(tmp_path), task_intervals=False)
    assert table.headings == [("bc_t",), ("sd_cql",)]
    assert cells(table) == [
        ("3m (source)", "100.0", "90.0 ± 14.1"),
        ("4m", "25.0", "60.0 ± 14.1"),
        ("5m", "25.0", "30.0 ± 42.4"),
        ("source mean", "100.0", "90.0 ± 14.1"),
        ("95% interval", "", "[0.0, 100.0]"),
        ("unseen mean", "25.0", "45.0 ± 28.3"),
        ("95% interval", "", "[0.0, 100.0]"),
        ("overall mean", "50.0", "60.0 ± 14.1"),
        ("95% interval", "", "[0.0, 100.0]"),
        ("seeds", "1", "2"),
        ("steps", "10,000", "10,000"),
    ]
    (longer,) = lay_out(report_of(tmp_path), task_intervals=True)
    assert cells(longer)[1] == ("95% interval", "", "[0.0, 100.0]")


def test_several_task_sets_get_an_overview_for_each_engine(tmp_path):
    write_run(tmp_path, 1, 0.25, task_set="marine-single")
    write_run(tmp_path, 1, 0.75, task_set="marine-single-inv", algorithm="odis")
    write_run(tmp_path, 1, 1.0, summary={"engine": "sc2", "simulator_version": None})
    overview, *others = lay_out(report_of(tmp_path), task_intervals=False)
    assert cells(overview) == [("marine-single", "", "25.0"), ("marine-single-inv", "75.0", "")]
    assert others[-1].title == "toy: win rates (%) in StarCraft II"


def test_the_deviation_is_the_papers():
    (found,) = estimate([[100], [100], [100], [100], [96.875]])
    assert (round(found.mean, 2), round(found.deviation, 2)) == (99.38, 1.40)


@pytest.mark.parametrize("task_set", published_results()["task_sets"])
def test_the_papers_rows_are_our_tasks_and_average_to_its_means(task_set):
    rows = dict(published_results()["task_sets"][task_set])
    overall = rows.pop("overall")
    assert rows.keys() == set(read_own(f"task_sets/{task_set}.yaml")["test_tasks"])
    whole_columns = list(zip(*rows.values(), strict=False))
    assert len(whole_columns) >= 4
    for column, (mean, _) in zip(whole_columns, overall, strict=False):
        assert fmean(cell[0] for cell in column) == pytest.approx(mean, abs=0.02)


def test_the_papers_columns_are_labelled_and_never_best(tmp_path):
    for algorithm, rate in (("sd_cql", 0.1), ("sd_cql_no_bc", 0.2)):
        for seed in (1, 2):
            own = {"task_set": "marine-single", "algorithm": algorithm, "bc_weight": 0.3}
            write_run(tmp_path, seed, rate, **own)
    report = report_of(tmp_path, paper=True)
    theirs = {
        column.heading[:-2]: column.means
        for column in report.results[0].columns
        if column.heading[-2:] == ("paper", "StarCraft II")
    }
    assert len(theirs) == 7
    assert theirs["sd_cql",]["overall"] == Estimate(60.75, 13.46)
    assert theirs["sd_cql",]["unseen"].mean == pytest.approx((91.25 + 45 + 36.88 + 30.62) / 4)
    assert theirs["sd_cql_no_bc",]["overall"] == Estimate(55.25, 11.22)
    assert theirs["sd_cql", "bc_weight=0.3", "cql_weight=1.0"] == {"overall": Estimate(62.75, 14.8)}
    (table,) = lay_out(report, task_intervals=False)
    assert [table.headings[place] for place in table.blocks[0][0].best] == [("sd_cql_no_bc",)]


def test_a_cell_that_the_paper_lacks_leaves_its_mean_empty(tmp_path):
    write_run(tmp_path, task_set="marine-easy-medium")
    column = report_of(tmp_path, paper=True).results[0].columns[-1]
    assert "3m" not in column.tasks
    assert column.means.keys() == {"unseen", "overall"}


@pytest.mark.parametrize(
    "change",
    [{"task_set": "toy"}, {"test_tasks": ["3m"]}, {"train_tasks_data_quality": {"3m": "medium"}}],
)
def test_the_paper_is_not_quoted_for_another_experiment(tmp_path, change):
    write_run(tmp_path, **{"task_set": "marine-single"} | change)
    report = report_of(tmp_path, paper=True)
    assert len(report.results[0].columns) == 1
    assert "The paper has no figures" in report.notes[0]


def test_a_curve_uses_the_steps_that_all_seeds_share(tmp_path):
    write_run(tmp_path, 1, [1.0, 0.5, 0.0], test_interval=2500)
    write_run(tmp_path, 2, [0.0, 1.0, 1.0], test_interval=1000)
    found = curve(report_of(tmp_path).results[0].comparison.groups[0], ["4m", "5m"])
    assert found.steps == [5000, 10_000]
    assert found.scores.tolist() == [[12.5, 25], [50, 100]]


def test_online_seeds_share_a_curve_of_their_nearest_tests(tmp_path):
    for seed, tests in enumerate([{475: 0.1, 906: 0.2, 1390: 0.4}, {420: 0.3, 868: 0.6}]):
        lines = [{"step": step, "test/3m/win_rate": rate} for step, rate in tests.items()]
        path = write_run(tmp_path, seed, test_tasks=["3m"]) / "metrics.jsonl"
        path.write_text("\n".join(map(json.dumps, lines)))
    found = curve(report_of(tmp_path).results[0].comparison.groups[0], ["3m"])
    assert found.steps == [448, 887]
    assert found.scores.tolist() == [[10, 20], [30, 60]]


def test_each_shipped_recipe_has_a_look_of_its_own():
    looks = {(each["colour"], each.get("dashes")) for each in algorithms().values()}
    assert len(looks) == len(algorithms())
    assert {"relational", "world_model", "mappo"} <= algorithms().keys()


def test_the_plot_shows_the_mean_and_one_deviation(tmp_path):
    for seed, rate in ((1, 0.3), (2, 0.5), (3, 0.7)):
        write_run(tmp_path, seed, rate)
    comparisons = [report_of(tmp_path).results[0].comparison]
    figure = curves_figure(comparisons, choose_styles(comparisons))
    titles = [axes.get_title() for axes in figure.axes]
    assert titles == ["overall mean", "3m (source)", "4m (unseen)", "5m (unseen)"]
    assert "built-in simulator" in figure.get_suptitle()
    assert figure.axes[0].lines[0].get_xydata()[-1] == pytest.approx([10_000, 50])
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    assert np.unique(band[band[:, 0] == 10_000, 1].round(6)).tolist() == [30, 70]


def test_no_two_of_many_curves_look_alike(tmp_path):
    for place in range(12):
        write_run(tmp_path, lr=place + 1, t_max=500)
    write_run(tmp_path, algorithm="bc_t", t_max=500)
    styles = choose_styles([report_of(tmp_path).results[0].comparison])
    assert len(set(styles.values())) == 13


def test_the_page_forbids_scripts():
    assert 'http-equiv="Content-Security-Policy"' in page._HEAD


def test_a_curve_shows_the_stages_before_step_0(tmp_path):
    write_run(tmp_path, t_max=500)
    lines = [json.dumps({"step": step, "train/critic_loss": 1.0}) for step in (-300, -100)]
    (tmp_path / "sacred/1/metrics.jsonl").write_text("\n".join(lines))
    report = build_report(*read_runs([tmp_path]), paper=False, metrics=[find_metric("critic_loss")])
    comparisons = [report.results[0].comparison]
    left, right = curves_figure(comparisons, choose_styles(comparisons)).axes[0].get_xlim()
    assert left <= -300 < -100 <= right
