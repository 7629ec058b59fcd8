"""Commands and files in the manner of ODIS and PyMARL."""

from pathlib import Path

import pytest

from sd_cql.cli.main import main
from sd_cql.config.yaml_files import foreign_names
from sd_cql.datasets.metadata import read_metadata
from sd_cql.experiment.settings.configure import configure
from sd_cql.utils.errors import InputError
from tests.tiny_runs import read_json, refusal

SHORT = "--t_max=2 --offline_data_size=4 --test_nepisode=1 --batch_size=2 --seed=1"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (
            "--mto --config=odis --env-config=sc2_offline --task-config=toy --pretrain_steps=2",
            "odis",
        ),
        ("--baseline_run --config=updet-m --env-config=sc2_offline --task-config=toy", "updet"),
        (
            "--baseline_run --config=updet-l --env-config=cn_offline --task-config=cn-expert",
            "updet_l",
        ),
        ("--baseline_run --config=bc-r --env-config=cn_offline --entity_embed_dim=64", "bc_r"),
    ],
)
def test_a_training_command(words, name):
    assert main(f"{words} {SHORT}".split()) == 0
    assert read_json(Path("results/sacred/1/summary.json"))["algorithm"] == name


@pytest.mark.parametrize(("quality", "more"), [("expert", ""), ("medium", "stop_winrate=0.5")])
def test_a_collecting_command(quality, more, capsys):
    words = (
        f"--data_collect --config=qmix --env-config=sc2_collect --offline_data_quality={quality} "
        f"--num_episodes_collected=3 --map_name=5m_vs_6m --save_replay_buffer=False {more} "
        "--t_max=10 --batch_size=2 --test_nepisode=2"
    )
    if more:
        assert "no medium team" in refusal(words.split(), capsys)
        return
    assert main(words.split()) == 0
    (run,) = Path("dataset").glob("*/*/*")
    assert (run.parts[1:3], read_metadata(run).episodes) == (("5m_vs_6m", quality), 3)


def test_an_algorithms_file_is_read_under_our_names():
    Path("mine.yaml").write_text(
        "learner: odis_learner\nagent: mt_odis\nmixer: mt_qattn\nrunner: mt_episode\n"
        "coef_conservative: 2.0\nid_length: 4\ndouble_q: true\nmac: x\nepsilon_start: 1\n"
    )
    config = configure("mine.yaml", None, {"beta": "0.5"})
    expected = {"learner": "odis", "cql_weight": 2, "agent_id_bits": 4, "kl_weight": 0.5}
    assert config.to_dict().items() >= (expected | {"pretrain_steps": 15000}).items()
    assert "mac, epsilon_start have no effect" in config.warnings[0]


def test_smacs_defaults_are_accepted_and_all_other_values_are_named_at_once():
    Path("env.yaml").write_text("env: sc2\nenv_args: {step_mul: 8, reward_win: 200.0, seed: null}")
    assert not configure(None, "env.yaml", {}).warnings
    with pytest.raises(InputError, match=r"step_mul=4 is not .*depth=2 is not .*setting 'wibble'"):
        configure(None, "env.yaml", {"env_args.step_mul": "4", "depth": "2", "wibble": "1"})


def test_the_manual_names_every_translation():
    page, names = (Path(__file__).parents[2] / "docs/interop.md").read_text(), foreign_names()
    values = [name for each in names["values"].values() for name in each]
    for name in (*names["renamed"], *values, *names["ignored"]):
        assert name.removeprefix("env_args.") in page


@pytest.mark.parametrize(
    ("method", "lines", "expected", "refused"),
    [
        ("stairs", "high_step: 3\nh_cycles: 2", {"slow_history_interval": 3}, "l_cycles: 2"),
        (
            "hissd",
            "beta: 0.2\nepsilon: 0.7\npretrain: False\noptim_type: AdamW\ncoef_kl: 0.1",
            {"contrastive_weight": 0.2, "expectile": 0.7, "lr": 0.0001},
            "ssl_type: byol",
        ),
    ],
)
def test_a_later_methods_file_is_read_with_its_own_meanings(method, lines, expected, refused):
    text = f"learner: {method}_learner\nagent: mt_{method}\nmixer: mt_qattn\n{lines}\n"
    Path("theirs.yaml").write_text(text)
    settings = configure("theirs.yaml", None, {}).to_dict()
    assert settings.items() >= (expected | {"learner": method, "agent": method}).items()
    Path("theirs.yaml").write_text(text + refused)
    with pytest.raises(InputError, match="is not implemented"):
        configure("theirs.yaml", None, {})


def test_other_data_for_the_first_stage_is_refused():
    tasks = "train_tasks: [3m]\ntest_tasks: [3m]\ntrain_tasks_data_quality: {3m: medium}\n"
    Path("set.yaml").write_text(tasks + "pretrain_tasks_data_quality: {3m: expert}")
    assert configure("bc_t", None, {"task_set": "set.yaml"}).train_tasks == ("3m",)
    with pytest.raises(InputError, match="remove pretrain_tasks_data_quality"):
        configure("odis", None, {"task_set": "set.yaml"})
