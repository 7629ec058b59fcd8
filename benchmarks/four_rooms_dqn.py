"""Train the DQN behind the four rooms' suboptimal and mixed data until it solves half of 400 mazes.

    python benchmarks/four_rooms_dqn.py src/datasets/room_dqn.npz

It learns on mazes of many seeds, and not on one list, so that it is equally good on any task file.
"""

import copy
import itertools
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sd_cql.envs.four_rooms.environment import RoomsEnvironment
from sd_cql.envs.four_rooms.grid import Grids
from sd_cql.envs.four_rooms.mazes import draw_lists
from sd_cql.envs.four_rooms.tasks import EPISODE_LIMIT
from sd_cql.envs.four_rooms.walkers import EXPLORATION, Walker
from sd_cql.envs.lookup import find_task
from sd_cql.runners.episode_runner import play
from sd_cql.utils.files import atomic

WIDTH, BATCH, GRIDS, BUFFER = 64, 128, 64, 200_000
GAMMA, LR, TARGET_INTERVAL = 0.9, 1e-3, 100
EXPLORING_UPDATES, TEST_INTERVAL, ENOUGH = 10_000, 500, 0.5


def mazes_of(seeds):
    return tuple(maze for seed in seeds for maze in draw_lists(seed)["train"])


def transitions(network, rng):
    """For ever: the states, actions and next states of a batch of epsilon-greedy episodes."""
    starts = Grids.of(mazes_of(range(100, 600))).state()
    states, ages = starts[:GRIDS], np.zeros(GRIDS, int)
    for update in itertools.count():
        grids = Grids.from_state(states)
        with torch.no_grad():
            best = network(torch.from_numpy(grids.observation())).argmax(-1).numpy()
        explores = rng.random(GRIDS) < max(EXPLORATION, 1 - update / EXPLORING_UPDATES)
        actions = np.where(explores, rng.integers(3, size=GRIDS), best)
        after = grids.after(actions)
        yield np.hstack([states, after.state(), actions[:, None]])
        ages = np.where(after.solved, 0, (ages + 1) % EPISODE_LIMIT)
        states = np.where(ages[:, None] == 0, rng.choice(starts, GRIDS), after.state())


def loss(network, target, rows):
    before, after = map(Grids.from_state, np.split(rows[:, :-1], 2, axis=1))
    values = network(torch.from_numpy(before.observation()))
    with torch.no_grad():
        ahead = GAMMA * target(torch.from_numpy(after.observation())).amax(-1)
    wanted = torch.where(torch.from_numpy(after.solved), 1, ahead)
    return nn.functional.smooth_l1_loss(values[np.arange(BATCH), rows[:, -1].astype(int)], wanted)


def main(path):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    test = replace(find_task("train"), mazes=mazes_of(range(1, 11)))
    hidden = nn.Linear(test.layout.obs_size, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    network = nn.Sequential(*hidden, nn.Linear(WIDTH, test.layout.n_actions))
    optimiser = torch.optim.Adam(network.parameters(), LR, fused=True)
    buffer = np.zeros((BUFFER, 2 * test.layout.state_size + 1), np.float32)
    for update, rows in enumerate(transitions(network, rng)):
        buffer[(update * GRIDS + np.arange(GRIDS)) % BUFFER] = rows
        if update % TARGET_INTERVAL == 0:
            target = copy.deepcopy(network)
        optimiser.zero_grad()
        drawn = rng.integers(min((update + 1) * GRIDS, BUFFER), size=BATCH)
        loss(network, target, buffer[drawn]).backward()
        optimiser.step()
        if update % TEST_INTERVAL == 0:
            weights = [each.detach().numpy().astype(np.float16) for each in network.parameters()]
            env = RoomsEnvironment(test, test.n_initial_states)
            rate = play(env, Walker("suboptimal", 0, weights)).won.mean()
            print(
                f"update {update:,}: {rate:.1%} of {test.n_initial_states} mazes solved", flush=True
            )
            if rate >= ENOUGH:
                break
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, *weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
