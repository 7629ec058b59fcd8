"""Print a CSV row for each run and task of the four-room study: the final policy's mazes solved.

python benchmarks/four_rooms/rows.py results/four-rooms > benchmarks/four_rooms/results.csv
"""

import csv
import json
import sys
from pathlib import Path

SETTINGS = (
    *("augment", "encoder", "t_max", "lr", "logit_penalty", "n_critics", "gamma", "target_entropy"),
    "seed",
)


def rows_of(run):
    summary, settings = (
        json.loads((run / n).read_bytes()) for n in ("summary.json", "config.json")
    )
    ((source, data),) = summary["data"].items()
    start = summary["algorithm"], source, data["quality"], data["episodes"]
    chosen = [settings.get(key, "") for key in SETTINGS]
    for name, task in summary["tasks"].items():
        yield *start, *chosen, name, task["episodes"], round(task["win_rate"] * task["episodes"])


if __name__ == "__main__":
    runs = [path.parent for path in Path(sys.argv[1]).glob("sacred/*/summary.json")]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        ["algorithm", "source", "quality", "episodes", *SETTINGS, "task", "mazes", "solved"]
    )
    writer.writerows(sorted((row for run in runs for row in rows_of(run)), key=str))
