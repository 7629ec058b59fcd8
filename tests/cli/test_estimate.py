"""Ranking policies from logs: fitted Q against exact values, and the command."""

import shutil

import numpy as np
import pytest

import sd_cql
from sd_cql.cli.main import main
from sd_cql.components.episodes import Episodes
from sd_cql.experiment import estimate
from sd_cql.ope import log_model
from sd_cql.ope.fitted_q import fitted_value
from tests import tiny_runs

# Three steps. Action 0 pays the state's number and stays; action 1 pays -1 and moves up one state.
STATES, STEPS = 3, 3


def tabular_episodes():
    """Every sequence of actions from state 0, and each row's (time, state)."""
    rows = []
    for plan in np.ndindex(*[2] * STEPS):
        state = 0
        for time, action in enumerate(plan):
            rows.append((time, state, action, -1 if action else 3 * state))
            state = min(state + action, STATES - 1)
        rows.append((STEPS, state, 0, 0))
    time, state, action, reward = np.array(rows).T
    lengths = np.full(2**STEPS, STEPS)
    fields = None, None, None, action[:, None], reward.astype(np.float32), time == STEPS - 1
    return Episodes(None, lengths, *fields), time, state


@pytest.mark.parametrize(
    ("plan", "exact"), [((0, 0, 0), 0), ((1, 0, 0), 5), ((1, 1, 0), 4), ((1, 1, 1), -3)]
)
def test_fitted_q_gives_a_tabular_policys_exact_value(plan, exact):
    episodes, time, state = tabular_episodes()
    one_hot = np.eye((STEPS + 1) * STATES * 2)
    cells = 2 * (time * STATES + state)
    logged, chosen = cells + episodes.actions[:, 0], cells + np.array([*plan, 0])[time]
    value = fitted_value(episodes, one_hot[logged], one_hot[chosen], ridge=1e-12)
    assert value == pytest.approx(exact, abs=1e-6)


def test_fitted_q_averages_over_chance():
    """One step. Action 0 pays 1 or 3, and action 1 pays 10."""
    actions, reward = np.array([0, 0, 0, 0, 1, 0]), np.float32([1, 0, 3, 0, 10, 0])
    episodes = Episodes(None, np.ones(3, int), None, None, None, actions, reward, reward > 0)
    values = [fitted_value(episodes, np.eye(2)[actions], np.eye(2)[[a] * 6], 1e-12) for a in (0, 1)]
    assert values == pytest.approx([2, 10])


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(log_model, "_SCORER_STEPS", 60)
    monkeypatch.setattr(log_model, "_CRITIC_STEPS", 20)
    monkeypatch.setattr(estimate, "FITS", 3)


def test_a_trained_policy_outranks_an_untrained_one(quick, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    settings = {"task_set": "marine-single", "test_tasks": "none", "budget": "cpu", "seed": 1}
    settings |= {"offline_data_size": 120, "threads": 1, "use_tensorboard": False}
    untrained = sd_cql.train("bc_t", **settings, t_max=1, lr=1e-9)
    trained = sd_cql.train("bc_t", **settings, t_max=80)
    capsys.readouterr()
    assert main(["estimate", str(untrained), str(trained), "--threads", "1"]) == 0
    out = capsys.readouterr().out
    assert [line.split()[1] for line in out.splitlines() if "bc_t" in line] == [
        str(trained),
        str(untrained),
    ]
    assert "only for the logged tasks (3m)" in out
    assert any("are rare" in line and str(untrained) in line for line in out.splitlines())


def test_moved_data_few_episodes_and_other_families(quick, tmp_path, monkeypatch, capsys):
    run = tiny_runs.enter_project(tmp_path, monkeypatch)
    assert main(tiny_runs.command(t_max=2, test_tasks="none", use_tensorboard=False)) == 0
    shutil.copytree(run, "twin")
    monkeypatch.chdir(run)  # the run's relative data folder is still found
    assert main(["estimate", ".", str(tmp_path / "twin"), "--threads", "1"]) == 0
    out = capsys.readouterr().out
    assert "3m has only 6 episodes" in out
    assert "do not separate" in out

    (tmp_path / "data").rename(tmp_path / "moved")
    assert "--data" in tiny_runs.refusal(["estimate", str(run)], capsys)
    tiny_runs.write_data(tmp_path / "data", seed=1)
    assert "is not what" in tiny_runs.refusal(["estimate", str(run)], capsys)
    assert main(["estimate", ".", "--data", str(tmp_path / "moved"), "--threads", "1"]) == 0

    small = {"t_max": 1, "offline_data_size": 4, "batch_size": 2, "test_tasks": "none"}
    other = sd_cql.train("bc_t", task_set="stalker-zealot-expert", **small, use_tensorboard=False)
    words = "estimate", run, other, "--data", tmp_path / "moved"
    assert "cannot play 3m" in tiny_runs.refusal([*map(str, words)], capsys)
