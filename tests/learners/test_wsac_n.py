"""WSAC-N and its cloning baseline: losses by hand, fast paths against plain ones, and learning."""

from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
import torch
from torch import nn

from sd_cql.controllers.policy import AgentPolicy
from sd_cql.datasets.buffers.offline import StepBuffer
from sd_cql.envs.four_rooms.environment import RoomsEnvironment
from sd_cql.envs.four_rooms.mazes import Maze
from sd_cql.envs.four_rooms.tasks import FAMILY
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from sd_cql.experiment.settings.configure import configure
from sd_cql.modules.layers.ensemble import Ensemble, EnsembleSettings
from sd_cql.modules.layers.images import Images
from sd_cql.runners.episode_runner import play
from sd_cql.runners.updates import build_learner, update_once
from tests.training import CPU, assert_same, losses_and_gradients, whole_batch

SHORT = replace(find_task("train"), mazes=(Maze((1, 1), 1, (2, 1), (0, 0, 0, 0)),))  # left, forward
ENTROPY = 1.5 * log(2)  # of (1/2, 1/4, 1/4)


def learner_of(algorithm, **settings):
    small = {"seed": 0, "hidden_dim": 16, "conv_channels": 3}
    small |= {} if algorithm == "bc" else {"n_critics": 2}
    return build_learner(configure(algorithm, "four_rooms", small | settings), FAMILY, CPU)


def always(network, outputs):
    """Make each member give these outputs, whatever it sees."""
    weight, bias = network.layers[-1]
    weight.data.zero_()
    bias.data.copy_(torch.tensor(outputs).view_as(bias))


def figures_of(learner):
    """On the expert's two steps of SHORT."""
    batches = StepBuffer(generate(SHORT, "expert", 1)[0], CPU).batches(np.array([0, 1]))
    losses, gradients = losses_and_gradients(learner, batches)
    return {name: float(value) for name, value in losses.items()}, gradients


def by_hand(algorithm, **settings):
    learner = learner_of(algorithm, gamma=0.5, entropy_weight=2, **settings)
    always(learner.agent.network, [log(2), 0, 0])
    always(learner.critics, [[1.0, 4, 0], [3, 2, 2]])  # the least: 1, 2, 0
    always(learner.target_critics, [[2.0, 6, 2], [4, 4, 4]])  # the least: 2, 4, 2; deviation 2**0.5
    return learner


@pytest.mark.parametrize(
    ("algorithm", "settings", "weight"),
    [
        ("wsac_n", {}, 1 / (1 + exp(0.1 * 2**0.5)) + 0.5),
        ("wsac_n", {"weight_temperature": 1000}, 0.5),
        ("sac_n", {}, 1),
    ],
)
def test_the_three_losses(algorithm, settings, weight):
    figures, gradients = figures_of(by_hand(algorithm, **settings))
    target = 0.5 * (2 / 2 + 4 / 4 + 2 / 4 + 2 * ENTROPY)  # of the first step; the second's is 1
    critic = weight * ((1 - target) ** 2 + (3 - target) ** 2 + (0 - 1) ** 2 + (2 - 1) ** 2) / 2
    actor = -(1 / 2 + 2 / 4 + 0 / 4) - 2 * ENTROPY
    assert figures == pytest.approx(
        {"critic_loss": critic, "actor_loss": actor, "q_mean": 1.5, "confidence_weight": weight}
        | {
            "entropy": ENTROPY,
            "entropy_weight": 2,
            "loss": critic + actor + log(2) * (ENTROPY + 1),
        },
        rel=1e-5,
    )
    # No loss reaches another's part.
    assert gradients["log_alpha"] == pytest.approx(ENTROPY + 1)
    errors = torch.tensor([[[1 - target, 0, -1]], [[3 - target, 0, 1]]])
    torch.testing.assert_close(gradients["critics.biases.3"], weight * errors)
    policy = torch.tensor([0.5, 0.25, 0.25])
    costs = 2 * policy.log() - torch.tensor([1, 2, 0])
    torch.testing.assert_close(gradients["agent.network.biases.3"][0, 0], policy * (costs - actor))


def test_the_weight_is_that_of_an_action_drawn_from_the_policy():
    learner = by_hand("wsac_n", weight_temperature=1000, batch_size=2000)
    always(learner.target_critics, [[0.0, 0, 0], [0, 0, 9]])  # doubted, and drawn one time in four
    figures = update_once(learner, [StepBuffer(generate(SHORT, "expert", 1)[0], CPU)])
    assert figures["confidence_weight"] == pytest.approx(1 - 0.5 / 4, abs=0.015)


@pytest.mark.parametrize(("target", "change"), [(-1, -0.1), (1.08, 0.1), (None, 0)])
def test_an_update_moves_the_entropy_weight_and_the_target_critics(target, change):
    learner = by_hand("wsac_n", target_entropy=target, lr=0.1, target_update_rate=0.25)
    before = learner.target_critics.biases[-1].clone()
    update_once(learner, [StepBuffer(generate(SHORT, "expert", 1)[0], CPU)])
    assert learner.log_alpha.item() == pytest.approx(log(2) + change)
    expected = 0.75 * before + 0.25 * learner.critics.biases[-1]
    torch.testing.assert_close(learner.target_critics.biases[-1], expected)


def test_the_entropy_weight_the_actor_and_the_critics_step_in_turn():
    learner = by_hand("wsac_n", lr=0.1)
    metrics = update_once(learner, [StepBuffer(generate(SHORT, "expert", 1)[0], CPU)])
    # Adam's first step lowers log alpha by the learning rate, before the actor's loss is taken.
    assert metrics["actor_loss"] == pytest.approx(-1 - 2 * exp(-0.1) * ENTROPY)
    counts = [[int(e["step"]) for e in each.state.values()] for each in learner.optimisers.values()]
    assert counts == [[1] * 8, [1] * 8, [1]]


def test_the_cloning_loss():
    learner = learner_of("bc")
    always(learner.agent.network, [7 + log(2), 7, 7])
    cloning, penalty = (log(2) + log(4)) / 2, (log(2) ** 2 + 2 * log(4) ** 2) / 3
    expected = {"loss": cloning + 0.5 * penalty, "bc_loss": cloning, "action_accuracy": 0.5}
    assert figures_of(learner)[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("encoder", ["mlp", "conv"])
@pytest.mark.parametrize("algorithm", ["wsac_n", "bc"])
@pytest.mark.parametrize("brightness", [1, 0.5])
def test_tuned_and_plain_paths_agree_in_losses_and_gradients(algorithm, encoder, brightness):
    episodes = generate(find_task("train"), "suboptimal", 4)[0]
    episodes.obs[...] *= brightness  # a user's data need not be binary
    buffer = StepBuffer(episodes, CPU)
    batches = buffer.batches(buffer.sample(np.random.default_rng(0), 50))
    assert (len(Images.distinct(batches[0].obs[:, 0]).pixels) < 50) == (brightness == 1)
    learners = (learner_of(algorithm, encoder=encoder, tuned=tuned) for tuned in (True, False))
    assert_same(*(losses_and_gradients(each, batches) for each in learners))


@pytest.mark.parametrize("encoder", ["mlp", "conv"])
def test_each_member_of_an_ensemble_is_a_network_of_its_own(encoder):
    torch.manual_seed(0)
    settings = EnsembleSettings(encoder=encoder, conv_channels=5, hidden_dim=7, hidden_layers=2)
    ensemble, pixels = Ensemble(3, FAMILY, settings), torch.randn(6, 324)
    for member, outputs in enumerate(ensemble(Images(pixels))):
        hidden, own = pixels.view(6, 4, 9, 9), slice(5 * member, 5 * member + 5)
        for layer in ensemble.convolutions:
            padded = nn.functional.pad(hidden, (1, 1, 1, 1), mode="circular")
            hidden = nn.functional.conv2d(padded, layer.weight[own], layer.bias[own]).relu()
        hidden = hidden.permute(0, 2, 3, 1).flatten(1) if encoder == "conv" else pixels
        for weight, bias in ensemble.layers:
            matrix = weight[member] if weight.ndim == 3 else weight.chunk(3, dim=1)[member]
            hidden = (expected := hidden @ matrix + bias[member]).relu()
        torch.testing.assert_close(outputs, expected)


def test_the_agent_scores_a_batch_as_it_does_in_play():
    agent = learner_of("bc").agent
    batch = whole_batch(generate(find_task("train"), "expert", 3)[0])
    played = agent(batch.tokens(agent.extras), torch.empty(0))[0]
    torch.testing.assert_close(agent.values(batch), played)


def test_wsac_n_finds_the_shortest_way_in_random_walks():
    settings = {"lr": 0.002, "gamma": 0.7, "target_update_rate": 0.2, "hidden_layers": 1}
    settings |= {"hidden_dim": 64, "batch_size": 64, "entropy_weight": 0.12, "target_entropy": None}
    learner = learner_of("wsac_n", **settings)
    episodes = generate(SHORT, "random", 30)[0]
    buffer = StepBuffer(episodes.select(np.flatnonzero(episodes.lengths < 20)), CPU)
    for _ in range(200):
        update_once(learner, [buffer])
    assert play(RoomsEnvironment(SHORT, 1), AgentPolicy(learner.agent, FAMILY)).lengths == [2]
