"""Every registered algorithm, from the command line to a policy that plays."""

import json
import re
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.config import parts, settings
from sd_cql.config.yaml_files import shipped

# environment, task set, source tasks, an unseen task
SETS = [
    ("sc2_offline", "marine-easy-medium", "3m,5m", "4m"),
    ("sc2_offline", "stalker-zealot-expert", "2s3z", "1s3z"),
    ("cn_offline", "cn-expert", "cn-2", "cn-3"),
]
ROOMS = ("four_rooms", "four-rooms-mixed", "tuning", "validation")
ROOMS_ONLY = ("bc", "sac_n", "wsac_n")
CASES = [
    (name, *each)
    for name in shipped("algs")
    if "qmix" not in name  # it is online
    for each in ([ROOMS] if name in ROOMS_ONLY else SETS)
] + [("sd_cql", *ROOMS), ("relational", *ROOMS)]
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
    assert re.search(rf"{unseen} +unseen +{count} .*overall mean", capsys.readouterr().out, re.S)
    run = Path("results/sacred/1")
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["algorithm"], summary["task_set"], summary["step"]) == (algorithm, task_set, 2)

    again = sd_cql.evaluate(run, threads=1, use_tensorboard=False)
    assert again["tasks"] == summary["tasks"]

    policy, env = sd_cql.load_policy(run), sd_cql.make_env(unseen, n_envs=2, threads=1)
    policy.reset(env)
    step = env.reset()
    assert np.take_along_axis(step.avail_actions, policy.act(step)[..., None], -1).all()


def test_every_registered_part_is_in_a_shipped_algorithm():
    load, tasks = sd_cql.config.layers.load_config, {"test_tasks": "3m"}
    used = [load(name, None, tasks).parts for name in shipped("algs") if name not in ROOMS_ONLY]
    used += [load(name, "four_rooms", {}).parts for name in ROOMS_ONLY]
    for role in ("learner", "agent"):
        assert {each[role].name for each in used} == parts.REGISTRY[role].keys()


def test_the_example_of_adding_an_algorithm(folder, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text()
    learner, declared, entry, config = re.findall(r"```(?:python|yaml)\n(.*?)```", page, re.S)[:4]

    def run(code, names):
        (folder / "example.py").write_text(code)
        return runpy.run_path(str(folder / "example.py"), names)

    added = run(declared, vars(settings))["SmoothedSettings"]
    monkeypatch.setattr(settings, "SmoothedSettings", added, raising=False)
    module = types.SimpleNamespace(**run(learner, {}))
    monkeypatch.setitem(sys.modules, "sd_cql.learners.smoothed", module)
    registry = parts.REGISTRY["learner"]
    monkeypatch.setitem(parts.REGISTRY, "learner", dict(registry))
    run(entry, vars(parts))
    (folder / "bc_smoothed.yaml").write_text(config)

    def weights(algorithm, **changes):
        run_dir = sd_cql.train(algorithm, test_tasks="3m", **SHORT, **changes)
        return torch.load(run_dir / "models/2/agent.pt")["head.linear.weight"]

    cloned = weights("bc_t")
    torch.testing.assert_close(weights("bc_smoothed.yaml", smoothing=0), cloned)
    assert not torch.allclose(weights("bc_smoothed.yaml"), cloned)
