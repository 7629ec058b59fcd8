"""How well `estimate` and the validation metrics rank the policies that `pool` trained.

python -m benchmarks.estimates FOLDER [FOLDER ...]
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from sd_cql.experiment.estimate import estimate, read_logs
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.utils.machine import tuned_machine


def main(folder):
    runs = sorted(path.parent for path in Path(folder).glob("sacred/*/summary.json"))
    summaries = [json.loads((run / "summary.json").read_text()) for run in runs]
    checkpoints = [find_checkpoint(run) for run in runs]
    tasks = summaries[0]["tasks"]
    with tuned_machine(1):
        found = estimate(checkpoints, *read_logs(checkpoints, None, print), [*tasks], print)
    played = np.array([[e["tasks"][task]["return_mean"] for e in summaries] for task in tasks])
    for role in ("source", "unseen"):
        chosen = [each["role"] == role for each in tasks.values()]
        returns = played[chosen].mean(0)
        rankers = {
            "estimate": found.returns.mean(0)[chosen].mean(0),
            "validation log-likelihood": [e["validation"]["log_likelihood"] for e in summaries],
        }
        print(f"{folder}, {role} tasks: returns {returns.min():.1f} to {returns.max():.1f}")
        for name, scores in rankers.items():
            regret = returns.max() - returns[np.argmax(scores)]
            print(f"  {name:26} Spearman {spearmanr(scores, returns)[0]:5.2f}, regret {regret:.1f}")


if __name__ == "__main__":
    for each in sys.argv[1:]:
        main(each)
