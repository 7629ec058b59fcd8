"""A small Gymnasium environment of two agents, and all that it takes to train on it.

python examples/meeting.py
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import sd_cql


class Meeting(gymnasium.Env):
    """Two agents on a line each earn 0.5 when they meet. Each sees both places, its own first."""

    observation_space = spaces.Tuple([spaces.Box(0, 8, (2,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)  # left, stay, right

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.places = self.np_random.choice(9, 2, replace=False).astype(np.float32)
        return (self.places, self.places[::-1]), {}

    def step(self, actions):
        self.places = (self.places + np.float32(actions) - 1).clip(0, 8)
        met = bool(self.places[0] == self.places[1])
        return (self.places, self.places[::-1]), [met / 2] * 2, met, False, {"won": met}


gymnasium.register("Meeting-v0", Meeting, max_episode_steps=6)

if __name__ == "__main__":
    sd_cql.train("qmix_cpu", "gymma", env_args={"key": "Meeting-v0"}, t_max=10_000, seed=1)
