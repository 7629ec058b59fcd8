"""How well `estimate` and the validation figures rank the policies that `pool` trained.

python -m benchmarks.estimates FOLDER [FOLDER ...]
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from sd_cql.experiment.estimate import estimate, read_logs
from sd_cql.runs.checkpoints import find_checkpoint


def main(folder):
    runs = sorted(path.parent for path in Path(folder).glob("sacred/*/summary.json"))
    summaries = [json.loads((run / "summary.json").read_text()) for run in runs]
    checkpoints = [find_checkpoint(run) for run in runs]
    sources = read_logs(checkpoints, None, lambda _: None)
    found = estimate(checkpoints, sources, lambda _: None)
    tasks = [each.task.name for each in sources]
    returns = np.array([[e["tasks"][task]["return_mean"] for task in tasks] for e in summaries])
    returns = returns.mean(1)
    rankers = {
        "estimate": found.scores.mean((0, 1)),
        "Q alone": found.values.mean((0, 1)),
        "validation loss": [-each["validation"]["loss"] for each in summaries],
        "validation log-likelihood": [each["validation"]["log_likelihood"] for each in summaries],
    }
    print(f"{folder}: {len(runs)} policies, returns {returns.min():.2f} to {returns.max():.2f}")
    for name, scores in rankers.items():
        correlation, regret = (
            spearmanr(scores, returns)[0],
            returns.max() - returns[np.argmax(scores)],
        )
        print(f"  {name:26} Spearman {correlation:5.2f}, regret {regret:5.2f}")
    print(f"  {'a random choice':42} regret {returns.max() - returns.mean():5.2f}", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        main(each)
