"""Scores in the simulator of policies whose scores in StarCraft II are known."""

import json

import numpy as np

from sd_cql.envs.smac.simulator.environment import BattleEnvironment
from sd_cql.envs.smac.suite import SmacSuite

# Random play in the real SMACv2: map, use_unit_ranges, episodes, mean return and mean length.
# The first row is from OG-MARL's dataset card. The others pool the first batches of public runs,
# most of which leave use_unit_ranges off.
SMACV2 = (
    ("terran_5_vs_5", True, 37_874, 2.43, 39.6),
    ("protoss_5_vs_5", False, 52, 4.58, 55.8),
    ("zerg_5_vs_5", False, 48, 4.42, 30.9),
    ("terran_10_vs_10", False, 28, 2.53, 46.0),
)


class RecurrentTeam:
    """PyMARL's GRU agent, played greedily. Its input: observation, last action, agent id."""

    def __init__(self, path):
        with np.load(path) as weights:
            self.weights = dict(weights)

    def reset(self, env):
        layout = env.task.layout
        shape = env.n_envs, layout.n_agents
        self.hidden = np.zeros((*shape, len(self.weights["fc1.bias"])), np.float32)
        self.last_action = np.zeros((*shape, layout.n_actions), np.float32)

    def act(self, step):
        playing = np.nonzero(~step.done[:, None] & ~step.avail_actions[..., 0])
        agent_id = np.eye(step.obs.shape[1], dtype=np.float32)[playing[1]]
        inputs = np.hstack([step.obs[playing], self.last_action[playing], agent_id])
        hidden = self.hidden[playing]
        new = self._linear(np.maximum(self._linear(inputs, "fc1.{}"), 0), "rnn.{}_ih")
        old = self._linear(hidden, "rnn.{}_hh")
        size = hidden.shape[1]
        gates = 0.5 + 0.5 * np.tanh(0.5 * (new[:, : 2 * size] + old[:, : 2 * size]))
        candidate = np.tanh(new[:, 2 * size :] + gates[:, :size] * old[:, 2 * size :])
        self.hidden[playing] = hidden = candidate + gates[:, size:] * (hidden - candidate)

        values = np.where(step.avail_actions[playing], self._linear(hidden, "fc2.{}"), -np.inf)
        actions = np.zeros(step.obs.shape[:2], np.int64)
        actions[playing] = values.argmax(axis=1)
        self.last_action = np.eye(values.shape[1], dtype=np.float32)[actions]
        return actions

    def _linear(self, inputs, name):
        return inputs @ self.weights[name.format("weight")].T + self.weights[name.format("bias")]


class RandomTeam:
    """Chooses uniformly among the available actions."""

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def reset(self, env):
        pass

    def act(self, step):
        available = step.avail_actions[~step.done]
        actions = np.zeros(step.obs.shape[:2], np.int64)
        draws = 1 + self.generator.random(available.shape, np.float32)
        actions[~step.done] = (draws * available).argmax(axis=2)
        return actions


def play(team, name, episodes, seed, use_unit_ranges=True):
    """A team's win rate on a map, its mean return with the standard error, and its mean length."""
    task = SmacSuite("sc2", {"env_args": {"use_unit_ranges": use_unit_ranges}}).find_task(name)
    with BattleEnvironment(task, episodes, seed) as env:
        team.reset(env)
        step = env.reset()
        returns, length = np.zeros(episodes), 0.0
        while not step.done.all():
            length += np.mean(~step.done)
            step = env.step(team.act(step))
            returns += step.reward
    return {
        "wins": float(step.won.mean()),
        "return": float(returns.mean()),
        "return_error": float(returns.std() / episodes**0.5),
        "length": float(length),
    }


def real_policies(data):
    """The description of each policy that was trained in the real game, by its name."""
    files = (json.loads((data / e).read_bytes()) for e in ("policies.json", "more-policies.json"))
    return {entry["name"]: entry for entries in files for entry in entries}


def trained_policy(data, entry, episodes, seed):
    """A policy's simulated scores, and its real ones where they were logged."""
    return {
        "name": entry["name"],
        "map": entry["map"],
        **play(RecurrentTeam(data / entry["file"]), entry["map"], episodes, seed),
        "real_wins": entry["real_win_rate"],
        "real_return": entry.get("real_return"),
        "real_length": entry.get("real_ep_length", entry.get("replay", {}).get("mean_length")),
    }


def random_policy(data, episodes, seed):
    """One row per map on which the random policy's real scores are known."""
    real = json.loads((data / "scripted.json").read_bytes())["random"]["maps"]
    return [
        {
            "name": f"random, {name}",
            "map": name,
            "real_episodes": entry["episodes"],
            **play(RandomTeam(seed), name, episodes, seed),
            "real_wins": entry["wins"] / entry["episodes"],
            "real_return": entry["mean_return"],
            "real_length": entry["mean_length"],
        }
        for name, entry in real.items()
    ]


def random_smacv2(episodes, seed):
    """The same for SMACv2, with the ranges that each real figure was played with."""
    return [
        {
            "name": f"random, {name}",
            "map": name,
            "real_episodes": count,
            **play(RandomTeam(seed), name, episodes, seed, use_unit_ranges),
            **{"real_wins": None, "real_return": real_return, "real_length": real_length},
        }
        for name, use_unit_ranges, count, real_return, real_length in SMACV2
    ]
