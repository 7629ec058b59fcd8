"""PyMARL's checkpoints, and Sacred's observers."""

import os
from pathlib import Path

import mongomock
import mongomock.gridfs
import numpy as np
import pymongo
import pytest
import torch

import sd_cql
from benchmarks.fidelity.policies import RecurrentTeam
from sd_cql.cli.main import main
from sd_cql.controllers.policy import AgentPolicy
from sd_cql.envs.lookup import find_task
from sd_cql.runners.episode_runner import record
from sd_cql.runs.checkpoints import find_checkpoint
from tests.tiny_runs import command, enter_project, read_json, refusal


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    return enter_project(tmp_path, monkeypatch)


def save_agent(weights, folder="models/100"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    torch.save(weights, Path(folder, "agent.th"))


def random_agent(task):
    layout, nn = find_task(task).layout, torch.nn
    first = nn.Linear(layout.obs_size + layout.n_actions + layout.n_agents, 16)
    layers = {"fc1": first, "rnn": nn.GRUCell(16, 16), "fc2": nn.Linear(16, layout.n_actions)}
    generator = torch.Generator().manual_seed(0)
    weights = nn.ModuleDict(layers).state_dict()
    return {
        name: torch.randn(each.shape, generator=generator) / 2 for name, each in weights.items()
    }


@pytest.mark.parametrize("task", ["2s3z", "terran_5_vs_3"])
def test_an_agent_plays_as_in_pymarl(task):
    save_agent(weights := random_agent(task))
    np.savez("agent.npz", **weights)
    checkpoint = find_checkpoint(Path("models"), task=task)
    ours, theirs = (
        record(sd_cql.make_env(task, 4), team)[0].actions
        for team in (
            AgentPolicy(checkpoint.load_agent(), checkpoint.family),
            RecurrentTeam("agent.npz"),
        )
    )
    np.testing.assert_array_equal(ours, theirs)
    assert len(np.unique(ours)) > 5


def test_evaluating_and_what_is_refused(run, capsys):
    class Runs:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    save_agent(random_agent("3m"))
    words = ["with", "evaluate=True", "checkpoint_path=models/100", "test_nepisode=2"]
    assert "env_args.map_name" in refusal(words, capsys)
    assert "42 inputs and 9 actions" in refusal([*words, "test_tasks=8m"], capsys)
    for naming in ("env_args.map_name=3m", "test_tasks=3m"):
        assert main([*words, naming]) == 0
    assert read_json(run / "summary.json")["algorithm"] == "pymarl"
    assert main(["report"]) == 0
    assert "Missing" not in capsys.readouterr().out
    save_agent(random_agent("3m") | {"fc1.bias": Runs()})
    assert "state_dict" in refusal([*words, "test_tasks=3m"], capsys)
    assert not Path("ran").exists()


def test_a_real_agent_collects_winning_data(reference_data):
    with np.load(reference_data / "policies/8m_miru_2M.npz") as arrays:
        save_agent({name: torch.from_numpy(each) for name, each in arrays.items()})
    assert main(["collect", "8m", "--checkpoint=models", "--episodes=200", "--name=a"]) == 0
    assert read_json(Path("dataset/8m/expert/a/card.json"))["win_rate"] > 0.9


def test_sacreds_observers(run, monkeypatch, capsys):
    client = mongomock.MongoClient()
    mongomock.gridfs.enable_gridfs_integration()
    monkeypatch.setattr(pymongo, "MongoClient", lambda *_, **__: client)
    assert main([*command(t_max=2), "-F", "copies"]) == 0
    assert main(["--mongo_db=lab", *command(t_max=2)]) == 0
    for name in ("config.json", "metrics.json"):
        assert read_json(Path("copies/1", name)).keys() == read_json(run / name).keys()
    assert "overall mean" in Path("copies/1/cout.txt").read_text()
    (entry,) = client.lab.runs.find()
    assert (entry["_id"], entry["status"], entry["config"]["t_max"]) == (1, "COMPLETED", 2)
    assert client.lab.metrics.count_documents({"name": "train/loss"}) == 1
    assert (run.with_name("2") / "summary.json").exists()
    assert "needs one value" in refusal([*command(), "-F"], capsys)
    assert "HOST:PORT:DB" in refusal([*command(), "-m", "a b"], capsys)
    assert main(["report", "."]) == 0
    assert "A copy by Sacred's -F" in capsys.readouterr().out
