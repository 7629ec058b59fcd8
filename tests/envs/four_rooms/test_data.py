"""The four rooms' datasets, drawing single steps from them, and their symmetries."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sd_cql.components.tensors import NO_ACTION
from sd_cql.datasets.buffers.offline import StepBuffer
from sd_cql.envs.four_rooms.augment import COUNT, turn_and_mirror
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.mazes import draw_lists
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from tests.training import CPU, whole_batch

TRAIN = find_task("train")


def test_the_qualities_stand_in_order():
    made = [generate(TRAIN, each, 120) for each in ("expert", "mixed", "suboptimal", "random")]
    expert, mixed, suboptimal, random = (rate for _, rate in made)
    assert (expert, mixed > 0.9, 0.4 < suboptimal < 0.7, random < 0.3) == (1, True, True, True)
    steps = [episodes.lengths.sum() for episodes, _ in made]
    assert steps == sorted(set(steps))


def test_a_dataset_of_several_batches_takes_every_maze_equally_often():
    task = replace(find_task("train"), mazes=draw_lists()["train"][:3])
    episodes, _ = generate(task, "expert", 504)
    assert (episodes.state[episodes.starts] == Grids.of(168 * task.mazes).state()).all()


def test_single_steps_are_drawn_evenly_each_with_what_followed_it():
    episodes, _ = generate(TRAIN, "expert", 3)
    buffer = StepBuffer(episodes, CPU)
    drawn = buffer.sample(np.random.default_rng(0), 3000)
    counts = np.bincount(drawn, minlength=len(episodes.reward))
    assert (np.flatnonzero(counts == 0) == episodes.starts + episodes.lengths).all()
    assert counts.max() < 2 * counts[counts > 0].min()

    (batch,) = buffer.batches(drawn)
    assert (batch.steps == torch.arange(0, 6000, 2)).all()
    assert batch.total_steps == 3000
    after = Grids.from_state(batch.state[::2].numpy()).after(batch.actions[::2, 0].numpy())
    assert (batch.obs[1::2, 0].numpy() == after.observation()).all()
    for ends in (batch.reward.numpy(), batch.terminated.numpy()):
        assert (ends[::2] == after.solved).all()
        assert not ends[1::2].any()


@pytest.mark.parametrize("seed", range(3))
def test_every_symmetry_gives_episodes_that_obey_the_rules(seed):
    episodes, _ = generate(
        replace(find_task("train"), mazes=draw_lists(seed)["train"]), "mixed", 5 * COUNT
    )
    before = whole_batch(episodes)
    batch = turn_and_mirror(before, np.arange(len(episodes)) % COUNT / COUNT)
    state, actions, steps = batch.state.numpy(), batch.actions[:, 0].numpy(), batch.steps.numpy()
    assert (Grids.from_state(state).observation() == batch.obs[:, 0].numpy()).all()
    after = Grids.from_state(state[steps]).after(actions[steps])
    assert (after.state() == state[steps + 1]).all()
    assert (after.solved == batch.reward[steps].numpy()).all()
    assert (batch.previous_actions[steps + 1] == batch.actions[steps]).all()
    assert (batch.previous_actions[episodes.starts] == NO_ACTION).all()
    assert (before.obs.numpy() == episodes.obs).all()


def test_the_eight_symmetries_differ_and_half_of_them_swap_the_turns():
    episode = generate(TRAIN, "random", 1)[0]
    before = whole_batch(episode)
    batches = [turn_and_mirror(before, np.array([lot])) for lot in np.linspace(0, 0.999, 8)]
    assert len({each.obs.numpy().tobytes() for each in batches}) == 8
    assert sum(each.actions.equal(before.actions) for each in batches) == 4
