import json

import pytest

from sd_cql.config.schema import Config
from sd_cql.envs.lookup import all_suites
from sd_cql.reports.curves import choose_styles, curves_figure, points_csv
from sd_cql.reports.rendering import as_csv, summary_csv
from sd_cql.reports.tables import lay_out
from sd_cql.runs import identity
from tests.reports.samples import columns_of, report_of, write_run


def test_runs_that_differ_only_in_how_they_were_run_are_pooled(tmp_path):
    write_run(tmp_path, 1)
    write_run(tmp_path, 2, threads=3, use_cuda=False, tuned=False, local_results_path="there")
    write_run(tmp_path, 3, engine="builtin", offline_data_folder="moved", test_interval=1000)
    write_run(tmp_path, 4, test_tasks=["5m", "4m", "3m"])
    assert columns_of(tmp_path) == [{"sd_cql": [1, 2, 3, 4]}]


def test_every_harmless_setting_exists():
    named = {*identity._MACHINE, *identity._OUTPUT, *identity._REQUESTS, *identity._PLACES}
    assert named <= Config.model_fields.keys()
    for suite in all_suites():
        assert suite.scopes.keys() <= suite.Settings.types().keys()


@pytest.mark.parametrize(
    ("change", "headings"),
    [
        ({"lr": 0.0001}, ["sd_cql, lr=0.0001", "sd_cql, lr=0.005"]),
        ({"t_max": 2000}, ["sd_cql, t_max=2000", "sd_cql, t_max=10000"]),
        ({"test_nepisode": 4}, ["sd_cql, test_nepisode=4", "sd_cql, test_nepisode=32"]),
        ({"a_users_own": 1}, ["sd_cql", "sd_cql, a_users_own=1"]),
    ],
)
def test_any_other_setting_makes_a_column_that_names_it(tmp_path, change, headings):
    write_run(tmp_path, 1)
    write_run(tmp_path, 2, **change)
    (table,) = columns_of(tmp_path)
    assert list(table) == headings


@pytest.mark.parametrize(
    "change",
    [
        {"summary": {"engine": "sc2", "simulator_version": None}},
        {"summary": {"simulator_version": 2}},
        {"train_tasks_data_quality": {"3m": "expert"}},
        {"test_tasks": ["3m", "8m"]},
    ],
)
def test_other_engines_and_tasks_get_a_table_of_their_own(tmp_path, change):
    write_run(tmp_path, 1)
    write_run(tmp_path, 2, **change)
    assert columns_of(tmp_path) == [{"sd_cql": [1]}, {"sd_cql": [2]}]
    titles = [table.title for table in lay_out(report_of(tmp_path), task_intervals=False)]
    assert len(set(titles)) == len(titles)
    assert all("StarCraft II" in title for title in titles)


@pytest.mark.parametrize("algorithm", ["sd_cql", "bc_t"])
def test_other_data_is_marked_even_between_algorithms(tmp_path, algorithm):
    write_run(tmp_path, 1)
    write_run(tmp_path, 2, algorithm=algorithm, fingerprint="beef")
    (table,) = lay_out(report_of(tmp_path), task_intervals=False)
    marks = [mark for _, mark in table.headings]
    assert len(set(marks)) == 2
    assert all(f"With {mark}, trained on 3m medium" in " ".join(table.captions) for mark in marks)


def test_early_random_subsets_of_one_folder_are_one_experiment(tmp_path):
    for seed, folder in ((1, "a"), (2, "a"), (3, "b")):
        own = {"fingerprint": str(seed), "offline_data_folder": folder}
        path = write_run(tmp_path, seed, offline_data_shuffle=True, **own) / "config.json"
        stored = json.loads(path.read_text())
        del stored["validation_share"]  # as in the runs that did not hash their folder
        path.write_text(json.dumps(stored))
    assert sorted(columns_of(tmp_path)[0].values()) == [[1, 2], [3]]


def test_shuffling_does_not_excuse_other_data_when_all_of_it_is_read(tmp_path):
    for seed in (1, 2):
        write_run(
            tmp_path, seed, offline_data_shuffle=True, offline_data_size=0, fingerprint=str(seed)
        )
    assert sorted(columns_of(tmp_path)[0].values()) == [[1], [2]]


def test_a_repeated_seed_counts_once_as_its_latest_run(tmp_path):
    late = write_run(tmp_path, 1, 0.25, finished="2025-03-01T00:00:00")
    early = write_run(tmp_path, 1, 1.0)
    write_run(tmp_path, 2, 0.75)
    report = report_of(tmp_path)
    assert report.results[0].columns[0].means["overall"].mean == 50
    assert report.notes == [f"Repeated, left out: {early} (seed 1 counts once: {late})"]


def test_evaluations_stand_apart_and_count_by_the_policys_seed(tmp_path):
    policies = [write_run(tmp_path, seed) for seed in (1, 2)]
    for seed, policy in ((0, policies[0]), (0, policies[1]), (9, policies[1])):
        write_run(tmp_path, seed, evaluate=True, origin=policy)
    assert columns_of(tmp_path) == [{"sd_cql": [1, 2], "sd_cql, evaluation of step 10,000": [1, 2]}]


def test_evaluations_of_differently_trained_policies_are_not_pooled(tmp_path):
    for seed, lr in ((1, 0.1), (2, 0.2)):
        policy = write_run(tmp_path / "trained", seed, lr=lr)
        write_run(tmp_path / "tested", seed, evaluate=True, origin=policy)
    assert list(columns_of(tmp_path / "tested")[0].values()) == [[1], [2]]


def test_evaluations_of_unknown_policies_are_not_pooled(tmp_path):
    for seed in (1, 2):
        write_run(tmp_path, seed, evaluate=True, checkpoint_path=f"runs/{seed}")
    assert list(columns_of(tmp_path)[0].values()) == [[1], [2]]


def test_evaluations_of_continued_runs_are_pooled_by_how_they_began(tmp_path):
    for seed, first_lr in ((1, 0.1), (2, 0.1), (3, 0.2)):
        first = write_run(tmp_path / "first", seed, lr=first_lr, t_max=500)
        policy = write_run(tmp_path / "later", seed, origin=first, t_max=1000)
        write_run(tmp_path / "tested", 0, evaluate=True, origin=policy, t_max=1000)
    assert list(columns_of(tmp_path / "tested")[0].values()) == [[1, 2], [3]]


def test_an_unknown_policy_is_known_by_its_weights(tmp_path):
    for seed, weights in ((1, "a"), (2, "a"), (3, "b")):
        own = {"checkpoint_path": f"copy/{seed}", "summary": {"inputs": {"weights": weights}}}
        write_run(tmp_path, seed, evaluate=True, t_max=500, **own)
    assert list(columns_of(tmp_path)[0].values()) == [[2], [3]]


def test_a_file_is_known_by_its_content(tmp_path):
    for seed, path, content in ((1, "a.yaml", "1"), (2, "b.yaml", "1"), (3, "a.yaml", "2")):
        own = {"task_file": path, "summary": {"inputs": {"files": {"task_file": content}}}}
        write_run(tmp_path, seed, algorithm="bc", task_set="four-rooms-mixed", t_max=500, **own)
    assert columns_of(tmp_path) == [{"bc, task_file=1": [1, 2], "bc, task_file=2": [3]}]


def test_another_environment_is_marked_even_between_algorithms(tmp_path):
    for algorithm, code in (("bc_t", "a"), ("sd_cql", "b")):
        plugin = {"name": "mine", "role": "environment", "version": None, "hash": code}
        write_run(tmp_path, algorithm=algorithm, summary={"inputs": {"plugins": [plugin]}})
    headings = ["bc_t, environment plug-in=a", "sd_cql, environment plug-in=b"]
    assert list(columns_of(tmp_path)[0]) == headings


def test_a_run_that_a_callback_stopped_stands_apart(tmp_path):
    write_run(tmp_path, 1)
    write_run(tmp_path, 2, summary={"step": 500, "stages": {"main": {"stopped": True}}})
    assert columns_of(tmp_path) == [{"sd_cql": [1], "sd_cql, stopped at step 500": [2]}]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


FAILED = {"check": {"passed": False}, "improve": {"skipped": True}}


def test_a_seed_that_failed_its_check_is_counted_and_marked_everywhere(tmp_path):
    for task_set in ("toy", "marine-single"):
        own = {"task_set": task_set, "t_max": 500, "bc_weight": 0.5}
        write_run(tmp_path, 1, 0.75, summary={"stages": {"critic": {"skipped": True}}}, **own)
        clone = write_run(tmp_path, 2, 0.25, summary={"stages": FAILED}, **own)
    report = report_of(tmp_path)
    assert [each.columns[0].overall_by_seed for each in report.results] == [[75, 25]] * 2
    assert len(report.notes) == 2
    assert any(f"{clone} (it failed a check and skipped improve" in e for e in report.notes)
    words = "sd_cql: 1 of 2 seeds failed a check and skipped improve"
    for layout in ("columns", "ranked"):
        tables = lay_out(report, task_intervals=False, layout=layout)
        assert all(words in " ".join(table.captions) for table in tables)
    comparisons = [each.comparison for each in report.results]
    for text in (as_csv(report, tables), summary_csv(tables), points_csv(comparisons)):
        assert all(words in line for line in text.splitlines()[1:])
    assert words in curves_figure(comparisons, choose_styles(comparisons)).get_suptitle()


def test_an_evaluation_is_marked_if_its_policy_failed_a_check(tmp_path):
    policy = write_run(tmp_path / "trained", t_max=500)
    tested = write_run(tmp_path / "tested", evaluate=True, origin=policy, t_max=500)
    edit(tested / "origin.json", lineage={"stages": FAILED})
    assert "skipped improve" in report_of(tested).notes[0]


def test_fine_tuning_is_not_pooled_with_going_on(tmp_path):
    first = write_run(tmp_path / "first", t_max=500)
    write_run(tmp_path / "later", 1, origin=first, t_max=1000)
    tuned = write_run(tmp_path / "later", 2, origin=first, t_max=1000)
    edit(tuned / "config.json", init_from=str(first), checkpoint_path=None)
    assert list(columns_of(tmp_path / "later")[0].values()) == [[1], [2]]


@pytest.mark.parametrize("evaluate", [True, False])
def test_online_policies_are_pooled_though_each_ends_at_its_own_step(tmp_path, evaluate):
    for seed, step in ((1, 507), (2, 531), (3, 250)):
        first = write_run(tmp_path / "first", seed, runner="online", t_max=500)
        own = {"evaluate": evaluate, "t_max": 1000, "summary": {"step": step} if evaluate else {}}
        edit(write_run(tmp_path / "later", seed, origin=first, **own) / "origin.json", step=step)
    assert sorted(columns_of(tmp_path / "later")[0].values()) == [[1, 2], [3]]


def test_runs_after_online_training_on_other_tasks_are_not_pooled(tmp_path):
    for seed, task in ((1, "8m"), (2, "8m"), (3, "25m")):
        first = write_run(tmp_path / "first", seed, runner="online", train_tasks=[task], t_max=500)
        edit(write_run(tmp_path / "later", seed, origin=first, t_max=500) / "origin.json", data={})
    assert sorted(columns_of(tmp_path / "later")[0].values()) == [[1, 2], [3]]


def test_continued_runs_are_pooled_only_after_the_same_beginning(tmp_path):
    write_run(tmp_path / "later", 4)
    for seed, first in ((1, 1000), (2, 1000), (3, 2000)):
        write_run(tmp_path / "later", seed, origin=write_run(tmp_path / "first", seed, t_max=first))
    assert columns_of(tmp_path / "later") == [
        {
            "sd_cql": [4],
            "sd_cql, after a checkpoint, earlier step=1000, earlier t_max=1000": [1, 2],
            "sd_cql, after a checkpoint, earlier step=2000, earlier t_max=2000": [3],
        }
    ]
