"""Whole runs learn a small task from a scripted team's logs, and their controls do not."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

import sd_cql
from sd_cql.envs.custom import suite as registered

SETTINGS = {"seed": 1, "threads": 1, "use_tensorboard": False, "save_model": False}
SETTINGS |= {"train_tasks": "fires-2", "test_tasks": "fires-3", "test_nepisode": 100}
SETTINGS |= {"test_interval": 10**6}


@pytest.fixture
def fires(tmp_path, monkeypatch):
    """The example of docs/own-data.md. Call it with the chance that a logged action is random."""
    path = Path(__file__).parents[1] / "examples" / "fires.py"
    spec = importlib.util.spec_from_file_location("fires", path)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registered, "REGISTERED", {})
    sd_cql.register_env(example.TASK_SET, example.Fires)

    def log(epsilon, episodes):
        expert, generator = example.expert_actions, np.random.default_rng(0)

        def actions(env):
            available = env.get_avail_actions()
            random = ((1 + generator.random(available.shape)) * available).argmax(-1)
            return np.where(generator.random(env.size) < epsilon, random, expert(env))

        example.expert_actions = actions
        example.write_episodes("fires-2", episodes, Path("fires-data/fires-2/expert/part_0.h5"))
        return win_rate

    def win_rate(algorithm, **settings):
        run = sd_cql.train(algorithm, task_set=example.TASK_SET, **SETTINGS | settings)
        return json.loads((run / "summary.json").read_text())["mean_win_rate"]["overall"]

    return log


def test_sd_cql_learns_through_its_conservative_and_cloning_terms(fires):
    win_rate = fires(epsilon=0, episodes=200)
    short = {"t_max": 200, "batch_size": 16, "cql_samples": 8}
    assert win_rate("sd_cql", **short) > 0.7
    assert win_rate("sd_cql", **short, bc_weight=0, cql_weight=0) < 0.5


def test_relational_clones_an_expert_at_another_team_size(fires):
    win_rate = fires(epsilon=0, episodes=200)
    short = {"batch_size": 64, "probe_steps": 60}
    assert win_rate("relational", **short, t_max=150) > 0.8
    assert win_rate("relational", **short, t_max=1) < 0.4


def test_relational_improves_on_random_play_where_its_clone_cannot(fires):
    win_rate = fires(epsilon=1, episodes=600)
    short = {"t_max": 300, "batch_size": 128, "probe_steps": 20, "critic_steps": 500}
    assert win_rate("relational", **short) > 0.85
    assert win_rate("relational", **short, advantage_weight=0, return_weighting=0) < 0.7


SMALL = {"t_max": 80, "batch_size": 16, "lr": 0.01, "entity_embed_dim": 16, "feed_forward_dim": 16}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("bc_t", {}),
        ("bc_r", {"target_return": 1}),
        ("updet", {}),
        ("odis", {"pretrain_steps": 100}),
        ("stairs", {}),
        ("cfcql", {"pretrain_steps": 10}),
        ("hissd", {}),
        ("omiga", {"batch_size": 64}),
    ],
)
def test_a_baseline_learns_from_an_expert(fires, algorithm, settings):
    """Untrained networks win 0 to 50%."""
    win_rate = fires(epsilon=0, episodes=100)
    assert win_rate(algorithm, **SMALL | settings, test_tasks="fires-2") > 0.9


def test_omiga_improves_on_random_play_where_cloning_cannot(fires):
    win_rate = fires(epsilon=1, episodes=600)
    short = {"t_max": 400, "lr": 0.003, "lr_schedule": "cosine", "batch_size": 256}
    short |= {"target_update_rate": 0.05, "gamma": 0.7, "test_tasks": "fires-2"}
    assert win_rate("omiga", **short, temperature=1.5) > 0.85
    assert win_rate("omiga", **short | {"t_max": 100}, temperature=10**6) < 0.7


def test_online_fine_tuning_improves_a_clone_of_poor_play(fires):
    win_rate = fires(epsilon=1, episodes=100)
    first = {"t_max": 30, "advantage_weight": 0, "return_weighting": 0, "save_model": True}
    before = win_rate("relational", **first, test_policy="greedy")
    online = {"runner": "online", "t_max": 6000, "batch_size_run": 16, "test_policy": "greedy"}
    after = win_rate(None, init_from="results/sacred/1", **online, target_update_interval=32)
    assert before < 0.5 < 0.8 < after
