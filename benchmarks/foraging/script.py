"""Print the return of the expert script on every task of `lbf-expert`.

python -m benchmarks.foraging.script > benchmarks/foraging/script.csv
"""

import sd_cql
from sd_cql.config.yaml_files import read_named
from sd_cql.envs.foraging.scripted import Foragers
from sd_cql.runners.episode_runner import play

EPISODES, SEED = 128, 1

if __name__ == "__main__":
    print("task,episodes,return,win_rate")
    for task in read_named("task_set", "task_sets", "lbf-expert")[1]["test_tasks"]:
        with sd_cql.make_env(task, EPISODES, SEED) as env:
            outcomes = play(env, Foragers(seed=SEED))
        print(f"{task},{EPISODES},{outcomes.returns.mean():.3f},{outcomes.won.mean():.3f}")
