"""Each setting, changed alone, must change the run, get a warning that names it, or be refused."""

import re
import shutil
from pathlib import Path

import pytest

from sd_cql.cli.main import main
from sd_cql.config.loader import flattened
from sd_cql.config.yaml_files import read_algorithm, shipped
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.launch import check_start, prepared
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners import trainer
from sd_cql.runs.logger import Logger
from sd_cql.runs.settings import component_keys
from sd_cql.utils.console import Console
from sd_cql.utils.errors import InputError
from tests.datasets.samples import padded, save
from tests.training import random_episodes

TINY = {
    **{"t_max": 4, "batch_size": 2, "seed": 1, "test_nepisode": 2, "use_tensorboard": False},
    **{"entity_embed_dim": 8, "feed_forward_dim": 8, "hidden_dim": 8, "rnn_hidden_dim": 8},
    **{"mixing_embed_dim": 4, "n_critics": 2, "cql_samples": 2, "slow_history_interval": 2},
    **{"probe_steps": 1, "critic_steps": 5, "min_exploration": 0, "lr": 0.01},
    **{"batch_size_run": 2, "buffer_size": 4, "epsilon_anneal_time": 50, "updates_per_run": 1},
    **{"target_update_interval": 100},
    **{"minibatches": 2, "critic_warmup": 0.2, "minibatch_steps": 16},
}
# Each setting gets the first of these values that it does not have.
TRAINING = {
    **{"pretrain_steps": [4], "batch_size": [3], "seed": [2], "lr": [0.02]},
    **{key: ["round", "task_batch"] for key in ("step_unit", "update_unit")},
    **{"optimizer": ["muon", "adam"], "lr_schedule": ["constant", "cosine"]},
    **{"sequence_length": [2], "weight_decay": [3], "grad_norm_clip": [1e-9]},
    **{"return_weighting": [50], "mirror_share": [1], "augment": ["symmetry", "none"]},
    **{"upright_channel": ["wall"], "kl_temperature": [1000]},
    **{"learner": ["bc_t", "updet"], "agent": ["pooled", "sd_cql"], "mixer": ["sum", "attention"]},
    **{
        "cql_estimator": ["mean"],
        "reconstruction": ["change"],
        "encoder": ["conv"],
        "target_entropy": [1.09],
        "buffer_size": [2],
    },
    **{"target_update_interval": [1], "target_return": [3], "min_exploration": [1]},
    **{"ppo_clip": [1e-9], "critic_warmup": [1], "critic_lr": [0.1], "minibatch_steps": [1]},
    **{"opening_share": [1], "token_dropout": [0.9], "epsilon_anneal_time": [10**6]},
    **{"epsilon_start": [0.5], "epsilon_finish": [0.9], "weight_temperature": [100]},
}
OF_THE_RUN = {
    **{"name": "other", "env": "grid_mpe", "task_set": "marine-easy-medium", "runner": "online"},
    **{"train_tasks": "4m", "test_tasks": "4m", "train_tasks_data_quality.3m": "expert"},
    **{"offline_data_quality": "expert", "offline_data_folder": "copy", "offline_data_name": "a"},
    **{
        "offline_data_size": 3,
        "offline_data_shuffle": True,
        "validation_share": 0.3,
        "test_nepisode": 3,
        "load_step": 2,
    },
    **{"test_interval": 2, "log_interval": 2, "save_model": False, "save_model_interval": 2},
    **{"use_tensorboard": True, "local_results_path": "elsewhere", "evaluate": True},
    **{"checkpoint_path": "other", "init_from": "other", "threads": 2, "tuned": False},
    **{"engine": "sc2", "game_processes": 2, "save_replay": True, "task_file": "mazes.json"},
    **{"env_args.difficulty": 3, "env_args.game_version": "4.10", "env_args.replay_dir": "r"},
    **{"env_args.map_name": "5m", "medium_winrate": 0, "stop_at_medium": True, "budget": "cpu"},
}
# These need a GPU, are only stored, or only define names. The last two need data worth learning.
NOT_WALKED = {"use_cuda", "earlier_tasks", "maps", "test_policy", "probe_steps"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, place in enumerate(("data/{}/medium/b", "copy/{}/medium/a", "data/{}/expert/b")):
        for task in ("3m", "4m"):
            episodes = random_episodes(task, [2, 3] * 6, seed)
            episodes.reward[:] *= 2
            save(Path(place.format(task), "part_0.h5"), padded(episodes, 6))


def base_settings(algorithm):
    """The environment and tiny settings of an algorithm."""
    try:
        config, environment = (
            configure(algorithm, None, {"train_tasks": "3m", "test_tasks": "3m"}),
            None,
        )
        tasks = {"train_tasks": "3m,4m", "test_tasks": "3m", "offline_data_folder": "data"}
    except InputError:
        environment, tasks = "four_rooms", {"task_set": "four-rooms-mixed", "batch_size": 16}
        config = configure(algorithm, environment, tasks)
    if config.online:
        tasks = {"train_tasks": "3m", "test_tasks": "3m", "t_max": 250}
    tasks |= {"pretrain_steps": 2} if config.pretrain_steps else {}
    return environment, {k: v for k, v in TINY.items() if k in config.to_dict()} | tasks


def changed(key, value):
    if key in TRAINING:
        return next(each for each in TRAINING[key] if each != value)
    return (
        (not value)
        if isinstance(value, bool)
        else value + 1
        if type(value) is int
        else value / 2 or 0.5
    )


def weights(algorithm, environment, settings, key=None, save_to=None):
    """The trained policy's weights; or None if `key` was refused or named."""
    console, folder = Console(), Path(save_to or "scratch")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        config = configure(algorithm, environment, settings)
        if key and re.search(rf"\b{key}\b", " ".join(config.warnings)):
            return None
        config = config.model_copy(update={"save_model": bool(save_to)})
        with prepared(config, check_start(config), console) as job:
            job.run(Logger(folder, lambda *_: None, use_tensorboard=False))
    except InputError:
        assert key
        return None
    if key and re.search(rf"\b{key}\b", " ".join(console.transcript[1:])):
        return None
    agent = job._learner.agent
    return [agent.target_return, *(e.numpy().tobytes() for e in agent.state_dict().values())]


# A variant with its base's agent has no other settings. No world model can be fitted to noise.
WALKED = [
    name
    for name in shipped("algs")
    if "agent" in read_algorithm(name)[-1][1] and name != "world_model"
]


@pytest.mark.parametrize("algorithm", WALKED)
def test_the_training_settings_of_each_algorithm(algorithm, monkeypatch):
    monkeypatch.setattr(trainer, "evaluate_agent", lambda *_: [])
    environment, base = base_settings(algorithm)
    values = flattened(configure(algorithm, environment, base).to_dict())
    keys = [k for k in values if k not in {*OF_THE_RUN, *NOT_WALKED} and "quality" not in k]
    if len(read_algorithm(algorithm)) > 1:  # a variant: its base has the settings that all share
        keys = [key for key in keys if key in component_keys()]
    first = weights(algorithm, environment, base, save_to="first")
    later = {"checkpoint_path": "first", "t_max": 2 * base["t_max"]}
    second = weights(None, None, later)
    silent = []
    for key in keys:
        change = {key: 3 * base[key] if key == "t_max" else changed(key, values[key])}
        if weights(algorithm, environment, base | change, key) == first:
            silent.append(key)
        if weights(None, None, later | change, key) == second:
            silent.append(f"{key}, from a checkpoint")
        try:
            warnings = configure(
                None, None, {"checkpoint_path": "first", "evaluate": True} | change
            ).warnings
        except InputError:
            continue
        if key not in ("seed", "target_return") and key not in " ".join(warnings):
            silent.append(f"{key}, evaluating")
    assert not silent


def outputs(words, capsys, key=None):
    """What a command prints and writes, but for records of its settings; None as for `weights`."""
    for folder in ("results", "elsewhere", "dataset"):
        shutil.rmtree(folder, ignore_errors=True)
    capsys.readouterr()
    status = main(words)
    lines = capsys.readouterr().out.splitlines()
    assert status == 0 or (key and status == 2)
    if status or any(line.startswith("Warning") and key and key in line for line in lines):
        return None
    files = sorted(p for name in ("results", "elsewhere", "dataset") for p in Path(name).rglob("*"))
    kept = [
        p
        for p in files
        if p.suffix in (".csv", ".jsonl") or p.name in ("summary.json", "card.json")
    ]
    started = [line for line in lines if line.startswith("Writing to")]
    return files, [path.read_bytes() for path in kept], started


@pytest.mark.parametrize("mode", ["train", "checkpoint", "evaluate", "collect", "collect --train"])
def test_the_settings_of_a_run_in_each_mode(mode, capsys):
    algorithm = "qmix" if "--train" in mode else "bc_t"
    base = base_settings(algorithm)[1] | {"save_model_interval": 100}
    if "collect" not in mode:
        weights(
            "bc_t", None, base | {"save_model_interval": 1, "offline_data_size": 6}, save_to="first"
        )
        weights("bc_t", None, base | {"seed": 5}, save_to="other")
    collect = ["collect", "3m", "--episodes=2", "--quality=expert", "--name=a"]
    start, base = {
        "train": (["--config=bc_t"], base | {"offline_data_size": 6}),
        "checkpoint": (
            [],
            {
                "checkpoint_path": "first",
                "t_max": 8,
                "use_tensorboard": False,
                "save_model_interval": 100,
            },
        ),
        "evaluate": ([], {"checkpoint_path": "first", "evaluate": True, "use_tensorboard": False}),
        "collect": ([*collect, "--script"], {}),
        "collect --train": (
            [*collect, "--train=qmix"],
            {k: v for k, v in base.items() if "tasks" not in k},
        ),
    }[mode]

    def run(change, key=None):
        return outputs(
            [*start, "with", *(f"{k}={v}" for k, v in (base | change).items())], capsys, key
        )

    usual = run({})
    changes = {key: value for key, value in OF_THE_RUN.items() if base.get(key) != value}
    if mode == "collect --train":
        del changes["runner"]  # it is online already
    if mode == "collect":
        del changes["threads"]  # the episodes are the same for any number
        changes |= {key: values[0] for key, values in TRAINING.items()}
    assert not [key for key, value in changes.items() if run({key: value}, key) == usual]


def warnings(algorithm=None, **settings):
    return " ".join(configure(algorithm, None, settings).warnings)


def test_no_shipped_file_gets_a_warning():
    for task_set in shipped("task_sets"):
        assert not warnings(task_set=task_set, budget="cpu")


def test_a_shipped_task_set_yields_to_ones_own_algorithm_file():
    Path("mine.yaml").write_text(
        "extends: bc_t\noffline_data_quality: expert\nt_max: 5\ntrain_tasks: [5m]\n"
    )
    config = configure("mine.yaml", None, {})
    assert (config.train_tasks_data_quality, config.t_max) == ({"5m": "expert"}, 5)
    assert not config.warnings
    named = configure("mine.yaml", None, {"task_set": "toy"})
    assert (named.train_tasks, named.t_max) == (("3m",), 5)
    assert "train_tasks has no effect: toy overrides mine.yaml" in named.warnings[0]


TASKS = "train_tasks: [3m, 5m_vs_6m]\ntest_tasks: [3m]\noffline_data_quality: medium\n"


def test_overriding_ones_own_file_gets_no_warning():
    Path("set.yaml").write_text(TASKS)
    assert not warnings(task_set="set.yaml", offline_data_quality="expert", test_tasks="4m")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train_tasks_data_quality: {3m: expert, 5m_v_6m: expert}", "did you mean '5m_vs_6m'"),
        ("algorithms: {sdcql: {lr: 1}}", "did you mean 'sd_cql'"),
        ("lr: " + "[" * 5000 + "]" * 5000, "nested more than 30 deep"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "over 1,000,000 values",
        ),
        ("lr: &loop [*loop]", "correct the YAML"),
    ],
    ids=["task", "algorithm", "depth", "aliases", "loop"],
)
def test_a_task_set_is_refused(line, cause):
    Path("set.yaml").write_text(TASKS + line)
    with pytest.raises(InputError, match=cause):
        configure(None, None, {"task_set": "set.yaml"})


def test_a_task_set_may_merge_mappings_and_name_a_users_variant():
    section = "algorithms:\n  sd_cql_mine: &c {lr: 0.002, t_max: 9}\n  odis: {<<: *c, t_max: 5}"
    Path("set.yaml").write_text(TASKS + section)
    config = configure("odis", None, {"task_set": "set.yaml"})
    assert (config.lr, config.t_max) == (0.002, 5)
    assert "algorithms.sd_cql_mine" in config.warnings[0]


def test_a_part_of_a_source_task_is_not_unseen():
    for source, task in (("3m", "3m_vs_3m"), ("train", "tuning"), ("tuning", "train")):
        assert find_task(task).suite.overlaps(find_task(task), find_task(source))
    assert not find_task("tuning").suite.overlaps(find_task("validation"), find_task("tuning"))
