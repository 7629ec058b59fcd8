"""Small learners and random episodes for tests of the training code."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import torch

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.trainer import Trainer
from sd_cql.runners.updates import build_learner
from sd_cql.utils.console import Console

CPU = torch.device("cpu")


def random_episodes(task, lengths, seed=0, cut_short=(), dead=0.2):
    """Noise in a task's layout, with unseen entities and agents that drop out and come back."""
    layout = find_task(task).layout
    rng = np.random.default_rng(seed)
    lengths = np.array(lengths)
    shape = (lengths + 1).sum(), layout.n_agents
    obs = rng.normal(size=(*shape, layout.obs_size)).astype(np.float32)
    for kind, count in (("enemy", layout.n_enemies), ("ally", layout.n_agents - 1)):
        seen = rng.random((*shape, count)) < 0.6
        obs[..., layout.obs_columns(kind)] *= seen.repeat(layout.family.observed_features(kind), -1)
    alive = rng.random(shape) >= dead
    available = (rng.random((*shape, layout.n_actions)) < 0.6) & alive[..., None]
    available[..., 0], available[..., 1] = ~alive, alive
    finals = np.cumsum(lengths + 1) - 1
    reward = rng.random(shape[0]).astype(np.float32)
    reward[finals] = 0
    terminated = np.zeros(shape[0], bool)
    terminated[np.delete(finals, list(cut_short)) - 1] = True
    return Episodes(
        layout,
        lengths,
        obs=obs * alive[..., None],
        state=rng.normal(size=(shape[0], layout.state_size)).astype(np.float32),
        avail_actions=available,
        actions=(rng.random(available.shape) * available).argmax(-1),
        reward=reward,
        terminated=terminated,
    )


def whole_batch(episodes, device=CPU):
    (batch,) = OfflineBuffer(episodes, device).batches(np.arange(len(episodes)))
    return batch


def make_learner(task="3m", device=CPU, algorithm=None, step=None, **settings):
    """A learner with every weight disturbed, so that no norm or target equals its default."""
    overrides = {"seed": 0, "train_tasks": task, "test_tasks": task, **settings}
    environment = "cn_offline" if task.startswith("cn-") else None
    config = configure(algorithm, environment, overrides)
    learner = build_learner(config, find_task(task).layout.family, CPU)
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in learner.parameters():
            weight += 0.05 * torch.randn(weight.shape, generator=generator)
    learner.start(device)
    learner.step = learner.step if step is None else step
    return learner


def train_on(episodes, algorithm, task="3m", **settings):
    """The learner after a whole run, which plays nothing and saves nothing."""
    chosen = {"seed": 0, "train_tasks": task, "test_tasks": "none", "save_model": False}
    config, found = configure(algorithm, None, chosen | settings), find_task(task)
    learner = build_learner(config, found.layout.family, CPU, {found: episodes})
    logger = Mock(latest={}, folder=Path("unused"))
    Trainer(learner, {}, {}, Mock(), Console()).run(logger)
    return learner


def losses_and_gradients(learner, batches):
    """Summed over `batches`, with the same joint actions sampled every time."""
    learner.generator.manual_seed(0)
    learner.zero_grad()
    learner.before_round(batches)
    totals = {}
    for batch in batches:
        losses = learner.losses(batch)
        losses["loss"].backward()
        for name, value in losses.items():
            totals[name] = totals.get(name, 0) + value.detach()
    gradients = {name: w.grad for name, w in learner.named_parameters() if w.grad is not None}
    return totals, gradients


def assert_same(actual, expected):
    """Equal to float32's precision, judged against each tensor's largest entry."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.keys() == theirs.keys()
        for name, value in theirs.items():
            error = (ours[name].cpu() - value).abs().max()
            assert error <= 2e-4 * value.abs().max() + 1e-6, name
