"""The relational recipe: its two-stage head, its losses, and what it measures in the data."""

import dataclasses
import math

import numpy as np
import pytest
import torch

from sd_cql.components.entities import Entities
from sd_cql.config.yaml_files import shipped
from sd_cql.datasets.buffers.offline import DecisionBuffer
from sd_cql.datasets.rewards import opening_returns
from sd_cql.experiment.settings.configure import configure
from sd_cql.learners.advantages import _Task, dataset_returns
from sd_cql.learners.optimisers import Muon, orthogonalised
from sd_cql.learners.probe import uniform_shares
from sd_cql.learners.relational import advantage_loss, reliability
from sd_cql.learners.returns import lambda_returns
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.action_scorer import Scores
from sd_cql.modules.layers.state_value import state_entities, usual_distance
from tests.training import (
    CPU,
    assert_same,
    losses_and_gradients,
    make_learner,
    random_episodes,
    train_on,
    whole_batch,
)


def relational(task="3m", **settings):
    return make_learner(task, algorithm="relational", **settings)


def logs(*rows):
    return torch.tensor(rows).log()


def constant(scorer, kinds, targets):
    scorer.forward = lambda features: Scores(kinds, targets)


def test_the_two_stages_share_out_only_what_is_available():
    scores = Scores(logs([1.0, 3, 4], [1, 3, 4]), logs([1.0, 2, 7], [1, 2, 7]))
    available = torch.tensor([[1, 1, 1, 0, 1], [1, 1, 0, 0, 0]], dtype=torch.bool)
    expected = [[1 / 8, 3 / 8, 1 / 16, 0, 7 / 16], [1 / 4, 3 / 4, 0, 0, 0]]
    torch.testing.assert_close(scores.log_softmax(available).flat().exp(), torch.tensor(expected))


def test_many_targets_do_not_lose_to_one_move_unless_its_advantage_says_so():
    agent, available = relational().agent, torch.tensor([[False, *[True] * 7, False]])
    constant(agent.clone, logs([1e-9, 1e-9, 0.4, 1e-9, 1e-9, 1e-9, 0.6]), logs([0.1, 0.12, 0.78]))
    constant(agent.advantages, torch.eye(7)[2:3], torch.zeros(1, 3))
    played = []
    for weight in (0, 0.4, 0.41):  # ln(0.6 / 0.4) is 0.405
        agent.advantage_weight.fill_(weight)
        played += agent.distribution(None, None, available)[0].best.tolist()
    assert played == [7, 7, 2]


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_ignore_order_blanks_and_a_doubling_of_both_teams(seed):
    clone = relational(focus_fire=seed % 2 == 0).agent.clone
    own, enemy, ally = whole_batch(random_episodes("3m", [6], seed)).tokens(
        relational().agent.extras
    )
    expected = clone(Entities(own, enemy, ally))
    grown = (torch.cat([each.flip(1), each, each[:, :1] * 0], dim=1) for each in (enemy, ally))
    found = clone(Entities(own, *grown))
    torch.testing.assert_close(found.kinds, expected.kinds)
    torch.testing.assert_close(found.targets[:, :3].flip(1), expected.targets)


@pytest.mark.parametrize(
    ("task", "focus_fire", "alike"),
    [("3m", True, True), ("3m", False, False), ("2s3z", True, False)],
)
def test_a_team_of_one_type_ranks_enemies_alike_from_anywhere(task, focus_fire, alike):
    agent = relational(task, focus_fire=focus_fire).agent
    own, enemy, ally = whole_batch(random_episodes(task, [6])).tokens(agent.extras)
    moved = enemy.clone()
    moved[..., 1:4] = torch.rand(3, generator=torch.Generator().manual_seed(0))
    here, there = (agent.clone(Entities(own, each, ally)).targets for each in (enemy, moved))
    assert torch.allclose(here, there) == alike


@pytest.mark.parametrize("task", ["1m", "1m_vs_4m", "2s3z", "cn-2"])
def test_training_and_play_agree_with_the_step_by_step_loop(task):
    agent, episodes = relational(task).agent, random_episodes(task, [4, 2], dead=0)
    episodes.avail_actions[:] = True
    batch = whole_batch(episodes)
    expected = Agent.values(agent, batch)
    torch.testing.assert_close(agent.values(batch), expected)
    available = torch.ones_like(expected, dtype=torch.bool)
    played = agent.distribution(batch.tokens(agent.extras), None, available)[0].best
    kinds = agent.clone(batch.tokens(agent.extras)).kinds
    assert played.clamp(max=kinds.shape[1] - 1).tolist() == kinds.argmax(1).tolist()


def one_step(actions, advantage):
    """Three marines that can all stop, go north or attack the first two enemies."""
    episodes = random_episodes("3m", [1], dead=0)
    episodes.avail_actions[:] = np.isin(np.arange(9), (1, 2, 6, 7))
    episodes.actions[0] = actions
    buffer = DecisionBuffer(episodes, CPU)
    buffer.attach_advantages(np.float32([advantage, 99]))
    (batch,) = buffer.batches(np.array([[0, 1]]))
    return batch


def test_the_losses_by_hand():
    learner = relational()
    # pi: stop 1/4, north 1/4, attack 1/2, and then the targets 1/4 and 3/4.
    constant(learner.agent.clone, logs(*[[1.0, 1, 1, 1, 1, 1, 2]] * 3), logs(*[[1.0, 3, 9]] * 3))
    # A: stop 0, north 4, and the attacks 1 + 7 and 1 - 1. Its mean under pi is 2.
    kinds, targets = torch.tensor([[5.0, 0, 4, 5, 5, 5, 1]] * 3), torch.tensor([[7.0, -1, 5]] * 3)
    constant(learner.agent.advantages, kinds, targets)
    losses = learner.losses(one_step([2, 6, 7], advantage=3))
    cloning = -math.log(1 / 4 * 1 / 8 * 3 / 8) / 3
    error = ((4 - 2) + (8 - 2) + (0 - 2) - 3) ** 2
    expected = {"bc_loss": cloning, "advantage_loss": error, "loss": cloning + error}
    assert {name: float(losses[name]) for name in expected} == pytest.approx(expected)


def test_an_offset_of_all_actions_leaves_the_advantage_loss_alone():
    batch, generator = one_step([1, 2, 6], 0.5), torch.Generator().manual_seed(0)
    values, logits = torch.randn(2, 3, 9, generator=generator)
    losses = [advantage_loss(batch, values + k, logits.log_softmax(1)) for k in (0, 7)]
    torch.testing.assert_close(*losses)


def test_skipping_the_next_step_and_splitting_a_draw_change_nothing():
    learner, buffer = relational(), DecisionBuffer(random_episodes("3m", [5, 7]), CPU)
    buffer.attach_advantages(np.linspace(-1, 1, 14, dtype=np.float32))
    drawn = buffer.sample(np.random.default_rng(0), 9)
    (whole,), parts = buffer.batches(drawn), buffer.batches(drawn, token_limit=50)
    plain = dataclasses.replace(whole, active=whole.avail_actions[..., 1:].any(-1).numpy())
    assert len(parts) > 1
    assert_same(losses_and_gradients(learner, parts), losses_and_gradients(learner, [plain]))


def test_an_episode_is_scored_by_those_that_open_like_it():
    episodes = random_episodes("3m", [2] * 13)
    episodes.actions[0::3] = np.repeat([1, 2, 3], [5, 7, 1])[:, None]
    episodes.actions[1::3] = np.repeat([1, 1, 2, 1], [5, 5, 2, 1])[:, None]
    episodes.reward[:] = 0
    episodes.reward[0::3] = [0, 0, 0, 0, 10, *[10] * 5, 3, 3, 12]
    assert opening_returns(episodes).tolist() == [*[2] * 5, *[10] * 5, 8, 8, 6]
    lucky = [
        (
            DecisionBuffer(episodes, CPU, share).sample(np.random.default_rng(0), 500, 5)[:, 0] == 4
        ).sum()
        for share in (0, 0.5)
    ]
    assert lucky[0] > 50 > 5 > lucky[1]


def test_the_uniform_share_by_hand():
    policy = Scores(logs([0.1, 0.2, 0.7], [0.5, 0.5, 1e-9], [1, 1e-9, 1e-9]), torch.zeros(3, 1))
    available = torch.tensor([[1, 1, 1], [1, 1, 0], [1, 0, 0]], dtype=torch.bool)
    assert uniform_shares(policy, available).tolist() == pytest.approx([3 * 0.1, 2 * 0.5])


@pytest.mark.parametrize(("epsilon", "weight"), [(0, 0), (0.02, 0), (0.4, 30)])
def test_it_fits_advantages_only_on_data_that_explores(epsilon, weight):
    episodes, generator = random_episodes("3m", [20] * 40, dead=0), np.random.default_rng(0)
    episodes.avail_actions[..., 1:] = True
    explores = generator.random(episodes.actions.shape) < epsilon
    episodes.actions[:] = np.where(explores, generator.integers(1, 9, explores.shape), 4)
    learner = train_on(episodes, "relational", probe_steps=40, critic_steps=5, t_max=1)
    assert learner.reports["probe"]["exploration"]["3m"] == pytest.approx(epsilon * 5 / 8, abs=0.1)
    assert ("critic" in learner.reports) == (not weight)
    assert (learner.return_weighting == 0) == bool(weight)


@pytest.mark.parametrize(
    ("slope", "count", "expected"), [(0.8, 100, 0.8), (2, 100, 1), (0.4, 100, 0), (0.8, 8, 0)]
)
def test_the_reliability_of_advantages_by_hand(slope, count, expected):
    predicted = torch.tensor([1.0, -1]).repeat(count // 2)
    assert reliability(predicted, slope * predicted) == pytest.approx(expected)


def test_advantages_that_are_noise_do_not_count_in_play(capsys):
    episodes = random_episodes("3m", [5] * 30, dead=0)
    short = {"probe_steps": 1, "critic_steps": 5, "t_max": 60, "min_exploration": 0}
    learner = train_on(episodes, "relational", **short)
    assert learner.reports["train"] == {"advantage_weight": 0}
    assert "so the policy is a clone" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(3))
def test_returns_over_a_dataset_match_those_over_a_batch(seed):
    episodes = random_episodes("3m", [1, 6, 3], seed, cut_short=[seed])
    values = np.random.default_rng(seed).normal(size=13).astype(np.float32)
    rows = episodes.step_rows
    expected = lambda_returns(whole_batch(episodes), torch.from_numpy(values[rows + 1]), 0.9, 0.6)
    assert dataset_returns(episodes, values, 0.9, 0.6)[rows] == pytest.approx(expected, abs=1e-5)


def test_a_later_team_gets_no_credit_for_being_later():
    """The second hundred episodes earn 5 more, and every other episode earns 1 more."""
    episodes = random_episodes("3m", [1] * 200)
    episodes.state[:] = episodes.state[0]
    episodes.reward[::2] = 5 * (np.arange(200) >= 100) + np.arange(200) % 2
    short = {"probe_steps": 1, "critic_steps": 300, "t_max": 1, "normalise_rewards": False}
    learner = train_on(episodes, "relational", min_exploration=0, **short)
    advantages = learner._critic.advantages(0, episodes)
    assert advantages[::2] == pytest.approx([-1, 1] * 100, abs=0.3)


def test_the_critic_reads_distances_in_any_unit():
    episodes = random_episodes("3m", [8])
    layout, state = episodes.layout, torch.from_numpy(episodes.state)
    small, large = (
        state_entities(layout, each, usual_distance(layout, each)) for each in (state, 50 * state)
    )
    torch.testing.assert_close(small[0][..., -3:], large[0][..., -3:])
    assert small[1][..., -3:].std() > 0.1


@pytest.mark.parametrize("algorithm", ["relational", "sd_cql_e2e"])
def test_one_recipe_serves_every_task_set(algorithm):
    own = ("task_set", "train_tasks", "test_tasks", "train_tasks_data_quality")
    battles = [
        name
        for name in shipped("task_sets")
        if name.startswith(("toy", "marine", "stalker", "terran", "protoss", "zerg"))
    ]
    first, *others = (
        configure(algorithm, None, {"task_set": name, "seed": 1, "budget": "cpu"}).to_dict()
        | dict.fromkeys(own)
        for name in battles
    )
    assert all(each == first for each in others)


@pytest.mark.parametrize("shape", [(8, 20), (24, 9)])
def test_orthogonalising_keeps_the_directions_and_evens_out_their_sizes(shape):
    matrices = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    sizes = left.mT @ orthogonalised(1e-3 * matrices) @ right.mT
    torch.testing.assert_close(sizes, torch.eye(min(shape)).expand_as(sizes), atol=0.35, rtol=0)


def test_muon_steps_as_torch_does_on_matrices_and_as_adam_on_the_rest():
    def trained(*optimisers):
        generator = torch.Generator().manual_seed(0)
        weights = [torch.ones(shape, requires_grad=True) for shape in ((8, 12), (5,))]
        made = [make(weights) for make in optimisers]
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn(weight.shape, generator=generator)
            for optimiser in made:
                optimiser.step()
        return weights

    ours = trained(lambda weights: Muon(weights, 0.1, weight_decay=0.2))
    theirs = trained(
        lambda weights: torch.optim.Muon(
            weights[:1], 0.1, 0.2, 0.9, adjust_lr_fn="match_rms_adamw"
        ),
        lambda weights: torch.optim.AdamW(weights[1:], 0.1, weight_decay=0.2),
    )
    torch.testing.assert_close(ours[0], theirs[0], atol=4e-3, rtol=0)  # theirs is in bfloat16
    torch.testing.assert_close(ours[1], theirs[1])


def test_a_final_state_unlike_any_other_does_not_inflate_the_critics_targets():
    episodes = random_episodes("3m", [4] * 8, cut_short=range(8), dead=0)
    task = _Task(episodes, range(1), 1.0, relational())
    is_final = torch.arange(40) % 5 == 4
    task.values = lambda critic, rows: torch.where(is_final[rows], 1e6, rows % 5)
    assert task.all_values(None).tolist() == [0, 1, 2, 3, 3] * 8
