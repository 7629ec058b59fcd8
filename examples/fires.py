"""Train on a task family of your own: log episodes, register the environment, train and play.

Run it in any folder. It writes fires-data/ and results/ there. See docs/own-data.md.
"""

from pathlib import Path

import h5py
import numpy as np

import sd_cql

TASK_SET = Path(__file__).with_name("fires.yaml")
STREET, STEP_LIMIT = 8, 10
WAIT, LEFT, RIGHT, FIRST_FIRE = range(4)


class Fires:
    """N firefighters and N fires on a street. One who stands at a fire can put it out."""

    def __init__(self, task, seed):
        self.size = int(task.removeprefix("fires-"))
        self.generator = np.random.default_rng(seed)

    def reset(self):
        self.agents, self.fires = self.generator.integers(STREET, size=(2, self.size))
        self.burning = np.ones(self.size, bool)
        self.steps = 0

    def get_obs(self):
        rows = []
        for agent, place in enumerate(self.agents):
            fires = np.column_stack([self.burning, self.burning * (self.fires - place) / STREET])
            allies = (np.delete(self.agents, agent) - place) / STREET
            rows.append([place / STREET, *fires.ravel(), *allies])
        return np.array(rows)

    def get_state(self):
        fires = np.column_stack([self.burning, self.fires / STREET])
        return np.concatenate([self.agents / STREET, fires.ravel()])

    def get_avail_actions(self):
        moves = [np.ones(self.size), self.agents > 0, self.agents < STREET - 1]
        return np.column_stack([*moves, self.burning & (self.agents[:, None] == self.fires)])

    def step(self, actions):
        before = self.burning.sum()
        self.burning[actions[actions >= FIRST_FIRE] - FIRST_FIRE] = False
        self.agents += (actions == RIGHT).astype(int) - (actions == LEFT)
        self.steps += 1
        won = not self.burning.any()
        reward = (before - self.burning.sum()) / self.size
        return reward, won or self.steps == STEP_LIMIT, {"won": won}


def expert_actions(env):
    """Each firefighter walks to the nearest fire and puts it out."""
    offsets = np.where(env.burning, env.fires - env.agents[:, None], np.inf)
    nearest = np.abs(offsets).argmin(axis=1)
    offset = offsets[np.arange(env.size), nearest]
    return np.select([offset < 0, offset > 0], [LEFT, RIGHT], FIRST_FIRE + nearest)


def write_episodes(task, count, path):
    """An episode of T steps fills T + 1 slots; the last holds only what is seen at its end."""
    env, arrays = Fires(task, seed=0), {}

    def log(episode, slot, **values):
        for name, value in values.items():
            if name not in arrays:
                arrays[name] = np.zeros((count, STEP_LIMIT + 1, *np.shape(value)), np.float32)
            arrays[name][episode, slot] = value

    for episode in range(count):
        env.reset()
        done = False
        for slot in range(STEP_LIMIT + 1):
            log(episode, slot, obs=env.get_obs(), state=env.get_state())
            log(episode, slot, avail_actions=env.get_avail_actions(), filled=1)
            if done:
                break
            actions = expert_actions(env)
            reward, done, _ = env.step(actions)
            log(episode, slot, actions=actions, reward=reward, terminated=done)

    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")


def main(**settings):
    for task in ("fires-2", "fires-3"):
        write_episodes(task, 200, Path("fires-data", task, "expert", "part_0.h5"))

    sd_cql.register_env(TASK_SET, Fires)
    run_dir = sd_cql.train("sd_cql", task_set=TASK_SET, seed=1, **settings)

    policy = sd_cql.load_policy(run_dir)
    with sd_cql.make_env("fires-5", n_envs=100) as env:
        policy.reset(env)
        step = env.reset()
        while not step.done.all():
            step = env.step(policy.act(step))
    print(f"The policy in {run_dir} wins {step.won.mean():.0%} of fires-5, a task it never saw")


if __name__ == "__main__":
    main()
