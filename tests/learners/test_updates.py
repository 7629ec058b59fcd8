"""What each loss trains, and how rounds, schedules and targets advance."""

import copy

import pytest
import torch

from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.runners.updates import build_learner, update_once
from tests.training import CPU, losses_and_gradients, make_learner, random_episodes, whole_batch


def buffers(*tasks):
    return [OfflineBuffer(random_episodes(task, [3, 2, 4]), CPU) for task in tasks]


def trained_by(learner, loss):
    """The networks that get a gradient from one of the learner's losses."""
    learner.zero_grad()
    learner.losses(whole_batch(random_episodes("3m", [4, 3])))[loss].backward()
    names = [name for name, weight in learner.named_parameters() if weight.grad is not None]
    return {name.removeprefix("agent.").split(".")[0] for name in names}


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("stop_gradient", [True, False])
def test_the_stop_gradient_leaves_the_encoder_to_reconstruction(tuned, stop_gradient):
    learner = make_learner(tuned=tuned, stop_gradient=stop_gradient)
    below = set() if stop_gradient else {"encoder", "skill"}
    assert trained_by(learner, "reconstruction_loss") == {"encoder", "skill", "decoder"}
    assert trained_by(learner, "td_loss") == {"heads", "mixer"} | below
    assert trained_by(learner, "cql_loss") == {"heads", "mixer"} | below
    assert trained_by(learner, "bc_loss") == {"heads"} | below


def test_the_stages_of_odis_train_separate_networks():
    discovery = {"state_encoder", "skill_head", "action_decoder", "skill_embedding", "head"}
    assert trained_by(make_learner(algorithm="odis"), "loss") == discovery
    choice = {"observation_encoder", "skill_values", "mixer"}
    assert trained_by(make_learner(algorithm="odis", step=0), "loss") == choice


def test_the_second_stage_of_odis_leaves_the_first_one_alone():
    learner, data = make_learner(algorithm="odis", pretrain_steps=3), buffers("3m")
    while learner.pretraining:
        update_once(learner, data)
    before = copy.deepcopy(learner.agent)
    update_once(learner, data)
    assert torch.equal(learner.agent.head.linear.weight, before.head.linear.weight)
    moved = learner.agent.skill_values.bias - before.skill_values.bias
    assert moved.abs().max().item() == pytest.approx(learner.config.lr, rel=1e-3)  # Adam's first


@pytest.mark.parametrize("algorithm", ["sd_cql", "sd_cql_no_bc_sd", "bc_r", "updet", "stairs"])
def test_every_weight_gets_a_gradient(algorithm):
    learner = make_learner(algorithm=algorithm)
    _, gradients = losses_and_gradients(learner, [whole_batch(random_episodes("3m", [12, 7]))])
    trainable = {name for name, weight in learner.named_parameters() if weight.requires_grad}
    assert {name for name, gradient in gradients.items() if gradient.any()} == trainable


@pytest.mark.parametrize(
    ("algorithm", "settings", "steps", "optimiser_steps"),
    [
        ("sd_cql", {}, 3, 1),
        ("sd_cql", {"step_unit": "round"}, 1, 1),
        ("odis", {"step": 0}, 3, 1),
        ("bc_t", {}, 3, 3),
        ("updet", {}, 3, 3),
        ("stairs", {}, 3, 3),
        ("hissd", {}, 3, 7),
    ],
)
def test_how_a_round_of_three_tasks_is_counted(algorithm, settings, steps, optimiser_steps):
    learner = make_learner(algorithm=algorithm, train_tasks="2m,3m,4m", **settings)
    calls = []
    learner.optimisers["main"].register_step_post_hook(lambda *_: calls.append(1))
    update_once(learner, buffers("2m", "3m", "4m"))
    assert learner.step == steps
    assert len(calls) == optimiser_steps


def test_a_round_minimises_the_sum_over_tasks():
    learner = make_learner(algorithm="bc_t", update_unit="round", grad_norm_clip=1e6)
    batches = [whole_batch(random_episodes(task, [3, 4])) for task in ("2m", "5m")]
    parts = [losses_and_gradients(learner, [batch])[1] for batch in batches]
    learner.descend = lambda: None  # which would drop the gradients
    learner.zero_grad()
    learner.update([batches])
    for name, weight in learner.named_parameters():
        torch.testing.assert_close(weight.grad, parts[0][name] + parts[1][name])


def test_targets_are_copied_after_the_round_that_passes_the_interval():
    learner = make_learner(train_tasks="2m,3m", target_update_interval=5)
    data, copies = buffers("2m", "3m"), []
    for _ in range(6):
        update_once(learner, data)
        if torch.equal(learner.target_mixer.first_bias.bias, learner.mixer.first_bias.bias):
            assert torch.equal(learner.target_agent.skill.weight, learner.agent.skill.weight)
            copies.append(learner.step)
    assert copies == [6, 10]


def rate(learner):
    return learner.learning_rates(learner.stage)["main"]


def test_the_cosine_schedule():
    chosen = {"t_max": 1000, "lr": 0.4, "lr_schedule": "cosine"}
    rates = [rate(make_learner(step=step, **chosen)) for step in (0, 500, 1000)]
    assert rates == pytest.approx([0.4, 0.2, 0])
    assert rate(make_learner(t_max=100, lr=0.4, step=50, lr_schedule="constant")) == 0.4


@pytest.mark.parametrize("tasks", [["3m"], ["3m", "4m", "5m"]])
def test_the_inverse_square_root_schedule_counts_rounds(tasks):
    learner, rates = make_learner(t_max=800 * len(tasks), lr=0.4, train_tasks=tasks), []
    for rounds in (0, 400, 800):
        learner.step = rounds * len(tasks)
        rates.append(rate(learner))
    assert rates == pytest.approx([0.4, 0.2 / 2, 0])
    assert rate(make_learner(t_max=100, lr=0.4, step=50)) == pytest.approx(0.2)


def test_each_stage_of_odis_has_its_own_cosine():
    chosen = {"t_max": 100, "pretrain_steps": 40, "lr": 0.4, "lr_schedule": "cosine"}
    learner, rates = make_learner(algorithm="odis", **chosen), []
    for learner.step in (-40, -20, -1, 0, 50):
        rates.append(rate(learner))
    assert rates == pytest.approx([0.4, 0.2, 0, 0.4, 0.2], abs=1e-3)


def test_every_loss_of_sd_cql_e2e_reaches_the_encoder():
    learner = make_learner(algorithm="sd_cql_e2e")
    for loss in ("td_loss", "cql_loss", "bc_loss", "reconstruction_loss"):
        assert "encoder" in trained_by(learner, loss)
    assert 0 < learner.settings.bc_weight < 1
    assert learner.settings.cql_weight > 0


@pytest.mark.parametrize("algorithm", ["sd_cql", "bc_t", "odis", "stairs"])
def test_the_same_seed_gives_the_same_weights(algorithm):
    data = buffers("2m", "3m")

    def weights(seed):
        config = make_learner(algorithm=algorithm, seed=seed, train_tasks="2m,3m").config
        torch.seed()  # nothing may depend on the global generator
        learner = build_learner(config, random_episodes("3m", [1]).layout.family, CPU)
        for _ in range(2):
            update_once(learner, data)
        return torch.nn.utils.parameters_to_vector(learner.parameters())

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))
