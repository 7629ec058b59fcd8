"""How much of the gap from random play to the data's own policy do runs on spread-expert close?

python -m benchmarks.spread RUN_DIR [RUN_DIR ...]
"""

import sys

import numpy as np

import sd_cql
from sd_cql.envs.spread.scripted import Spreaders
from sd_cql.runners.episode_runner import play

EPISODES, SEED = 256, 0

if __name__ == "__main__":
    policies = [sd_cql.load_policy(run) for run in sys.argv[1:]]
    print("task, random, scripted, runs, share of the gap that each closes")
    for task in (f"spread-{count}" for count in range(2, 7)):
        random, scripted, *runs = (
            play(sd_cql.make_env(task, EPISODES, SEED), team).returns.mean()
            for team in (Spreaders(noise=1), Spreaders(), *policies)
        )
        shares = (np.array(runs) - random) / (scripted - random)
        print(
            task, f"{random:.1f} {scripted:.1f} {np.mean(runs):.1f}", *map("{:.0%}".format, shares)
        )
