"""From what users type and save to checked settings."""

import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import sd_cql
from sd_cql.cli.arguments import parse_arguments
from sd_cql.config.loader import same_value
from sd_cql.config.schema import OnlineSettings
from sd_cql.config.yaml_files import read_algorithm, read_own, shipped
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.settings.configure import configure, resolved
from sd_cql.experiment.settings.layers import layers_of
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.settings import REGISTRIES
from sd_cql.utils.errors import InputError

TASK_FILE = """\
env: sc2
task: a label
train_tasks: ["3m", "5m"]
train_tasks_data_quality:
  3m: expert
  5m: medium
test_tasks: [3m, 8m]
lr: 5e-4
algorithms: {SD-CQL: {bc_weight: 0.7}, bc_t: }
"""


def load(line="", stored=None):
    arguments = parse_arguments(shlex.split(line))
    named = arguments.algorithm, arguments.environment, arguments.overrides
    if stored:
        family = find_task(stored["train_tasks"][0]).layout.family
        checkpoint = Checkpoint(folder="run", step=1, settings=stored, family=family, data={})
        checkpoint.write(Path("run/checkpoint.json"))
    return configure(*named).to_dict()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("with use_cuda=false", "use_cuda", False),
        ("with t_max=1e4", "t_max", 10_000),
        ("with t_max=10_000", "t_max", 10_000),
        ("with seed=007", "seed", 7),
        ("with test_tasks=3m,5m", "test_tasks", ["3m", "5m"]),
        ("with test_tasks=[3m,5m]", "test_tasks", ["3m", "5m"]),
        ("with test_tasks=[3m, 5M]", "test_tasks", ["3m", "5m"]),
        ("with \"test_tasks=['3m','5m']\"", "test_tasks", ["3m", "5m"]),
        ("with test_tasks=1m,27m_vs_30m", "test_tasks", ["1m", "27m_vs_30m"]),
        ("with task_set=Marine-Hard-Expert", "task_set", "marine-hard-expert"),
        ("--task-config=marine-single --seed=3", "task_set", "marine-single"),
        ("--config bc-t", "name", "bc_t"),
        ("--config=updet with mixer=sum", "mixer", "sum"),
        ("--config=bc_t with pretrain_steps=9", "pretrain_steps", 0),
        ("with train_tasks=5m", "train_tasks_data_quality", {"5m": "medium"}),
        ("with offline_data_quality=expert", "train_tasks_data_quality", {"3m": "expert"}),
        ("with task_set=marine-hard-medium bc_weight=0.1", "bc_weight", 0.1),
    ],
)
def test_ordinary_spellings(line, key, value):
    assert load(line)[key] == value


def test_a_version_keeps_its_last_zero():
    assert load("with env_args.game_version=4.10")["env_args"]["game_version"] == "4.10"


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("with batchsize=3", "did you mean 'batch_size'"),
        ("with task_set=marine-hard-expret", "did you mean 'marine-hard-expert'"),
        ("--config=sd_cqll", "did you mean 'sd_cql'"),
        ("with cql_estimator=means", "must be 'logsumexp' or 'mean', not 'means'"),
        ("with bc_weight=1.5", "bc_weight must be a number from 0 to 1"),
        ("with lr=0", "lr must be a number above 0"),
        ("with lr=nan", "lr must be"),
        ("with t_max=2.5", "t_max must be a whole number"),
        ("with use_cuda=maybe", "True or False"),
        ("with lr=__import__(1)", "lr must be"),
        ("with seed=1 seed=2", "set twice"),
        ("with seed", "key=value"),
        ("with env_args=3", "env_args.NAME=VALUE"),
        ("with test_tasks=2s3z", "one family"),
        ("with test_tasks=9999m", "test_tasks"),
        ("with test_tasks=16m agent_id_bits=4", "at most 15 agents"),
        ("with evaluate=True", "add checkpoint_path"),
        ("with task_set=absent.yaml", "cannot read the task_set file absent.yaml"),
        ("with task_set=marine-hard-medium-expert train_tasks_data_quality.7m=expert", "remove it"),
        ("--config=bc_t with bc_weight=0.5", "not a setting of this algorithm"),
        ("--config=bc_t with mixer=sum", "uses no mixer"),
        ("--config=updet with mixer=null", "needs a mixer"),
        ("--config=updet with mixer=sum hypernet_embed=8", "not a setting"),
        ("--config=odis with pretrain_steps=0", "skip its first stage"),
        ("--config=odis with agent=transformer", "cannot train agent=transformer; set agent=odis"),
        ("with skill_dim=0", "set stop_gradient=False"),
    ],
)
def test_bad_input_gets_one_line_with_its_cause(line, fault):
    with pytest.raises(InputError, match=fault) as raised:
        load(line)
    assert "\n" not in str(raised.value)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(load("with seed=0"))), st.text(max_size=6) | st.floats().map(str))
def test_any_value_is_taken_or_refused(key, value):
    try:
        config = configure(None, None, {key: value})
    except InputError:
        return
    assert yaml.safe_load(yaml.safe_dump(config.to_dict())) == config.to_dict()


def test_the_task_sets_hold_tables_5_8_and_9():
    names = [name for name in shipped("task_sets") if name.startswith(("marine", "stalker"))]
    weights = {name: load(f"with task_set={name}")["bc_weight"] for name in names}
    assert len(weights) == 14
    assert {name: eta for name, eta in weights.items() if eta != 0.5} == {
        "marine-easy-medium": 0.3,
        "marine-hard-medium": 0.9,
        "marine-hard-medium-replay": 0.9,
        "marine-hard-medium-expert": 0.7,
        "stalker-zealot-medium": 0.3,
    }
    hard = load("with task_set=marine-hard-medium-replay")
    assert hard["train_tasks"] == ["3m", "5m_vs_6m", "9m_vs_10m"]
    assert len(hard["test_tasks"]) == 12
    for name, pair in {"marine-single": (1, 5), "marine-single-inv": (1, 1), "toy": (5, 5)}.items():
        odis = load(f"--config=odis with task_set={name}")
        assert (odis["cql_weight"], odis["distribution_weight"]) == pair


def test_an_ablation_keeps_the_task_sets_weight_unless_it_sets_its_own():
    line = "--config={} with task_set=marine-hard-medium"
    eta = load(line.format("sd_cql"))["bc_weight"]
    variants = ("sd_cql_no_sd", "sd_cql_no_bc", "sd_cql_no_bc_sd")
    assert [load(line.format(name))["bc_weight"] for name in variants] == [eta, 0, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_task_file_in_odis_form_however_it_was_saved(folder, encoding):
    text = f"# caf\u00e9\n{TASK_FILE}".replace("\n", "\r\n")
    (folder / "my set.yaml").write_bytes(text.encode(encoding))
    config = load("with 'task_set=my set.yaml'")
    assert config["train_tasks_data_quality"] == {"3m": "expert", "5m": "medium"}
    assert (config["test_tasks"], config["lr"], config["bc_weight"]) == (["3m", "8m"], 0.0005, 0.7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_may_be_indented_with_tabs(folder, encoding):
    text = json.dumps(yaml.safe_load(TASK_FILE), indent="\t")
    (folder / "set.json").write_bytes(text.encode(encoding))
    assert load("with task_set=set.json")["test_tasks"] == ["3m", "8m"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "not one YAML document"),
        (TASK_FILE + "lr: 1\n", "line 10: 'lr' is set twice"),
        (TASK_FILE + "seed: [1\n", "line 11"),
        (TASK_FILE + "seed: !!python/object/apply:os.getpid []\n", "seed must be a whole number"),
        (TASK_FILE.replace("test_tasks", "test_task"), "test_tasks is missing"),
        (TASK_FILE.replace("medium", "../medium"), "the name of a folder"),
    ],
)
def test_a_bad_task_file_is_named(folder, text, fault):
    (folder / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{fault}"):
        load("with task_set=mine.yaml")


@pytest.mark.parametrize(
    ("text", "encoding"), [("caf\u00e9", "cp1252"), ("\u5b9f\u9a13", "shift-jis")]
)
def test_a_file_in_another_encoding_is_refused(folder, text, encoding):
    (folder / "mine.yaml").write_bytes(f"{TASK_FILE}offline_data_name: {text}\n".encode(encoding))
    with pytest.raises(InputError, match=r"mine\.yaml .*save it as UTF-8"):
        load("with task_set=mine.yaml")


@pytest.mark.parametrize(
    ("plain", "typed", "cause"),
    [
        ("  3m", "\t3m", "a tab"),
        ("lr: ", "lr:\t", "a tab"),
        ("  3m: expert\n  5m", "\xa0\xa03m: expert\n\xa0\xa05m", "no-break space"),
        ("  5m", "\xa0\xa05m", "no-break space"),
        ("lr: ", "lr:\xa0", "no-break space"),
        ("env: ", "env:\xa0", "no-break space"),
        ("lr: ", "\u200blr: ", "zero width space"),
        ("5e-4", "5e\u20134", "en dash"),
        ("5e-4", "5e\u22124", "minus sign"),
        ('"5m"]', "\u201c5m\u201d]", "left double quotation mark"),
        ("8m]", "\u20188m\u2019]", "left single quotation mark"),
        ("5m: medium", "5m: \u201cmedium\u201d", "curly quotation marks"),
        ("sc2", "\uff53c2", "fullwidth latin small letter s"),
    ],
)
def test_a_character_that_only_looks_plain_is_named(folder, plain, typed, cause):
    (folder / "mine.yaml").write_text(TASK_FILE.replace(plain, typed), "utf-8")
    with pytest.raises(InputError, match=cause):
        load("with task_set=mine.yaml")


def test_another_suites_setting_gets_a_warning_and_is_not_recorded():
    config = configure("relational", "cn_offline", {"mirror_share": 0.2})
    assert config.warnings == ("Warning: mirror_share=0.2 is for env=sc2, and has no effect here",)
    assert "mirror_share" not in config.to_dict()
    assert configure("relational", "cn_offline", {}).warnings == (), "its own file sets it"


def test_a_users_algorithm_extends_others_and_takes_its_files_name(folder):
    (folder / "algs").mkdir()
    (folder / "algs/light.yaml").write_text("extends: updet\nmixer: sum\nlr: 0.1\n")
    (folder / "algs/lighter.yaml").write_text("extends: light.yaml\ncql_weight: 0\n")
    config = load("--config=algs/lighter.yaml")
    keys = "name", "learner", "mixer", "lr", "cql_weight"
    assert [config[key] for key in keys] == ["lighter", "updet", "sum", 0.1, 0]
    (folder / "algs/light.yaml").write_text("extends: lighter.yaml\n")
    with pytest.raises(InputError, match="extends itself"):
        load("--config=algs/lighter.yaml")


@pytest.mark.parametrize("algorithm", shipped("algs"))
@pytest.mark.parametrize("name", [None, "a-name-of-my-own"])
def test_a_checkpoint_hands_on_its_settings(algorithm, name):
    own, task = "task_set=marine-hard-medium entity_embed_dim=16", "8m"
    if algorithm in ("bc", "sac_n", "wsac_n", "hindsight_q"):
        own, task = "task_set=four-rooms-mixed hidden_dim=16", "reachable"
    elif "qmix" in algorithm:
        own = "env_args.map_name=8m rnn_hidden_dim=16"
    stored = load(f"--config={algorithm} with {own}")
    stored["name"] = name or algorithm
    changed = {"evaluate": True, "checkpoint_path": "run", "test_tasks": [task]}
    line = f"--config=sd_cql with evaluate=True checkpoint_path=run test_tasks={task}"
    assert load(line, stored) == stored | changed


def test_a_checkpoint_fixes_its_network_but_not_the_return_to_ask_for():
    stored = load("--config=bc_r")
    line = "with checkpoint_path=run "
    assert load(line + "evaluate=True target_return=5", stored)["target_return"] == 5
    with pytest.raises(InputError, match="trained with entity_embed_dim=64"):
        load(line + "entity_embed_dim=8", stored)
    with pytest.raises(InputError, match="holds bc_r, not sd_cql"):
        load("--config=sd_cql " + line, stored)


@pytest.mark.parametrize("algorithm", ["bc_t", "bc_r", "updet", "odis", "stairs", "sd_cql_plus"])
@pytest.mark.parametrize("task_set", ["toy", "marine-hard-expert"])
def test_the_cpu_budget_is_the_same_for_every_method(algorithm, task_set):
    ours, other = (
        load(f"--config={each} with task_set={task_set} budget=CPU")
        for each in ("sd_cql", algorithm)
    )
    for key in ("t_max", "batch_size", "step_unit", "test_nepisode", "lr_schedule"):
        assert ours[key] == other[key]
    assert ours["t_max"] == 3000
    assert other["pretrain_steps"] == (1300 if algorithm == "odis" else 0)
    assert "budget" not in ours


@pytest.mark.parametrize("algorithm", ["omiga", "relational", "world_model"])
def test_the_cpu_budget_does_not_shrink_a_batch_of_single_steps(algorithm):
    line = f"--config={algorithm} with task_set=toy"
    assert load(f"{line} budget=cpu")["batch_size"] == load(line)["batch_size"]


@pytest.mark.parametrize(("base", "size"), [("relational", 256), ("omiga", 256), ("bc_t", 8)])
def test_the_cpu_budget_sets_only_batches_of_episodes_in_a_users_variant(tmp_path, base, size):
    (path := tmp_path / "mine.yaml").write_text(f"extends: {base}\nname: mine\nbatch_size: 256\n")
    assert load(f"--config={path} with task_set=toy budget=cpu")["batch_size"] == size


def test_no_shipped_algorithm_repeats_a_default():
    defaults = read_own("default.yaml")
    for name in (name for name in shipped("algs") if len(read_algorithm(name)) == 1):
        own = read_algorithm(name)[0][1]
        classes = [REGISTRIES[role][own[role]].Settings for role in REGISTRIES if own.get(role)]
        usual = {k: v for cls in (*classes, OnlineSettings) for k, v in cls().to_dict().items()}
        usual |= defaults
        assert not [k for k in own if k in usual and same_value(own[k], usual[k])], name


def test_settings_beside_a_budget_win(folder):
    assert load("with t_max=5 budget=cpu")["t_max"] == 5
    (folder / "set.yaml").write_text(TASK_FILE + "budget: cpu\nt_max: 7\n")
    settings = load("with task_set=set.yaml")
    assert (settings["t_max"], settings["batch_size"]) == (7, 8)
    assert load("with task_set=set.yaml budget=cpu")["t_max"] == 3000
    assert load("with task_set=set.yaml budget=null")["batch_size"] == 32


def test_a_budget_keeps_the_learning_rate_of_ones_own_variant(folder):
    (folder / "mine.yaml").write_text("extends: bc_t\nlr: 0.123\n")
    settings = load("--config=mine.yaml with budget=cpu")
    assert (settings["lr"], settings["lr_schedule"]) == (0.123, "cosine")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("with budget=gpu", "unknown budget 'gpu'.*cpu"),
        ("--config=qmix --env-config=sc2 with budget=cpu", "set t_max instead"),
        ("--config=bc --env-config=four_rooms with budget=cpu", "set t_max instead"),
    ],
)
def test_a_budget_that_does_not_fit_is_refused(line, complaint):
    with pytest.raises(InputError, match=complaint):
        load(line)


def test_how_a_policy_plays_is_the_suites_choice_unless_it_is_set():
    assert configure(None, "cn_offline", {}).test_policy == "greedy"
    assert configure(None, "mpe_offline", {}).to_dict()["test_policy"] == "auto"
    assert configure(None, "cn_offline", {"test_policy": "Sample"}).test_policy == "sample"
    with pytest.raises(InputError, match="test_policy must be 'greedy', 'sample' or 'auto'"):
        configure(None, None, {"test_policy": "best"})


def test_a_suite_that_the_user_names_explains_an_unknown_task():
    with pytest.raises(InputError, match="no task is named"):
        load("--env-config=gymma")
    with pytest.raises(InputError, match="no Gymnasium environment 'Absent-v0'"):
        load("--env-config=gymma with env_args.key=Absent-v0")
    assert load("--env-config=sc2 with map_name=cn-2 offline_data_quality=expert")["env"] != "sc2"


def test_a_setting_passes_through_at_most_twelve_files():
    """From the layers to the Config. The checks that follow ask the suite and the components."""
    package, entered = str(Path(sd_cql.__file__).parent), set()
    command = "sd_cql", "sc2_offline", {"task_set": "marine-hard-expert", "budget": "cpu"}
    configure(*command)  # so that no import is counted
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code.co_filename))
    try:
        resolved(*layers_of(*command))
    finally:
        sys.setprofile(None)
    assert 5 < sum(name.startswith(package) for name in entered) <= 12
