"""The peak memory and CPU time that `convert` takes for a CSV file of each size.

python benchmarks/table_size.py 1000000 10000000
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

MAIN = Path(__file__).parents[1] / "src/main.py"
STEPS, FEATURES, BLOCK = 20, 6, 1200  # BLOCK episodes are written at once


def block(first):
    """Episodes of 1 to 6 agents, in shuffled rows."""
    random, episodes = np.random.default_rng(first), np.arange(first, first + BLOCK)
    filled = np.arange(6) <= episodes[:, None, None] % 6 + np.zeros((STEPS, 1), int)
    episode, step, agent = random.permutation(np.argwhere(filled)).T
    columns = {"episode": first + episode, "step": step, "agent": agent}
    columns |= {f"sensor_{n}": random.uniform(0, 5e3, len(step)).round(2) for n in range(FEATURES)}
    columns["action"] = random.choice(["left", "right", "wait"], len(step))
    columns["reward"] = random.random((BLOCK, STEPS)).round(2)[episode, step]
    return pa.table(columns | {"done": step == STEPS - 1})


def measure(wanted):
    with tempfile.TemporaryDirectory() as folder:
        path, rows, episodes = Path(folder, "logs.csv"), 0, 0
        with csv.CSVWriter(path, block(0).schema) as writer:
            while rows < wanted:
                writer.write_table(table := block(episodes))
                rows, episodes = rows + len(table), episodes + BLOCK
        command = [sys.executable, MAIN, "convert", path, "--out", Path(folder, "data")]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(
            f"{rows:,} rows ({path.stat().st_size / 1e6:,.0f} MB): {usage.ru_maxrss / 1024:,.0f} "
            f"MiB at the peak, {usage.ru_utime + usage.ru_stime:.1f} CPU seconds",
            flush=True,
        )


if __name__ == "__main__":
    for each in sys.argv[1:]:
        measure(int(each))
