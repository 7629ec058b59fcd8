"""Every registered algorithm, from the command line to a policy that plays."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import sd_cql
from sd_cql.cli.main import main
from sd_cql.config.yaml_files import shipped
from sd_cql.experiment.settings.configure import configure
from sd_cql.runs.settings import REGISTRIES

# environment, task set, source tasks, an unseen task
SETS = [
    ("sc2_offline", "marine-easy-medium", "3m,5m", "4m"),
    ("sc2_offline", "stalker-zealot-expert", "2s3z", "1s3z"),
    ("cn_offline", "cn-expert", "cn-2", "cn-3"),
]
ROOMS = ("four_rooms", "four-rooms-mixed", "tuning", "validation")
ROOMS_ONLY = ("bc", "sac_n", "wsac_n", "hindsight_q")
ELSEWHERE = ("updet_m", "mappo", "world_model")  # another name for updet; tests of their own
CASES = (
    [
        (name, *each)
        for name in shipped("algs")
        if "qmix" not in name  # online
        and name not in ELSEWHERE
        for each in ([ROOMS] if name in ROOMS_ONLY else SETS[: 1 if "_no_" in name else None])
    ]
    + [("sd_cql_e2e", "mpe_offline", "spread-medium-expert", "spread-2", "spread-3")]
    + [("sd_cql", *ROOMS), ("relational", *ROOMS)]
)
SHORT = {"t_max": 2, "pretrain_steps": 2, "batch_size": 2, "offline_data_size": 4, "seed": 1}
SHORT |= {"test_nepisode": 2, "threads": 1, "use_tensorboard": False}
EXPLORING = {"probe_steps": 2, "min_exploration": 0, "critic_steps": 5}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("algorithm", "environment", "task_set", "sources", "unseen"), CASES)
def test_train_save_load_and_evaluate(algorithm, environment, task_set, sources, unseen, capsys):
    chosen = SHORT | {"task_set": task_set, "train_tasks": sources, "test_tasks": unseen}
    chosen |= {"augment": "symmetry"} if environment == "four_rooms" else {}
    chosen |= {"hidden_dim": 8} if algorithm in ROOMS_ONLY else {}
    chosen |= EXPLORING if algorithm == "relational" else {}
    words = [f"--config={algorithm}", f"--env-config={environment}", "with"]
    assert main([*words, *(f"{key}={value}" for key, value in chosen.items())]) == 0
    count = 10 if environment == "four_rooms" else 2
    row = rf"{unseen}\W? +unseen +{count} "  # a doubtful score has a mark
    assert re.search(row + ".*overall mean", capsys.readouterr().out, re.S)
    run = Path("results/sacred/1")
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["algorithm"], summary["task_set"], summary["step"]) == (algorithm, task_set, 2)

    again = sd_cql.evaluate(run, threads=1, use_tensorboard=False)
    assert again["tasks"] == summary["tasks"]

    policy, env = sd_cql.load_policy(run), sd_cql.make_env(unseen, n_envs=2, threads=1)
    policy.reset(env)
    step = env.reset()
    assert np.take_along_axis(step.avail_actions, policy.act(step)[..., None], -1).all()


def test_every_registered_component_is_in_a_shipped_algorithm():
    used = [
        configure(
            name, "four_rooms" if name in ROOMS_ONLY else "sc2", {"offline_data_quality": "expert"}
        ).components
        for name in shipped("algs")
    ]
    for role, registry in REGISTRIES.items():
        only_loaded = {"rnn_ns"}  # from EPyMARL's checkpoints
        assert {each[role].name for each in used if role in each} == set(registry) - only_loaded
        for cls in registry.values():
            assert (
                cls.Settings().to_dict().keys() == cls.Settings.types().keys()
            )  # all have defaults
