"""A mirrored batch is what the simulator writes for mirrored units."""

import dataclasses

import numba
import numpy as np
import pytest
import torch

from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.envs.smac.augment import mirror
from sd_cql.envs.smac.scenarios import scenario
from sd_cql.envs.smac.simulator.observation import MAP_CENTRE, write_observations, write_state
from sd_cql.envs.smac.simulator.spawning import Spawner
from sd_cql.runners.updates import update_once
from tests.training import CPU, make_learner, random_episodes, whole_batch

FIELDS = ("obs", "state", "avail_actions", "actions", "previous_actions")


@numba.njit  # rules can only be called from compiled code
def write(worlds, units, roster, obs, available, state):
    write_observations(worlds[0], units, roster, obs, available)
    write_state(worlds[0], units, roster, state)


def seen(batch, units, roster, worlds, actions):
    """`batch` with every row showing these units, after and before these actions."""
    layout = batch.layout
    obs = np.zeros((layout.n_agents, layout.obs_size), np.float32)
    available = np.zeros((layout.n_agents, layout.n_actions), bool)
    state = np.zeros(layout.state_size, np.float32)
    write(worlds, units, roster, obs, available, state)
    state[-available.size :] = np.eye(layout.n_actions)[actions].ravel()
    rows = (torch.tensor(each) for each in (obs, state, available, actions, actions))
    fields = {name: torch.stack([row, row]) for name, row in zip(FIELDS, rows, strict=True)}
    return dataclasses.replace(batch, **fields)


@pytest.mark.parametrize("task", ["5m_vs_6m", "2s3z"])
def test_mirroring_matches_the_simulator(task):
    spawner = Spawner(scenario(task), 0)
    ((units,), (roster,)), worlds = spawner.spawn(0, 1), spawner.worlds()
    generator = np.random.default_rng(0)
    units["x"], units["y"] = generator.uniform([[13], [7]], [[19], [15]], (2, len(units)))
    units["y"][roster[0]] = 7.5  # cannot move south
    batch = whole_batch(random_episodes(task, [1]))
    before = seen(batch, units, roster, worlds, [2, 3, 4, 1, 7])
    units["y"] = 2 * MAP_CENTRE - units["y"]
    after = seen(batch, units, roster, worlds, [3, 2, 4, 1, 7])
    found = mirror(before, np.array([True]))
    for name in FIELDS:
        assert not torch.equal(getattr(before, name), getattr(after, name))
        torch.testing.assert_close(getattr(found, name), getattr(after, name))


def test_only_chosen_episodes_change_and_twice_is_never():
    batch, chosen = whole_batch(random_episodes("3m", [4, 6])), np.array([False, True])
    once = mirror(batch, chosen)
    for name in FIELDS:
        assert torch.equal(getattr(once, name)[:5], getattr(batch, name)[:5])
        assert torch.equal(getattr(mirror(once, chosen), name), getattr(batch, name))


@pytest.mark.parametrize(("task", "changes"), [("3m", True), ("cn-2", False)])
def test_the_setting_acts_on_battles_alone(task, changes):
    buffers = [OfflineBuffer(random_episodes(task, [4, 6]), CPU)]
    plain, mirrored = (
        update_once(make_learner(task, algorithm="bc_t", mirror_share=share), buffers)["loss"]
        for share in (0, 1)
    )
    assert (plain != mirrored) == changes
