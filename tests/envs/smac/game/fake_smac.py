"""As much of SMAC and pysc2 as the adapter touches, with the quirks it has to guard against.

The game is a sleeping process. An episode lasts two to four steps of 10 raw reward,
and is won if agent 0 ends it by moving north. The state starts with the step, the episode's
length and the last actions; observations are filled with the step. Every worker imports
this file, so it does without NumPy and sd_cql, which would take most of the tests' time.
"""

import gc
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from tests.envs.smac.game.installed import Installed, wait_until

installed = Installed(Path(os.environ["SC2PATH"]))


class RunConfig:
    def __init__(self, version):
        if version not in (None, "4.10"):
            raise ValueError(f"Unknown game version: {version}. Known versions: ['4.10.0'].")

    @classmethod
    def priority(cls):
        return 1

    def start(self, **options):
        if installed.take_fault("launch"):
            print("libsomething.so: cannot open shared object file", flush=True)
            raise RuntimeError("Failed to connect to the SC2 websocket.")
        tempfile.mkdtemp()
        already = len(installed.running("game"))
        process = subprocess.Popen(["sleep", "600"])
        no_proxy = os.environ["no_proxy"]
        installed.record(
            "launch", game=process.pid, worker=os.getpid(), beside=already, no_proxy=no_proxy
        )
        return process


def get(version=None):
    gc.collect(1)
    return max([RunConfig, *RunConfig.__subclasses__()], key=lambda c: c.priority())(version)


def layout(name):
    sides = [sum(map(int, re.findall(r"\d+", side))) for side in name.split("_vs_")]
    allies, enemies, extra = sides[0], sides[-1], 3 * ("z" in name)
    return SimpleNamespace(
        n_agents=allies,
        n_actions=6 + enemies,
        obs_size=(allies + enemies) * (5 + extra),
        state_size=allies * (4 + extra + 6 + enemies) + enemies * (3 + extra),
    )


class SMACMap:
    pass


OWN_MAP = type("3m", (SMACMap,), {})
REGISTRY = {"3m": {"n_agents": 3, "n_enemies": 3, "limit": 60}}
smac_maps = SimpleNamespace(SMACMap=SMACMap, get_smac_map_registry=lambda: REGISTRY)


class StarCraft2Env:
    reward_death_value, reward_win = 10, 200

    def __init__(self, map_name, seed, replay_dir, difficulty, game_version):
        assert 0 <= seed < 2**32
        self.map_name, self.seed, self.replay_dir = map_name, seed, replay_dir
        self.difficulty, self.game_version = difficulty, game_version
        self.n_agents, self.n_enemies = (REGISTRY[map_name][n] for n in ("n_agents", "n_enemies"))
        self.max_reward = 10 * self.n_enemies + 200
        self.finished = 0

    def reset(self):
        if self.finished == 0:
            self.launch()
        self.steps, self.actions = 0, []
        self.length = 2 + (self.seed + self.finished) % 3
        if self.process.poll() is not None:
            self.full_restart()
        self.init_units()
        installed.record("reset", map=self.map_name)
        return self.get_obs(), self.get_state()

    def launch(self):
        gc.collect()
        assert [each.__name__ for each in SMACMap.__subclasses__()].count(self.map_name) == 1
        self.process = get(self.game_version).start()
        self.layout = layout((installed.maps / f"{self.map_name}.SC2Map").read_text())
        installed.record("load", map=self.map_name, seed=self.seed, difficulty=self.difficulty)

    def full_restart(self):
        self.launch()

    def init_units(self):
        marine = SimpleNamespace(health_max=45, shield_max=0)
        self.enemies = dict.fromkeys(range(self.n_enemies), marine)
        while True:
            self.max_reward += 45 * self.n_enemies * (self.finished == 0)
            if self.layout.n_agents == self.n_agents and not installed.take_fault("late-ally"):
                return
            time.sleep(0.01)

    def step(self, actions):
        assert all(self.get_avail_actions()[0][action] for action in actions)
        if installed.take_fault("stall"):
            installed.record("stall")
            time.sleep(600)
        if installed.take_fault("meet"):
            installed.record("meet")
            wait_until(lambda: len(installed.events("meet")) == len(installed.running("game")))
        if self.process.poll() is not None:
            self.full_restart()
            return 0, True, {}
        self.steps, self.actions = self.steps + 1, actions
        done = self.steps == min(self.length, self.episode_limit)
        won = done and actions[0] == 2
        self.finished += done
        return (10 + 200 * won) * 20 / self.max_reward, done, {"battle_won": won}

    def get_obs(self):
        return [[self.steps] * self.layout.obs_size] * self.n_agents

    def get_state(self):
        known = [self.steps, self.length, *self.actions]
        return known + [0] * (self.layout.state_size - len(known))

    def get_avail_actions(self):
        return [[0, 1, 1] + [0] * (self.layout.n_actions - 3)] * self.n_agents

    def save_replay(self):
        if self.process.poll() is not None:
            raise ConnectionError("Connection already closed.")
        replay = Path(self.replay_dir, f"{self.map_name}_2020-01-01-00-00-00.SC2Replay")
        replay.write_text(f"{self.map_name} {self.finished}")
