"""PyMARL's checkpoints, and Sacred's observers."""

import json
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


def stock_network(inputs, actions, kind):
    """An agent of PyMARL2's or EPyMARL's as a module, with a function for one step of it."""
    nn, relu = torch.nn, torch.relu
    middle = nn.GRUCell(8, 8) if kind in ("gru", "norm") else nn.Linear(8, 8)
    layers = [nn.Linear(inputs, 8), middle, nn.Linear(8, actions), nn.LayerNorm(8)]
    names = ["fc1", "fc2", "fc3"] if kind == "ff" else ["fc1", "rnn", "fc2"]
    module = nn.ModuleDict(zip(names + ["layer_norm"] * (kind == "norm"), layers, strict=False))
    for weight in module.parameters():
        nn.init.normal_(weight)

    def step(seen, hidden):
        x = relu(layers[0](seen))
        hidden = middle(x, hidden) if kind in ("gru", "norm") else relu(middle(x))
        return layers[2](layers[3](hidden) if kind == "norm" else hidden), hidden

    return module, step


@pytest.mark.parametrize(
    ("task", "width", "kind", "is_shared", "has_action", "has_id"),
    [
        ("3m", 30, "plain", True, False, True),
        ("3m", 30, "norm", True, True, True),
        ("3m", 30, "ff", True, True, False),
        ("3m", 30, "plain", False, False, False),
        ("3m", 30, "gru", False, True, True),
        ("spread-2", 12, "gru", True, False, False),
        ("spread-5", 30, "plain", True, False, True),  # as many agents as actions
        ("spread-5", 30, "plain", True, True, False),
    ],
)
@torch.no_grad()
def test_stock_agents_play_as_saved(task, width, kind, is_shared, has_action, has_id):
    torch.manual_seed(0)
    n_agents, n_actions = (layout := find_task(task).layout).n_agents, layout.n_actions
    inputs = width + has_action * n_actions + has_id * n_agents
    team = [stock_network(inputs, n_actions, kind) for _ in range(1 if is_shared else n_agents)]
    apart = torch.nn.ModuleDict({"agents": torch.nn.ModuleList(each for each, _ in team)})
    save_agent((team[0][0] if is_shared else apart).state_dict())
    if n_agents == n_actions:
        with pytest.raises(sd_cql.InputError, match="previous action or the agent's id"):
            sd_cql.load_policy("models", task=task)
        config = {"obs_last_action": has_action, "obs_agent_id": has_id}
        Path("models/100/config.json").write_text(json.dumps(config))
    episodes = record(sd_cql.make_env(task), sd_cql.load_policy("models", task=task))[0]
    for agent in range(n_agents):
        hidden, previous = torch.zeros(8), np.zeros(n_actions)
        for row in episodes.step_rows:
            obs = np.pad(episodes.obs[row, agent], (0, width - layout.obs_size))
            seen = [obs, *[previous] * has_action, *[np.eye(n_agents)[agent]] * has_id]
            step = team[agent % len(team)][1]
            values, hidden = step(torch.tensor(np.concatenate(seen)).float(), hidden)
            best = np.where(episodes.avail_actions[row, agent], values, -np.inf).argmax()
            assert episodes.actions[row, agent] == best
            previous = np.eye(n_actions)[best]


def test_an_unshared_team_is_watched_and_exported_but_only_at_its_size(capsys):
    def save_team(count):
        team = [stock_network(30, 9, "plain")[0] for _ in range(count)]
        save_agent(torch.nn.ModuleDict({"agents": torch.nn.ModuleList(team)}).state_dict())

    save_team(3)
    assert main(["watch", "models", "--task=3m", "--engine=builtin"]) == 0
    assert main(["export", "models", "--task=3m"]) == 0
    assert Path("episode.gif").exists()
    assert Path("policy.onnx").exists()
    save_team(4)
    assert "holds 4 networks, but 3m has 3" in refusal(["watch", "models", "--task=3m"], capsys)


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
