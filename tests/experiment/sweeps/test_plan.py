import pytest

from sd_cql.experiment.settings.configure import configure
from sd_cql.experiment.sweeps.definition import read_sweep
from sd_cql.experiment.sweeps.plan import plan
from sd_cql.utils.errors import InputError


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def runs_of(name=None, say=print, **flags):
    return plan(read_sweep(name, flags), say)


def test_the_papers_tables_have_its_runs_and_share_the_common_ones():
    tables = {number: runs_of(f"table{number}") for number in (1, 2, 10, 11)}
    assert {number: len(runs) for number, runs in tables.items()} == {1: 300, 2: 50, 10: 40, 11: 50}
    names = {number: {run.name for run in runs} for number, runs in tables.items()}
    assert len(names[2] & names[10]) == len(names[2] & names[10] & names[11]) == 10
    weights = {(run.settings["bc_weight"], run.settings["cql_weight"]) for run in tables[11]}
    assert weights == {(0.7, 1), (0.5, 1), (0.3, 1), (0.5, 0.5), (0.5, 2.5)}


def test_runs_go_seed_by_seed_with_the_settings_of_a_single_command():
    runs = runs_of(seeds="4,2", task_sets="Marine-Single", vary={"lr": "1e-3,0.001,0.01"})
    assert [run.label.removeprefix("sd_cql marine-single ") for run in runs] == [
        *("lr=1e-3 seed=4", "lr=0.01 seed=4", "lr=1e-3 seed=2", "lr=0.01 seed=2")
    ]
    alone = {"task_set": "marine-single", "lr": 0.01, "seed": 2, "engine": "builtin"}
    assert runs[-1].settings == configure(None, None, alone).to_dict()


def test_a_setting_applies_to_the_algorithms_that_have_it():
    said = []
    runs = runs_of(say=said.append, algorithms="sd_cql,bc_t", vary={"bc_weight": "0.1,0.2"})
    assert [run.settings.get("bc_weight") for run in runs] == [0.1, 0.2, None]
    assert (runs[-1].label, said) == (
        "bc_t toy seed=1",
        ["bc_t has no bc_weight, and runs without"],
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"algorithms": "sd_cql,odsi"}, "did you mean 'odis'"),
        ({"vary": {"lr": "0.1,-1"}}, "lr=-1: lr must be a number"),
        ({"settings": {"bc_weight": "2"}}, "bc_weight must be a number"),
        ({"settings": {"bc_wieght": "1"}}, "did you mean 'bc_weight'"),
        ({"algorithms": "bc_t", "settings": {"bc_weight": "1"}}, "not a setting of bc_t"),
        ({"settings": {"offline_data_folder": "nowhere"}}, "nowhere is not a folder"),
        ({"settings": {"engine": "sc2"}}, "StarCraft II"),
        ({"settings": {"checkpoint_path": "nowhere"}}, "not a folder"),
        ({"vary": {"threads": "1,2"}}, "does not tell runs apart"),
        ({"seeds": "1-6000", "vary": {"lr": "1,2"}}, "12,000 runs"),
    ],
)
def test_one_bad_run_is_refused_before_any_starts(flags, message):
    with pytest.raises(InputError, match=message):
        runs_of(**flags)


def test_a_name_is_fit_for_a_file_whatever_the_label():
    (run,) = runs_of(settings={"name": "../a b;$(c)"})
    assert run.file("log").parent == run.results / "sweeps"
    assert run.name.startswith("___a_b___c_-toy-1-")
