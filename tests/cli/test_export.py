"""Exported policies, played in a process without torch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.modules import agents
from sd_cql.modules.agents.pooled import PooledAgent
from sd_cql.runners.episode_runner import record
from sd_cql.runs.checkpoints import save_checkpoint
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


def saved(algorithm, task, **settings):
    learner = make_learner(task, algorithm=algorithm, step=1, **settings)
    if algorithm == "relational":
        learner.agent.advantage_weight.fill_(3)
    return save_checkpoint(Path(algorithm), learner, {})


def test_every_battle_agent_plays_the_same_actions_at_any_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, kinds = [], set()
    for algorithm, tasks in CASES.items():
        folder = saved(algorithm, tasks[0], **{"agent_id_bits": 4} if algorithm == "updet" else {})
        status = main(["export", str(folder), "--out", f"{algorithm}.onnx"])
        assert status == 0, capsys.readouterr().err
        kinds.add(json.loads((folder / "checkpoint.json").read_text())["settings"]["agent"])
        for task in tasks:
            episode = record(sd_cql.make_env(task, seed=3), sd_cql.load_policy(folder))[0]
            fields = ("obs", "avail_actions", "actions", "reward")
            np.savez(f"{algorithm}+{task}", **{name: getattr(episode, name) for name in fields})
            names.append(f"{algorithm}+{task}")
    assert kinds >= {*agents.REGISTRY} - {"grid", "rnn_ns"}
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "examples"))
    shown = subprocess.run([sys.executable, "-c", REPLAY, *names], capture_output=True, text=True)
    lines = [line.split() for line in shown.stdout.splitlines()]
    assert [line[:2] for line in lines] == [[name, "True"] for name in names], shown.stderr
    assert sum(line[2] == "True" for line in lines) > 0.7 * len(names)
    about = json.loads(onnx.load("sd_cql.onnx").metadata_props[0].value)
    assert about["layout"]["observation"][1]["features"][:2] == ["attackable", "distance"]


def test_an_agent_that_fixes_a_size_when_traced_is_refused(tmp_path, monkeypatch, capsys):
    def forward(self, features, hidden_state):
        return self._score(features) + torch.zeros(len(features.own), 1), hidden_state

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(PooledAgent, "forward", forward)
    assert "cannot be exported" in refusal(["export", str(saved("sd_cql_plus", "3m"))], capsys)
    assert not Path("policy.onnx").exists()


@pytest.mark.parametrize("missing", ["onnx", "onnxruntime"])
def test_a_missing_package_is_named(tmp_path, monkeypatch, capsys, missing):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, missing, None)
    assert "sd-cql[export]" in refusal(["export", str(saved("bc_t", "3m"))], capsys)
