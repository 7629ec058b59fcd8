"""A made-up battle that is not SMAC's: archers against archers, with other numbers and columns."""

import numpy as np

from sd_cql.components.layout import Block, Family, Layout
from sd_cql.envs.base import Environment, Step, Task, checked_actions
from sd_cql.envs.behaviour import Script
from sd_cql.envs.smac.world_model.model import BattleModel
from sd_cql.envs.suite import Suite
from sd_cql.utils.errors import InputError

STEP, SIGHT, REACH, RANGE, RELOAD = 0.05, 0.5, 0.3, 0.21, 2
OUR_DAMAGE, THEIR_DAMAGE, WIN = 0.21, 0.24, 3
WAYS = STEP * np.array([[0, 0], [0, 0], [0, 1], [0, -1], [1, 0], [-1, 0]])
SEEN = ("relative_y", "relative_x", "health", "distance")
FAMILY = Family(
    "duel",
    observation=(Block("own", ("health",)), Block("ally", SEEN), Block("enemy", SEEN)),
    state=(Block("enemy", ("y", "x", "health")), Block("ally", ("y", "x", "health"))),
    fixed_actions=("none", "stand", "north", "south", "east", "west"),
    attacks=True,
    state_holds_actions=False,
)


class Duel(Environment):
    """A unit walks to its target, and shoots within RANGE. An enemy targets the nearest ally."""

    def __init__(self, task, n_envs, seed):
        super().__init__(task, n_envs)
        self.rng, self.n = np.random.default_rng(seed), task.layout.n_agents

    def reset(self):
        self.places = self.rng.uniform(-0.1, 0.1, (self.n_envs, 2 * self.n, 2))
        self.places[..., 0] += np.repeat([-0.25, 0.25], self.n)
        self.health, self.wait = np.ones((2, self.n_envs, 2 * self.n)) * [[[1]], [[0]]]
        self.time = 0
        return self.show(np.zeros(self.n_envs), first=True)

    def step(self, actions):
        actions, n = checked_actions(actions, self.last), self.n
        acts = (self.health > 0) & ~self.last.done[:, None]
        offsets, distances = self.geometry()
        nearest = np.where(self.health[:, None, :n] > 0, distances[:, n:, :n], 9).argmin(2)
        targets = np.hstack([n + (actions - 6).clip(min=0), nearest])
        attacks = acts & np.hstack([actions >= 6, np.ones_like(actions, bool)])
        env, unit = np.indices(targets.shape)
        far = distances[env, unit, targets]
        shoots = attacks & (far <= RANGE) & (self.wait <= 0)
        chase = STEP * offsets[env, unit, targets] / (far[..., None] + 1e-9)
        self.places += chase * (attacks & (far > RANGE))[..., None]
        self.places[:, :n] += WAYS[np.where(actions < 6, actions, 0)]
        self.wait = np.where(shoots, RELOAD, self.wait) - 1
        before = self.health.copy()
        np.subtract.at(
            self.health, (env, targets), shoots * np.repeat([OUR_DAMAGE, THEIR_DAMAGE], n)
        )
        self.health = self.health.clip(min=0)
        self.time += 1
        return self.show((before - self.health)[:, n:].sum(1), first=False)

    def geometry(self):
        offsets = self.places[:, None] - self.places[:, :, None]
        return offsets, np.linalg.norm(offsets, axis=-1)

    def show(self, reward, first):
        n, alive = self.n, self.health > 0
        offsets, distances = (each[:, :n] for each in self.geometry())
        health = np.broadcast_to(self.health[:, None], distances.shape)
        seen = np.stack(
            [offsets[..., 1] / SIGHT, offsets[..., 0] / SIGHT, health, distances / SIGHT], -1
        )
        both = alive[:, :n, None] & alive[:, None]
        seen = (seen * (both & (distances < SIGHT))[..., None])[:, ~np.eye(n, 2 * n, dtype=bool)]
        obs = np.dstack([self.health[:, :n, None], seen.reshape(self.n_envs, n, -1)])
        units = np.dstack([self.places[..., ::-1], self.health[..., None]]) * alive[..., None]
        fixed = np.dstack([~alive[:, :n], *[alive[:, :n]] * 5])
        ours, theirs = alive[:, :n].any(1), alive[:, n:].any(1)
        won = ours & ~theirs
        self.last = Step(
            obs.astype(np.float32),
            np.roll(units, n, 1).reshape(self.n_envs, -1).astype(np.float32),
            np.dstack([fixed, (both & (distances <= REACH))[..., n:]]),
            (reward + WIN * (won & (reward > 0))).astype(np.float32),
            ~ours | ~theirs | (self.time >= self.task.episode_limit),
            won,
            np.full(self.n_envs, first),
        )
        return self.last


class Careless:
    """Walks east, shoots at any enemy within reach, and sometimes does anything."""

    def __init__(self, noise, seed):
        self.noise, self.rng = noise, np.random.default_rng(seed)

    def reset(self, env):
        pass

    def act(self, step):
        scores = self.rng.random(step.avail_actions.shape)
        careful = self.rng.random(scores.shape[:2]) > self.noise[:, None]
        scores[..., 4] += careful
        scores[..., 6:] += 2 * careful[..., None]
        return (scores * step.avail_actions).argmax(-1)


class Duels(Suite):
    """The task duel-N has N units a side."""

    description, task_prefix, has_world_model = "the duel", "duel", True
    scale_observations, test_policy = False, "greedy"

    def find_task(self, name):
        if not name.startswith("duel-"):
            raise InputError(f"unknown task {name}")
        return Task(name, Layout(FAMILY, int(name[5:]), int(name[5:])), 30, self)

    def make_env(self, task, n_envs, seed):
        return Duel(task, n_envs, seed)

    def behaviour(self, task, *, scripted=False):
        return Script(Careless, lambda task, quality, count: np.full(count, 0.3), "1")

    def world_model(self, logs):
        return BattleModel(logs)
