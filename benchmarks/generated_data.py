"""Print the table of generated datasets in docs/datasets.md. Bypasses the cache."""

import argparse

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION
from sd_cql.experiment.data.generate import FULL_SIZE, generate

QUALITIES = ("expert", "medium", "medium-replay")
# Mean returns in StarCraft II, from Table 3 of the SD-CQL paper.
PAPER = {
    "3m": (19.87, 14.00, 10.71),
    "5m": (19.93, 17.35, 3.21),
    "10m": (19.89, 16.63, 2.30),
    "5m_vs_6m": (17.34, 12.63, 9.41),
    "9m_vs_10m": (19.59, 15.52, 11.76),
    "2s3z": (19.78, 16.61, 14.25),
    "2s4z": (19.73, 16.85, 14.38),
    "3s5z": (19.78, 16.31, 15.29),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(PAPER))
    parser.add_argument("--episodes", type=int, default=FULL_SIZE)
    arguments = parser.parse_args()

    print(f"Simulator {SIMULATOR_VERSION}, {arguments.episodes} episodes: return (win rate)\n")
    print("| Task | Expert | Paper | Medium | Paper | Medium-replay | Paper |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.tasks:
        cells = []
        for index, quality in enumerate(QUALITIES):
            episodes, win_rate = generate(find_task(name), quality, arguments.episodes)
            cells.append(f"{episodes.returns.mean():.2f} ({win_rate:.0%})")
            cells.append(f"{PAPER[name][index]:.2f}" if name in PAPER else "")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
