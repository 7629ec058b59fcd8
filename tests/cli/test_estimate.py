"""Ranking policies from logs: fitted Q against exact values, and the command."""

from pathlib import Path

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.components.episodes import Episodes
from sd_cql.experiment import estimate
from sd_cql.ope import log_model
from sd_cql.ope.fitted_q import fitted_value
from tests import tiny_runs
from tests.datasets.samples import save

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


def test_fitted_q_counts_the_reward_of_a_step_whose_outcome_was_not_logged():
    reward = np.float32([1, 4])
    episodes = Episodes(None, np.ones(1, int), None, None, None, np.zeros(2), reward, reward < 0)
    assert fitted_value(episodes, np.ones((2, 1)), np.ones((2, 1)), 1e-12) == pytest.approx(5)


FAMILY = """\
family:
  name: guess
  observation: [{{own: [hint]}}]
  state: [{{ally: [hint]}}]
  actions: [{actions}]
  tasks: {{guess-1: {{agents: 1}}}}
offline_data_folder: data
offline_data_quality: medium
train_tasks: [guess-1]
test_tasks: none
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log_model, "SCORER_STEPS", 80)
    monkeypatch.setattr(log_model, "_CRITIC_STEPS", 20)
    monkeypatch.setattr(estimate, "FITS", 3)
    return tmp_path


def write_logs(episodes, probabilities, folder="data"):
    """Five steps of random actions, of which only the second pays."""
    count, rng, shape = len(probabilities), np.random.default_rng(0), (episodes, 6)
    Path("set.yaml").write_text(FAMILY.format(actions=", ".join(f"a{n}" for n in range(count))))
    actions, hints = rng.choice(count, (*shape, 1), p=probabilities), rng.random((*shape, 1, 1))
    arrays = {"obs": hints, "state": hints[:, :, 0], "actions": actions, "filled": np.ones(shape)}
    arrays["avail_actions"] = np.ones((*shape, 1, count))
    arrays["reward"] = 1.0 * (actions[..., 0] == 1) * (np.arange(6) < 5)
    arrays["terminated"] = np.ones(shape) * (np.arange(6) == 4)
    save(Path(folder, "guess-1/medium/run/part_0.h5"), arrays)


def always(action):
    """A run whose policy plays only this action."""
    run = sd_cql.train(
        "relational",
        task_set="set.yaml",
        t_max=1,
        advantage_weight=0,
        seed=1,
        use_tensorboard=False,
    )
    weights = torch.load(path := run / "models/1/agent.pt")
    weights["clone.kinds.bias"][action] = 100
    torch.save(weights, path)
    return str(run)


def table(words, capsys):
    capsys.readouterr()
    assert main(["estimate", *words]) == 0
    rows = (line.split() for line in capsys.readouterr().out.splitlines() if "relational" in line)
    return {row[1]: (row[0], row[4]) for row in rows}


def test_uniform_logs_over_many_actions_tell_the_best_policy_from_the_worst(project, capsys):
    write_logs(600, [1 / 15] * 15)
    worst, best = always(2), always(1)
    rows = table([worst, best], capsys)
    assert [rank for rank, _ in rows.values()] == ["1", "2"]
    assert float(rows[best][1]) == pytest.approx(5, abs=1)
    assert float(rows[worst][1]) == pytest.approx(0, abs=0.5)


def test_it_declines_what_the_logs_cannot_rank(project, capsys):
    write_logs(200, [0.5, 0.5, 0])
    twins, straying = [always(1), always(1)], always(2)
    rows = table([*twins, straying], capsys)
    assert [rank for rank, _ in rows.values()] == ["1", "1", "none"]
    assert rows[straying][1] == "unknown"

    write_logs(20, [0.5, 0.5, 0], "few")
    assert "only 20 distinct" in tiny_runs.refusal(["estimate", straying, "--data", "few"], capsys)
    write_logs(200, [0, 1, 0], "same")
    assert "hardly vary" in tiny_runs.refusal(["estimate", straying, "--data", "same"], capsys)


def test_moved_data_few_battles_and_other_families(tmp_path, monkeypatch, capsys):
    run = tiny_runs.enter_project(tmp_path, monkeypatch)
    assert main(tiny_runs.command(t_max=2, test_tasks="none", use_tensorboard=False)) == 0
    monkeypatch.chdir(run)  # the run's relative data folder is still found
    assert "can be held out" in tiny_runs.refusal(["estimate", "."], capsys)
    assert "cannot play 2s3z" in tiny_runs.refusal(["estimate", ".", "--tasks", "2s3z"], capsys)

    (tmp_path / "data").rename(tmp_path / "moved")
    assert "--data" in tiny_runs.refusal(["estimate", str(run)], capsys)
    tiny_runs.write_data(tmp_path / "data", seed=1)
    assert "is not what" in tiny_runs.refusal(["estimate", str(run)], capsys)
