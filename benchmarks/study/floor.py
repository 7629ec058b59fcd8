"""Print the simulated win rates of a rule that learns nothing, on the study's task sets.

python benchmarks/study/floor.py
"""

import numpy as np

import sd_cql
from sd_cql.config.yaml_files import read_own
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.maps import FIXED_ACTIONS

TASK_SETS = (
    *("toy", "marine-single", "marine-single-inv"),
    *("marine-easy-expert", "marine-hard-expert", "stalker-zealot-expert"),  # or any quality
)
EPISODES, SEED = 128, 21


def rush(step, layout):
    """Attack the enemy in range with the least health, or else walk east, where they start."""
    features = next(each.features for each in layout.family.observation if each.kind == "enemy")
    health = step.obs[..., layout.obs_columns("enemy")[features.index("health") :: len(features)]]
    available = step.avail_actions.astype(bool)
    in_range = available[..., len(FIXED_ACTIONS) :]
    attack = len(FIXED_ACTIONS) + np.where(in_range, health, np.inf).argmin(-1)
    east = FIXED_ACTIONS.index("east")
    walk = np.where(available[..., east], east, available.argmax(-1))
    return np.where(in_range.any(-1), attack, walk)


def win_rate(task):
    layout = find_task(task).layout
    with sd_cql.make_env(task, EPISODES, SEED, "builtin") as env:
        step = env.reset()
        while not step.done.all():
            step = env.step(rush(step, layout))
    return 100 * step.won.mean()


if __name__ == "__main__":
    for name in TASK_SETS:
        tasks = read_own(f"task_sets/{name}.yaml")
        rates = {task: win_rate(task) for task in tasks["test_tasks"]}
        unseen = [rate for task, rate in rates.items() if task not in tasks["train_tasks"]]
        print(f"{name}: unseen {np.mean(unseen):.1f}, overall {np.mean([*rates.values()]):.1f}")
        print("   ", ", ".join(f"{task} {rate:.0f}" for task, rate in rates.items()))
