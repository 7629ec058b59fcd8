"""Online QMIX, from the command line to a policy."""

import json
from pathlib import Path

import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.experiment.settings.configure import configure

SHORT = {"t_max": 500, "batch_size": 6, "batch_size_run": 4, "test_interval": 200, "seed": 1}
SHORT |= {"test_nepisode": 2, "threads": 1, "use_tensorboard": False, "save_model_interval": 200}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weights(run):
    return sd_cql.load_policy(run)._agent.head.weight


@pytest.mark.parametrize("algorithm", ["qmix", "qmix_cpu"])
def test_train_evaluate_and_go_on(algorithm, capsys):
    words = [f"--config={algorithm}", "--env-config=sc2", "with", "env_args.map_name=5M_vs_6m"]
    assert main([*words, *(f"{key}={value}" for key, value in SHORT.items())]) == 0
    run = Path("results/sacred/1")
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["task_set"], list(summary["tasks"])) == ("5m_vs_6m", ["5m_vs_6m"])
    assert 500 <= summary["step"] < 500 + 4 * 70
    assert sd_cql.evaluate(run, threads=1, use_tensorboard=False)["tasks"] == summary["tasks"]

    longer = sd_cql.train(checkpoint_path=run, t_max=900, threads=1, use_tensorboard=False)
    assert "fills anew" not in capsys.readouterr().out
    assert not torch.equal(weights(longer), weights(run))
    assert main(["report", "results"]) == 0


def test_the_seed_decides_the_run():
    same, again, other = (
        weights(sd_cql.train("qmix", "sc2", **SHORT | {"seed": seed})) for seed in (1, 1, 2)
    )
    assert torch.equal(same, again)
    assert not torch.equal(same, other)


def test_it_learns_a_small_battle():
    settings = {"t_max": 12_000, "epsilon_anneal_time": 4000, "test_interval": 10**6}
    settings |= {"batch_size": 16, "batch_size_run": 32, "test_nepisode": 64}
    settings |= {"env_args.map_name": "2m", "save_model": False, "seed": 2}

    def win_rate(**changes):
        run = sd_cql.train("qmix_cpu", "sc2", **SHORT | settings | changes)
        return json.loads((run / "summary.json").read_text())["mean_win_rate"]["overall"]

    assert win_rate(t_max=1) < 0.2
    assert win_rate() > 0.5


@pytest.mark.parametrize(
    ("algorithm", "environment", "settings", "fault"),
    [
        ("qmix", "sc2_offline", {}, "made for one task, not 3m, 4m, 5m; set env_args.map_name=3m"),
        ("qmix", "sc2", {"test_tasks": "4m"}, "made for one task"),
        ("qmix", "sc2", {"task_set": "toy", "env_args.map_name": "3m"}, "leave one out"),
        ("qmix", "sc2", {"env_args.map_name": "3x"}, "3x"),
        ("qmix", "sc2", {"buffer_size": 8}, "below batch_size=128"),
        ("bc_t", "sc2", {}, "no data quality"),
    ],
)
def test_refusals(algorithm, environment, settings, fault):
    with pytest.raises(sd_cql.InputError, match=fault):
        configure(algorithm, environment, settings)
