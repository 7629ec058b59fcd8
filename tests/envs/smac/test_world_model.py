"""The battle model's parts: inference against enumeration, and compiled code against plain."""

import itertools

import numpy as np
import pytest
import torch

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.world_model import fitting
from sd_cql.envs.smac.world_model.inference import Chains, Victims, draw_paths
from sd_cql.envs.smac.world_model.logs import Logs
from sd_cql.envs.smac.world_model.networks import Prediction
from sd_cql.envs.smac.world_model.openings import wound
from sd_cql.envs.smac.world_model.options import Turns, list_options
from sd_cql.envs.smac.world_model.reward import Reward, Steps, fit_reward
from sd_cql.envs.smac.world_model.units import HEALTH, NEXT_PHASE, RESTED
from sd_cql.runners.episode_runner import record
from sd_cql.utils.errors import InputError

COPIES = 4000
WEST = 5


class AtRandom:
    """Mostly attacks, or else walks east."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def reset(self, env):
        pass

    def act(self, step):
        scores = self.rng.random(step.avail_actions.shape)
        scores[..., 4] += 0.4
        scores[..., 6:] += 0.8 / (1 + np.arange(scores.shape[2] - 6) / 20)
        return (scores * step.avail_actions).argmax(-1)


def fitted(name, episodes, rounds=1):
    """With its constants measured, and its networks untrained."""
    task = find_task(name)
    logs = record(task.suite.make_env(task, episodes, 0), AtRandom())[0]
    torch.manual_seed(0)
    model = task.suite.world_model({task: logs})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "UPDATES_PER_ROUND", 0)
        for number in range(rounds):
            assert not list(model.fit(number, np.random.default_rng(0)))
    return task, logs, model


def test_drawn_paths_follow_the_exact_posterior():
    """One unit, two targets and three steps. The first target loses one hit in the second step."""
    rng = np.random.default_rng(0)
    keep, pick, hits = rng.random(6), rng.dirichlet([3, 3], 3).ravel(), rng.random((6, 6, 3))
    exact = np.zeros((2,) * 3 + (3,) * 3)
    for path in itertools.product(*map(range, exact.shape)):
        weight, phase = float((path[1] == 0) * (path[4] == 1)), RESTED
        for time, (target, count) in enumerate(zip(path[:3], path[3:], strict=True)):
            option, kept = 2 * time + target, keep[2 * time + path[time - 1]] * (time > 0)
            weight *= kept * (target == path[time - 1]) + (1 - kept) * pick[option]
            weight, phase = weight * hits[option, phase, count], NEXT_PHASE[phase, count]
        exact[path] = weight

    turn, option = np.arange(3 * COPIES), np.arange(6 * COPIES)
    turns = Turns(turn, turn, np.where(turn % 3, turn - 1, -1), 2 * turn, 2 * turn + 2)
    tiled = np.tile(keep, COPIES), np.tile(pick, COPIES), np.tile(hits, (COPIES, 1, 1))
    chains = Chains(np.where(option % 6 > 1, option - 2, -1), *tiled)
    each = np.ones(COPIES, np.int64)
    victims = Victims(
        option[2::6].copy(), 10 * each, np.arange(COPIES + 1), 10.0 * each, 0.8 * each, 0 * each
    )
    paths = draw_paths(turns, chains, victims, 2, 0)
    drawn = np.zeros_like(exact)
    np.add.at(
        drawn, (*(paths.option % 2).reshape(-1, 3).T, *paths.hits.reshape(-1, 3).T), 1 / COPIES
    )
    assert abs(drawn - exact / exact.sum()).max() < 0.02


def test_the_unit_networks_likelihoods_by_hand():
    """All outputs are 0: hits and gaits are uniform, and each Gaussian has a deviation of 1.03."""
    prediction = Prediction(torch.zeros(2, 31))
    chances = prediction.log_hits(torch.tensor([1, 2])).exp()[:, 0]
    assert chances.flatten().tolist() == pytest.approx(
        [1 / 2, 1 / 2, 0, 1 / 3, 1 / 3, 1 / 3], abs=1e-6
    )
    densities = prediction.log_move(torch.tensor([[0.0, 0], [1.03, 0]])).exp()[:, 0]
    expected = [(1 / 0.03**2 + 3 / 1.03**2) / 4, 3 * np.exp(-0.5) / 1.03**2 / 4]
    assert densities.tolist() == pytest.approx(expected, rel=1e-4)


def test_imagined_hits_have_the_probability_that_the_torch_network_gives():
    task, logs, model = fitted("2s3z", 40)
    with torch.no_grad():
        model.networks.output.weight *= 30
    physics = model.fitted().physics
    table = Logs.of(logs).scaled(physics.scale)
    table.units[0], table.kinds[0] = table.units[12], table.kinds[12]
    table.units[0, 1:5], table.units[0, 5:, 2:4] = 0, 1
    table.units[0, 5, :2] = table.units[0, 0, :2] + (2, 1)
    logs.actions[0] = 6, 0, 0, 0, 0
    options = list_options(physics, table, np.array([0]), enemies=False)[1]
    inputs = model.networks.inputs(
        torch.tensor(options.features[:1]), torch.tensor(options.kinds[:1])
    )
    most_hits = torch.tensor(physics.most_hits[options.kinds[:1, 0]])
    expected = 1 - model.networks.predict(inputs).log_hits(most_hits)[0, RESTED, 0].exp().item()
    assert 0.02 < expected < 0.98

    env = model.make_env(task, COPIES, 0)
    env._draw = lambda count, _: (table.units[[0] * count], table.kinds[[0] * count])
    env.reset()
    step = env.step(logs.actions[[0] * COPIES])
    assert np.mean(step.reward > 0.05) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("divided", [False, True])
def test_the_reward_follows_the_logs_whether_or_not_it_is_divided_by_the_army(divided):
    """It pays 2 for damage and 5 for a win, and charges 1 for each of our dead and 0.1 a step."""
    rng = np.random.default_rng(0)
    terms = rng.random((500, 9), np.float32)
    victory = np.zeros_like(terms)
    victory[:, 3], victory[:, 6] = rng.integers(2, 9, 500), 1
    true = np.float32([[0, 0, -1], [2, 0, 0]]), np.float32([5, 0, -0.1]), np.float32([20 * divided])
    steps = Steps(terms, victory, None, np.zeros(500, bool))
    steps = steps._replace(reward=steps.predict(Reward(*true)))
    found = fit_reward(steps)
    assert found.full_return[0] == pytest.approx(20 * divided, rel=0.01)
    assert steps.predict(found) == pytest.approx(steps.reward, abs=0.01)


def test_logs_without_final_states_give_the_same_reward():
    task, logs, model = fitted("10m_vs_8m", 60)
    finals = logs.starts + logs.lengths
    logs.state[finals], logs.avail_actions[finals] = logs.state[finals - 1], False
    other = task.suite.world_model({task: logs})
    next(other.fit(0, np.random.default_rng(0)))
    ours, theirs = (each.fitted().reward for each in (other, model))
    assert theirs.events[0] > 1
    assert ours.events[0] / ours.losses[1, 0] == pytest.approx(200 / 45, rel=0.02)
    assert ours.full_return == pytest.approx(theirs.full_return, rel=0.02)


def test_units_that_the_logs_lack_are_refused():
    model = fitted("corridor", 8)[2]
    with pytest.raises(InputError, match="baneling"):
        model.make_env(find_task("so_many_baneling"), 1, 0).reset()


def test_it_finds_healing_and_shows_what_the_logs_show():
    task, logs, model = fitted("terran_5_vs_5", 150)
    physics = model.fitted().physics
    marine, medivac = 1, 2
    assert physics.health_damage[marine, 3 + marine] == pytest.approx(6 / 45, rel=0.02)
    assert physics.health_damage[medivac, marine] == pytest.approx(-4.5 / 45, rel=0.05)
    scores = model.one_step_scores({task: logs.select(np.arange(10))}, 0)
    assert scores["observed units reproduced"].value > 0.99
    assert 0 < scores["imagined sightings not logged"].value < 0.2  # SMACv2 hides some enemies
    assert scores["rewards explained"].value > 0.99


def test_it_finds_the_splash_of_a_colossus_alone():
    splash = fitted("protoss_5_vs_5", 300)[2].fitted().physics.splash
    assert splash.any(axis=(1, 2)).tolist() == [True, False, False] * 2


@pytest.mark.parametrize("name", ["3m", "2s3z", "terran_5_vs_5"])
def test_imagined_episodes_keep_the_environments_contract(name):
    task, _, model = fitted(name, 40)
    tasks = model.training_tasks(2)
    assert (tasks[0].fewest, tasks[-1].layout.n_agents) == (3, task.layout.n_agents + 2)
    for each in (tasks[-1], task):
        episodes, outcomes = record(model.make_env(each, 16, 1), AtRandom())
        again, _ = record(model.make_env(each, 16, 1), AtRandom())
        assert np.array_equal(episodes.obs, again.obs)
        assert np.isfinite(episodes.obs).all()
        assert outcomes.lengths.max() <= each.episode_limit
        assert episodes.living[episodes.starts].sum(1).min() >= getattr(each, "fewest", 1)
        assert not episodes.obs[~episodes.living].any()


def test_the_model_has_no_wall_where_the_logs_show_none():
    task, _, model = fitted("3m", 20)
    env = model.make_env(task, 2, 0)
    step = env.reset()
    for _ in range(5):
        assert step.avail_actions[..., WEST].all()
        step = env.step(np.full((2, 3), WEST))


def test_only_teams_that_are_not_outnumbered_start_wounded():
    openings = np.ones((400, 6, 5), np.float32)
    openings[200:, 0] = 0
    wound(openings, 3, np.random.default_rng(0))
    health = openings[..., HEALTH]
    assert (health[:200, :3] < 1).any(1).mean() == pytest.approx(0.7, abs=0.1)
    assert health[:200].min() >= 0.6
    assert (health[:, 3:] == 1).all()
    assert (health[200:, :3] == [0, 1, 1]).all()


def test_an_unseen_task_gets_its_own_army():
    _, _, model = fitted("2s3z", 40)
    task = find_task("1s5z")
    ours, real = (each.make_env(task, 3, 0).reset().state for each in (model, task.suite))
    names = task.layout.family.state_names("ally")
    stalkers = task.layout.state_columns("ally")[names.index("is_stalker") :: len(names)]
    assert np.array_equal(ours[:, stalkers], real[:, stalkers])
