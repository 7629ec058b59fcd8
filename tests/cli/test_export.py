"""Exported policies, played in a process without torch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.random import default_rng

import sd_cql
from sd_cql.cli.main import main
from sd_cql.modules import agents
from sd_cql.modules.agents.pooled import PooledAgent
from sd_cql.runners.episode_runner import record
from sd_cql.runs.checkpoints import save_checkpoint
from tests.modules.depot import depot_episodes, depot_settings
from tests.tiny_runs import refusal
from tests.training import make_learner

MARINES = ("3m", "12m", "1m_vs_2m")
CASES = {
    **dict.fromkeys(["sd_cql", "bc_r", "odis", "stairs", "hissd", "sd_cql_plus"], MARINES),
    **dict.fromkeys(["updet", "relational"], MARINES),
    "bc_t": ("cn-2", "cn-5"),
    "qmix": ("3m",),
    "sd_cql_e2e": ("terran_3_vs_4", "terran_7_vs_5"),
}
REPLAY = """
import sys
import numpy as np
sys.modules["torch"] = sys.modules["sd_cql"] = None
from play_onnx import Team
for name in sys.argv[1:]:
    team, episode = Team(name.partition("+")[0] + ".onnx"), np.load(name + ".npz")
    team.reset(episode["obs"].shape[1])
    rows = zip(episode["obs"], episode["avail_actions"], [0, *episode["reward"]])
    played = np.array([team.act(*row) for row in rows])
    print(name, (played == episode["actions"])[:-1].all(), len(np.unique(played)) > 1)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(algorithm, task, **settings):
    learner = make_learner(task, algorithm=algorithm, step=1, **settings)
    if algorithm == "relational":
        learner.agent.advantage_weight.fill_(3)
    return save_checkpoint(Path(algorithm), learner, {})


def test_every_battle_agent_plays_the_same_actions_at_any_size(monkeypatch, capsys):
    names, kinds = [], set()
    for algorithm, tasks in CASES.items():
        folder = saved(algorithm, tasks[0], **{"agent_id_bits": 4} if algorithm == "updet" else {})
        status = main(["export", str(folder), f"--out={algorithm}.onnx", "--test-policy=greedy"])
        assert status == 0, capsys.readouterr().err
        kinds.add(json.loads((folder / "checkpoint.json").read_text())["settings"]["agent"])
        for task in tasks:
            episode = record(sd_cql.make_env(task, seed=3), sd_cql.load_policy(folder))[0]
            fields = ("obs", "avail_actions", "actions", "reward")
            np.savez(f"{algorithm}+{task}", **{name: getattr(episode, name) for name in fields})
            names.append(f"{algorithm}+{task}")
    assert kinds >= {*agents.REGISTRY} - {"grid", "rnn_ns", "actor"}
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "examples"))
    shown = subprocess.run([sys.executable, "-c", REPLAY, *names], capture_output=True, text=True)
    lines = [line.split() for line in shown.stdout.splitlines()]
    assert [line[:2] for line in lines] == [[name, "True"] for name in names], shown.stderr
    assert sum(line[2] == "True" for line in lines) > 0.7 * len(names)
    about = json.loads(onnx.load("sd_cql.onnx").metadata_props[0].value)
    assert about["layout"]["observation"][1]["features"][:2] == ["attackable", "distance"]


def exported_depot(algorithm, *flags):
    """A run on a lone agent's raw logs, and a function that opens its ONNX file."""
    tiny = {"t_max": 1, "use_tensorboard": False, "entity_embed_dim": 8}
    tiny |= {"advantage_weight": 0} if algorithm == "relational" else {}
    folder = sd_cql.train(algorithm, **depot_settings(), **tiny)
    assert main(["export", str(folder), *flags]) == 0
    return folder, lambda: onnxruntime.InferenceSession("policy.onnx")


@pytest.mark.parametrize("algorithm", ["bc_t", "relational"])
def test_a_changing_team_plays_from_raw_features_as_load_policy_does(algorithm):
    checkpoint, open_file = exported_depot(algorithm)
    episodes = depot_episodes(12, 4, (1, 1), lengths=[5], shift=5000, unit=20)
    session, policy, generator = open_file(), sd_cql.load_policy(checkpoint), default_rng(0)
    about = json.loads(session.get_modelmeta().custom_metadata_map["sd_cql"])
    hidden, sampled = np.zeros((13, about["hidden_size"]), np.float32), 0
    for row in [0, 1, 2, 3, 4] * 2:  # the second round is a deadlock
        seen = {"obs": episodes.obs[row], "avail_actions": episodes.avail_actions[row]}
        hidden[:, -1] = generator.random(13, np.float32)  # the numbers of load_policy's seed
        actions, hidden, probabilities = session.run(None, seen | {"hidden_state": hidden})
        np.testing.assert_array_equal(actions, policy.act(*seen.values()))
        np.testing.assert_allclose(probabilities, policy.probabilities, atol=1e-4)
        sampled += (actions != probabilities.argmax(1)).sum()
    assert about["test_policy"] == "auto"
    assert sampled > 10


def test_absent_agents_and_targets_are_left_out_as_by_load_policy():
    checkpoint, open_file = exported_depot("bc_t", "--test-policy=greedy")
    episodes = depot_episodes(3, 2, lengths=[4], shift=5000, unit=20)
    session, policy = open_file(), sd_cql.load_policy(checkpoint, test_policy="greedy")
    about = json.loads(session.get_modelmeta().custom_metadata_map["sd_cql"])
    hidden = np.zeros((3, about["hidden_size"]), np.float32)
    for row in range(4):
        alive, mask = np.arange(3) != row, np.ones((3, 5), bool)
        inputs = {"obs": episodes.obs[row], "avail_actions": mask & alive[:, None]}
        actions, hidden, probabilities = session.run(None, inputs | {"hidden_state": hidden})
        np.testing.assert_array_equal(actions, policy.act(episodes.obs[row], alive=alive))
        is_there = episodes.obs[row][:, [2, 5]] > 0
        np.testing.assert_array_equal(probabilities[:, 3:] > 0, is_there & alive[:, None])
        np.testing.assert_allclose(probabilities, policy.probabilities, atol=1e-4)


def test_the_file_samples_from_its_own_seeded_stream():
    _, open_file = exported_depot("relational", "--test-policy=sample", "--seed=3")
    episodes = depot_episodes(2, 2, shift=5000, unit=20)
    inputs = {"obs": episodes.obs[0], "avail_actions": np.ones((2, 5), bool)}
    inputs["hidden_state"] = np.zeros((2, 3), np.float32)
    first, again = (
        [session.run(None, inputs) for _ in range(500)] for session in (open_file(), open_file())
    )
    actions = [each[0] for each in first]
    np.testing.assert_array_equal(actions, [each[0] for each in again])
    np.testing.assert_allclose(np.eye(5)[actions].mean(0), first[0][2], atol=0.07)


def test_a_lone_agent_with_a_convolution_is_exported():
    checkpoint = Path(__file__).parents[1] / "release/0d39d6a/checkpoints/wsac_n"
    assert main(["export", str(checkpoint)]) == 0
    assert json.loads(onnx.load("policy.onnx").metadata_props[0].value)["only_size"] == [1, 1]


def test_an_agent_that_fixes_a_size_when_traced_is_refused(monkeypatch, capsys):
    def forward(self, features, hidden_state):
        return self._score(features) + torch.zeros(len(features.own), 1), hidden_state

    monkeypatch.setattr(PooledAgent, "forward", forward)
    assert "cannot be exported" in refusal(["export", str(saved("sd_cql_plus", "3m"))], capsys)
    assert not Path("policy.onnx").exists()


@pytest.mark.parametrize("missing", ["onnx", "onnxruntime"])
def test_a_missing_package_is_named(monkeypatch, capsys, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    assert "sd-cql[export]" in refusal(["export", str(saved("bc_t", "3m"))], capsys)
