"""Train the 24 policies of a task set, and test each in the simulator.

python -m benchmarks.estimates.pool FOLDER TASK_SET [KEY=VALUE ...]
"""

import itertools
import sys

import sd_cql

ALGORITHMS = ("bc_t", "updet", "sd_cql", "sd_cql_e2e", "sd_cql_plus", "relational")
LENGTHS = (60, 180, 450, 1200)
OWN_SETTINGS = {"bc_t": {"lr": 0.01, "grad_norm_clip": 10}}  # of the pool in docs/from-logs.md


def main(folder, task_set, *words):
    settings = dict(word.split("=") for word in words) | {"task_set": task_set, "budget": "cpu"}
    settings |= {"test_nepisode": 256}
    settings |= {"validation_share": 0.1, "engine": "builtin", "use_tensorboard": False}
    for seed, (length, algorithm) in enumerate(itertools.product(LENGTHS, ALGORITHMS), 1):
        own = OWN_SETTINGS.get(algorithm, {}) | settings
        sd_cql.train(algorithm, seed=seed, t_max=length, local_results_path=folder, **own)


if __name__ == "__main__":
    main(*sys.argv[1:])
