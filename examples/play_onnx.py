"""Plays an exported policy with onnxruntime and NumPy alone.

python examples/play_onnx.py policy.onnx    plays 3m and 12m in the built-in simulator
"""

import json
import sys

import numpy as np
import onnxruntime


class Team:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["sd_cql"])
        self.names = [each.name for each in self.session.get_inputs()]

    def reset(self, n_agents):
        self.hidden_state = np.zeros((n_agents, self.about["hidden_size"]), np.float32)

    def act(self, obs, avail_actions, reward=0.0):
        """From [agent, column], [agent, action] and the last step's reward, to [agent]."""
        inputs = {
            "obs": np.asarray(obs, np.float32),
            "avail_actions": np.asarray(avail_actions, bool),
            "hidden_state": self.hidden_state,
            "reward": np.asarray(reward, np.float32),  # only bc_r reads it
        }
        wanted = ["actions", "next_hidden_state"]  # "probabilities" is a third output
        actions, self.hidden_state = self.session.run(wanted, {k: inputs[k] for k in self.names})
        return actions


if __name__ == "__main__":
    from sd_cql import StarCraft2Env  # stands in for your environment

    team = Team(sys.argv[1])
    for name in ("3m", "12m"):
        env = StarCraft2Env(map_name=name, seed=0)
        for _ in range(10):
            env.reset()
            team.reset(env.n_agents)
            reward, done = 0.0, False
            while not done:
                reward, done, _ = env.step(team.act(env.get_obs(), env.get_avail_actions(), reward))
        print(f"{name}: won {env.battles_won} of 10 in the built-in simulator")
