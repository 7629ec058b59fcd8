from math import e, log

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.components.batch import Transitions
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.hindsight import with_other_goals, with_turns
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.updates import build_learner
from sd_cql.utils.errors import InputError
from tests.training import CPU


def learner_and_batch(quality="random", size=300, **settings):
    config = configure("hindsight_q", "four_rooms", {"seed": 0, **settings})
    task = find_task("train")
    learner = build_learner(config, task.layout.family, CPU)
    buffer = learner.build_buffer(generate(task, quality, 40)[0])
    return learner, buffer.batches(buffer.sample(np.random.default_rng(0), size))[0]


@pytest.mark.parametrize("share", [0, 0.5])
def test_relabelled_steps_obey_the_rules_of_the_grid(share):
    _, batch = learner_and_batch(size=3000)
    generator, logged = torch.Generator().manual_seed(0), batch.transitions()
    steps = with_other_goals(with_turns(logged, share, generator), generator)
    grids = Grids.from_state(batch.state[::2].numpy())
    row, column = np.divmod(steps.obs[:, -81:].argmax(1).numpy(), 9)
    goals = (grids.agent + np.stack([column, row], axis=1) - 4) % 9
    grids = Grids(grids.agent, grids.direction, goals, grids.doors)
    assert not (grids.solved | grids.walls[np.arange(3000), goals[:, 1], goals[:, 0]]).any()
    after = grids.after(steps.actions.numpy())
    np.testing.assert_array_equal(steps.obs, grids.observation())
    np.testing.assert_array_equal(steps.next_obs, after.observation())
    assert steps.reward.tolist() == steps.terminated.tolist() == after.solved.tolist()
    assert after.solved.any()
    assert (steps.actions == 2).sum() / (logged.actions == 2).sum() == pytest.approx(1 - share, 0.1)


def test_the_loss(monkeypatch):
    learner, batch = learner_and_batch(size=3, gamma=0.5, cql_weight=0.1, cql_temperature=2)
    ended = torch.tensor([False, False, True])
    steps = Transitions("now", torch.tensor([0, 1, 2]), ended.float(), ended, "later")
    monkeypatch.setattr(learner.config.suite, "relabel", lambda *_: steps)
    online = {"now": torch.tensor([[2.0, 0, 0]] * 3), "later": torch.tensor([[0.0, 1, 0]] * 3)}
    learner.agent.images, learner.agent.scores = str, online.get
    learner.target_agent.scores = lambda _: torch.tensor([[0.9, 0.4, 0], [0, 7, 0], [1, 1, 1]])
    error, gap = (1.8**2 + 0.5**2 + 1) / 3, 2 * log(e + 2) - 2 / 3
    assert learner.losses(batch)["loss"].item() == pytest.approx(error + 0.1 * gap)


def test_a_step_that_the_data_repeats_is_sampled_no_more_often():
    learner, batch = learner_and_batch("suboptimal", 4000)
    keys = torch.column_stack([batch.obs[::2, 0], batch.actions[::2]])
    counts = np.unique(keys.numpy().astype(np.int8).view("V325"), return_counts=True)[1]
    assert counts.max() < 3 * counts.mean() + 10
    turned = batch.obs[:, 0].view(-1, 4, 9, 9).rot90(1, (2, 3)).flatten(1)
    scores = [
        learner.agent.scores(learner.agent.images(each)) for each in (batch.obs[:, 0], turned)
    ]
    torch.testing.assert_close(*scores)


def test_it_learns_from_random_data_and_cloning_does_not(tmp_path):
    def solved(algorithm):
        settings = {"task_set": "four-rooms-random", "test_tasks": "train", "t_max": 500, "seed": 1}
        settings |= {"local_results_path": tmp_path, "use_tensorboard": False, "hidden_dim": 64}
        run = sd_cql.train(algorithm, "four_rooms", **settings)
        return sd_cql.evaluate(run, local_results_path=tmp_path)["mean_win_rate"]["overall"]

    assert solved("hindsight_q") > 0.25 > solved("bc")


def test_an_unknown_channel_is_refused():
    with pytest.raises(InputError, match="did you mean 'faced'"):
        configure("hindsight_q", "four_rooms", {"upright_channel": "face"})
