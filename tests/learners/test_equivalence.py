"""The tuned path against the plain one, and what must not change a loss."""

import dataclasses

import numpy as np
import pytest
import torch

from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.datasets.formats.reading import select
from sd_cql.envs.lookup import find_task
from sd_cql.learners.optimisers import Optimiser
from tests.training import (
    CPU,
    assert_same,
    losses_and_gradients,
    make_learner,
    random_episodes,
    whole_batch,
)

EVERY_LOSS = [
    {"stop_gradient": False},
    {"reconstruction": "change"},
    *({"algorithm": name} for name in ("sd_cql_no_sd", "bc_t", "updet", "odis", "stairs")),
    {"algorithm": "bc_r", "agent_id_bits": 3},
    {"algorithm": "qmix"},
    {"algorithm": "sd_cql_plus"},
    {"algorithm": "relational"},
    {"algorithm": "odis", "step": 0},
    {"algorithm": "cfcql", "step": 0},
    {"algorithm": "hissd"},
]
CASES = [
    ("cn-2", {"stop_gradient": False}),
    ("3m", {}),
    ("3m", {"stop_gradient": False}),
    ("1m", {"stop_gradient": False}),
    ("1m_vs_4m", {"stop_gradient": False}),
    ("4m_vs_1m", {"stop_gradient": False, "cql_estimator": "mean"}),
    ("2s3z", {"stop_gradient": False, "target_encoder": True, "agent_id_bits": 4}),
    ("8m", {"stop_gradient": False, "feed_forward_dim": 256}),
    ("terran_4_vs_2", {"stop_gradient": False}),
    ("2m_vs_1z", {"stop_gradient": False}),
    ("27m_vs_30m", {"stop_gradient": False}),
    # Sizes that the kernels leave to PyTorch.
    ("5m_vs_6m", {"stop_gradient": False, "entity_embed_dim": 24, "mixing_embed_dim": 8}),
    ("3m", {"stop_gradient": False, "feed_forward_dim": 40}),
    ("3m", {"algorithm": "updet", "entity_embed_dim": 24, "mixer": "sum"}),
    *((task, each) for each in EVERY_LOSS[1:] for task in ("1m", "2s3z", "cn-3", "terran_3_vs_2")),
]


def both_paths(task, episodes, settings, device=CPU):
    tuned = make_learner(task, device, **settings)
    plain = make_learner(task, device, tuned=False, **settings)
    results = [
        losses_and_gradients(each, [whole_batch(episodes, device)]) for each in (tuned, plain)
    ]
    return results[0], [{name: value.cpu() for name, value in part.items()} for part in results[1]]


@pytest.mark.parametrize(("task", "settings"), CASES)
def test_tuned_and_plain_paths_agree_in_losses_and_gradients(task, settings):
    episodes = random_episodes(task, [5, 1, 8, 3], cut_short=[2, 3])
    assert_same(*both_paths(task, episodes, settings))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("task", "settings"), CASES)
def test_the_paths_agree_on_a_gpu(task, settings):
    episodes = random_episodes(task, [5, 1, 8, 3], cut_short=[2, 3])
    assert_same(*both_paths(task, episodes, settings, torch.device("cuda")))


def test_the_paths_agree_on_real_episodes(reference_data):
    folder, task = reference_data / "dataset", find_task("3m")
    episodes = select(folder, task, "medium", size=12, run_name=None, rng=None).read()
    assert_same(*both_paths("3m", episodes, {"stop_gradient": False}))


@pytest.mark.parametrize(("lengths", "dead"), [([1], 0), ([1, 1], 0.9), ([2], 1)])
@pytest.mark.parametrize("settings", EVERY_LOSS)
def test_the_paths_agree_on_tiny_batches(lengths, dead, settings):
    episodes = random_episodes("2m", lengths, dead=dead)
    tuned, plain = both_paths("2m", episodes, settings)
    assert tuned[0]["loss"].isfinite()
    assert_same(tuned, plain)


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("settings", EVERY_LOSS)
def test_padding_changes_no_loss(tuned, settings, monkeypatch):
    """Alone in its batch an episode has no padding; beside a long one it has much."""
    # Noise is drawn in an order that depends on the batch, so here there is none.
    monkeypatch.setattr(torch, "rand", lambda *shape, **_: torch.empty(*shape).fill_(0.5))
    # Rounding can move a unit across ReLU's kink, where the gradient jumps. SiLU has none.
    monkeypatch.setattr(torch.Tensor, "relu", torch.nn.functional.silu)
    buffer = OfflineBuffer(random_episodes("3m", [2, 14, 1, 5], cut_short=[0]), CPU)
    learner = make_learner(tuned=tuned, **settings)
    apart = buffer.batches(np.arange(4), token_limit=1)
    assert len(apart) == 4
    assert_same(
        losses_and_gradients(learner, buffer.batches(np.arange(4))),
        losses_and_gradients(learner, apart),
    )


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("settings", EVERY_LOSS)
def test_dead_agents_and_unplayed_actions_change_no_loss(tuned, settings):
    episodes = random_episodes("3m", [4, 6], cut_short=[1])
    finals = episodes.starts + episodes.lengths
    actions, obs = episodes.actions.copy(), episodes.obs.copy()
    actions[finals] = episodes.avail_actions[finals].argmax(-1)
    dead = episodes.avail_actions[..., 0]
    # A death's own observation is a reconstruction target; later ones are nothing.
    long_dead = dead & np.roll(dead, 1, axis=0)
    assert long_dead.any()
    obs[long_dead] = 7
    changed = dataclasses.replace(episodes, actions=actions, obs=obs)
    learner = make_learner(tuned=tuned, **settings)
    assert_same(
        losses_and_gradients(learner, [whole_batch(changed)]),
        losses_and_gradients(learner, [whole_batch(episodes)]),
    )


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize(("seed", "algorithm"), [*enumerate(["sd_cql", "bc_r", "odis", "stairs"])])
def test_reordering_enemies_reorders_only_the_attack_values(tuned, seed, algorithm):
    episodes = random_episodes("3m_vs_5m", [6, 4], seed)
    order = np.random.default_rng(seed).permutation(5)
    action_order = np.concatenate([np.arange(6), 6 + order])
    columns = np.array(episodes.layout.obs_columns("enemy")).reshape(5, -1)
    obs = episodes.obs.copy()
    obs[..., columns] = obs[..., columns[order]]
    reordered = dataclasses.replace(
        episodes,
        obs=obs,
        avail_actions=episodes.avail_actions[..., action_order],
        actions=np.argsort(action_order)[episodes.actions],
    )
    agent = make_learner("3m_vs_5m", algorithm=algorithm).agent
    before, after = (agent.values(whole_batch(e)) for e in (episodes, reordered))
    torch.testing.assert_close(after, before[:, action_order], atol=1e-5, rtol=1e-4)
    assert not torch.allclose(after, before, atol=1e-3)


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("settings", EVERY_LOSS)
def test_an_update_never_reads_a_value_back_from_the_device(tuned, settings, monkeypatch):
    """Tensors on the meta device have shapes and no values, so any read-back raises."""
    meta = torch.device("meta")
    learner = make_learner(tuned=tuned, **settings).to(meta)
    learner._weights = list(learner.parameters())
    # The meta device has neither the fused optimiser nor the grouped norm.
    monkeypatch.setattr(Optimiser, "build", lambda each: torch.optim.Adam(each.weights()))
    clip = torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *a, foreach: clip(*a))
    figures = learner.advance([[whole_batch(random_episodes("3m", [3, 2]), meta)]], 1)
    assert {value.device for value in figures.values()} == {meta}
