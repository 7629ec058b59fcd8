import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sd_cql.experiment.sweeps.definition import Sweep, read_sweep
from sd_cql.experiment.sweeps.slurm_options import read_options
from sd_cql.utils.errors import InputError


@pytest.fixture
def read(tmp_path):
    def of(text, **flags):
        (tmp_path / "sweep.yaml").write_text(text)
        return read_sweep(str(tmp_path / "sweep.yaml"), flags)

    return of


def test_a_file_gives_every_field(read):
    text = """
        format: 1
        algorithms: sd_cql, bc_t
        task-sets: [toy]
        seeds: [1, 3-5, 3]
        env_config: sc2_offline
        settings: {t_max: 1e4, env_args: {difficulty: 7}}
        vary:
          lr: [5e-4, 0.005]
          test_tasks: [[3m, 5m], 8m]
        slurm: {time: "4:00:00", gpus_per_node: 1}
    """
    assert read(text) == Sweep(
        ["sd_cql", "bc_t"],
        ["toy"],
        [1, 3, 4, 5],
        "sc2_offline",
        {"t_max": "1e4", "env_args.difficulty": "7"},
        [{"lr": ["5e-4", "0.005"], "test_tasks": [["3m", "5m"], "8m"]}],
        {"time": 240, "gpus-per-node": "1"},
    )


def test_flags_override_the_file(read):
    text = "seeds: 1-5\nsettings: {lr: 1, t_max: 9}\nvary: [{a: [1, 2]}, {b: [3]}]\nslurm: {qos: x}"
    sweep = read(text, settings={"a": "7", "seed": "2"}, vary={"lr": "2,3"}, slurm={"mem": "4G"})
    assert (sweep.seeds, sweep.settings) == ([2], {"t_max": "9", "a": "7"})
    assert sweep.vary == [{"lr": ["2", "3"]}, {"b": ["3"], "lr": ["2", "3"]}]
    assert sweep.slurm == {"qos": "x", "mem": "4G"}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2,", ["1", "2"]),
        ("[1, 2]", ["1", "2"]),
        ("[3m,5m],[8m]", ["[3m,5m]", "[8m]"]),
        ("[[3m,5m],[8m]]", ["[3m,5m]", "[8m]"]),
        ("[3m,5m],8m", ["[3m,5m]", "8m"]),
    ],
)
def test_values_split_at_commas_outside_brackets(text, values):
    assert read_sweep(None, {"vary": {"key": text}}).vary == [{"key": values}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algoritms: [bc_t]", "did you mean 'algorithms'?"),
        ("t_max: 5", "put it under 'settings'"),
        ("seeds: []", "seeds needs a list"),
        ("seeds: 5-1", "must go upwards"),
        ("seeds: 1-999999999", "at most 10,000"),
        ("seeds: [one]", "seed must be a whole number"),
        ("settings: [lr]", "settings holds 'key: value' lines"),
        ("seeds: [1]\nsettings: {seed: 2}", "both set"),
        ("vary: {seed: [1, 2]}", "list its values as seeds"),
        ("vary: {lr: [1]}\nsettings: {lr: 2}", "both set and varied"),
        ("format: 2", "upgrade sd-cql"),
        ("slurm: {wrap: ls}", "unknown Slurm option 'wrap'"),
        ('slurm: {comment: "a\\nls"}', "one line of text"),
        ("slurm: {time: 1}", "at least 3 minutes"),
        ("slurm: {time: 4h}", "4:00:00"),
    ],
)
def test_a_bad_file_is_named_with_the_fix(read, text, message):
    with pytest.raises(InputError, match=rf"sweep\.yaml: .*{re.escape(message)}"):
        read(text)


def test_time_takes_every_form_of_slurms():
    forms = {"90": 90, "9:30": 10, "2:05:00": 125, "1-2": 1560, "1-0:30": 1470, "1-0:0:1": 1441}
    assert {text: read_options({"time": text})["time"] for text in forms} == forms


_KEYS = st.sampled_from(["algorithms", "seeds", "settings", "vary", "slurm", "time", "seed", "lr"])
_YAML = st.recursive(
    st.text("[],-: 19a", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(_KEYS, _YAML, max_size=2))
def test_any_content_is_a_sweep_or_a_refusal(content):
    try:
        sweep = read_sweep(None, content)
    except InputError:
        return
    assert all([sweep.algorithms, sweep.task_sets, sweep.seeds, sweep.vary])
