"""Layers and kernels against numbers worked out by hand, and against PyTorch."""

import sys
from functools import cache
from math import e

import pytest
import torch

from sd_cql.components.entities import Entities, Extras, observation_tokens
from sd_cql.components.tensors import NO_ACTION, sample_available
from sd_cql.envs.lookup import find_task
from sd_cql.modules import kernels
from sd_cql.modules.layers.packed import add_and_normalise, attend
from sd_cql.modules.layers.state_encoder import StateEncoder
from sd_cql.modules.layers.value_heads import TiedHead
from tests.training import (
    assert_same,
    losses_and_gradients,
    make_learner,
    random_episodes,
    whole_batch,
)


def test_tokens_of_one_observation():
    layout = find_task("2m").layout  # 4 move flags, 2 enemies of 5, 1 ally of 5, own health
    obs = torch.arange(20.0).expand(2, 20)
    previous, agents, returns = torch.tensor([[7, NO_ACTION], [0, 1], [9, 8]])
    own, enemy, ally = observation_tokens(layout, Extras(2, True), obs, previous, agents, returns)
    assert own[0, 0].tolist() == [0, 1, 2, 3, 19, 0, 0, 0, 0, 0, 0, 1, 0, 1, 9]
    assert own[1, 0].tolist() == [0, 1, 2, 3, 19, 0, 0, 0, 0, 0, 0, 0, 1, 0, 8]
    assert enemy[0].tolist() == [[4, 5, 6, 7, 8, 0], [9, 10, 11, 12, 13, 1]]
    assert ally[0].tolist() == [[14, 15, 16, 17, 18]]


def test_the_tied_head_scores_an_attack_by_its_mean_output():
    head = TiedHead(find_task("2m").layout.family, width=1)
    head.linear.load_state_dict({"weight": torch.arange(6.0)[:, None], "bias": torch.ones(6)})
    own, enemy = torch.tensor([[[2.0]]]), torch.tensor([[[4.0], [-2]]])
    assert head(Entities(own, enemy, enemy), None).tolist() == [[1, 3, 5, 7, 9, 11, 11, -4]]


def test_the_state_encoder():
    encoder = StateEncoder(1, 1, width=1, attention_width=4)
    for name, weight in encoder.named_parameters():
        weight.detach().fill_(name.endswith("weight"))
    entities, attention = encoder(torch.tensor([[[1.0]]]), torch.tensor([[[0.0]]]))
    assert entities.flatten().tolist() == [1, 0]
    # The ally's score for itself is 4 / sqrt(4); all others are 0.
    expected = [e**2 / (1 + e**2), 1 / (1 + e**2), 0.5, 0.5]
    assert attention.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("tuned", [True, False])
def test_the_attention_mixer(tuned):
    mixer = make_learner("2m", tuned=tuned).mixer.requires_grad_(False)
    for weight in mixer.parameters():
        weight.zero_()
    mixer.first_weight.output.bias.fill_(-2)
    mixer.first_bias.bias.fill_(1)
    mixer.second_weight.output.bias.fill_(-1 / 32)
    mixer.state_value.output.bias.fill_(10)
    batch = whole_batch(random_episodes("2m", [1]))
    mixed = mixer(torch.tensor([[[1.0, -1], [2, -1]]]), batch, batch.steps)
    assert mixed[0].tolist() == pytest.approx([2 * 3 + 1 + 10, e ** (2 * -2 + 1) - 1 + 10])


@pytest.mark.parametrize("seed", range(3))
def test_the_team_value_never_falls_when_an_agents_rises(seed):
    batch = whole_batch(random_episodes("5m_vs_6m", [9], seed))
    values = torch.randn(9, 5, 20, generator=torch.Generator().manual_seed(seed)).requires_grad_()
    make_learner(seed=seed).mixer(values, batch, batch.steps).sum().backward()
    assert (values.grad >= 0).all()
    assert values.grad.any()


def test_sampled_actions_are_uniform_over_the_available_ones():
    available = torch.tensor([[False, True, False, True, True], [True] + [False] * 4])
    drawn = sample_available(available, 30_000, torch.Generator().manual_seed(0))
    shares = (drawn[0].bincount() / 30_000).tolist()
    assert shares == pytest.approx([0, 1 / 3, 0, 1 / 3, 1 / 3], abs=0.01)
    assert available.gather(1, drawn).all()


def assert_kernel_matches(function, shapes, scale, seed):
    """Kernels take float32 only, so in float64 the same function runs in PyTorch."""
    results = []
    for dtype in (torch.float32, torch.float64):
        generator = torch.Generator().manual_seed(seed)
        inputs = [scale * torch.randn(shape, generator=generator) for shape in shapes]
        inputs = [each.to(dtype).requires_grad_() for each in inputs]
        output = function(*(each.clone() for each in inputs))
        output.backward(torch.randn(output.shape, generator=generator).to(dtype))
        results.append([output.detach(), *(each.grad for each in inputs)])
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).abs().max() <= 2e-4 * expected.abs().max()


@pytest.mark.parametrize("scale", [0.01, 1, 2])
@pytest.mark.parametrize(("task", "kinds"), [("3m", 1), ("7m_vs_8m", 2), ("8m", 3), ("20m", 3)])
def test_the_attention_kernel(task, kinds, scale):
    packing = whole_batch(random_episodes(task, [3, 1])).packing
    rows = sum(packing.sizes[:kinds]), sum(packing.sizes), len(packing.members)

    def function(queries, tokens, history):
        return attend(queries, tokens, packing, history)

    assert_kernel_matches(function, [(count, 64) for count in rows], scale, seed=kinds)


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_the_norm_and_mixing_kernels(scale):
    assert_kernel_matches(add_and_normalise, [(7, 64), (7, 64), (2, 64)], scale, seed=0)
    shapes = [(4, 3, 11), (4, 3, 32), (4, 32), (4, 32)]
    assert_kernel_matches(make_learner().mixer.mix, shapes, scale, seed=0)


def test_a_broken_numba_leaves_the_torch_path(monkeypatch, caplog):
    batches = [whole_batch(random_episodes("3m", [4, 2]))]
    compiled = losses_and_gradients(make_learner(), batches)
    assert kernels.find_kernel("norm", torch.zeros(1, 64))
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(kernels, "_kernels", cache(kernels._kernels.__wrapped__))
    assert_same(losses_and_gradients(make_learner(), batches), compiled)
    assert kernels.find_kernel("norm", torch.zeros(1, 64)) is None
    assert caplog.text.count("the compiled kernels cannot be loaded") == 1


def test_the_slow_history_of_stairs_changes_every_fifth_step():
    agent = make_learner("2m", algorithm="stairs").agent
    features = whole_batch(random_episodes("2m", [1], dead=0)).tokens(agent.extras)
    history, changes = torch.zeros(2, agent.hidden_size), []
    for time in range(12):
        previous, (_, history) = history, agent(features, history)
        assert not torch.equal(history[:, 64:128], previous[:, 64:128]) or time > 3
        if not torch.equal(history[:, :64], previous[:, :64]):
            changes.append(time)
    assert changes == [0, 5, 10]


def test_a_hidden_token_changes_nothing_but_its_own_attack_value():
    agent = make_learner("2m", algorithm="stairs").agent
    features = whole_batch(random_episodes("2m", [1], dead=0)).tokens(agent.extras)
    moved = features._replace(enemy=features.enemy + torch.tensor([[0.0], [1]]))
    history, hidden = torch.zeros(2, agent.hidden_size), torch.tensor([[0, 0, 1, 0]] * 2).bool()
    before, after = (agent(each, history, hidden)[0] for each in (features, moved))
    assert torch.isclose(before, after).all(0).tolist() == [True] * 7 + [False]
