"""Print the fidelity tables of docs/simulator.md, and the entries of maps.yaml's evidence."""

import argparse
import os
from pathlib import Path
from statistics import mean

from benchmarks.fidelity.policies import (
    random_policy,
    random_smacv2,
    real_policies,
    trained_policy,
)
from benchmarks.fidelity.positions import one_step_prediction, replay_prediction

NEEDED = ("policies.json", "more-policies.json", "scripted.json", "replays", "dataset/3m/medium")
SCORES = {"wins": ".1%", "return": ".2f", "length": ".1f"}


def print_scores(rows):
    _print_head("Policy", "Wins (real)", "Return (real)", "Steps (real)")
    for row in rows:
        cells = [
            f"{row[key]:{style}} ({_cell(row[f'real_{key}'], style)})"
            for key, style in SCORES.items()
        ]
        _print_row(row["name"], *cells)


def print_positions(rows):
    _print_head("Games", "Allies' error", "Enemies' error", "Health exact", "Killer aims")
    for row in rows:
        shares = [_cell(row.get(key), ".0%") for key in ("right_health", "killer_aims")]
        _print_row(row["name"], f"{row['allies']:.3f}", f"{row['enemies']:.3f}", *shares)


def print_evidence(trained, random):
    for name in dict.fromkeys(row["map"] for row in (*trained, *random)):
        errors = [_error(row) for row in trained if row["map"] == name]
        fields = [f"policies: {len(errors)}, error: {max(errors):.0f}"] if errors else []
        fields += [f"random_play: {round(_excess(row))}" for row in random if row["map"] == name]
        print(f"{name}: {{{', '.join(fields)}}}")


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.fidelity", description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000, help="for each policy")
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args(arguments)
    if options.episodes < 1 or options.seed < 0:
        parser.error("give at least 1 episode, and a seed of at least 0")
    data = Path(os.environ.get("SD_CQL_REFERENCE_DATA", "")).expanduser()
    if missing := [name for name in NEEDED if not (data / name).exists()]:
        parser.exit(
            1,
            f"{data / missing[0]} is missing; "
            "set SD_CQL_REFERENCE_DATA to the folder of real-game recordings\n",
        )

    sample = options.episodes, options.seed
    trained = [trained_policy(data, entry, *sample) for entry in real_policies(data).values()]
    print_scores(trained)
    errors = list(map(_error, trained))
    print(f"\nWin-rate error: {mean(errors):.1f} points on average, {max(errors):.1f} at most.\n")
    random = []
    for rows in (random_policy(data, *sample), random_smacv2(*sample)):
        print_scores(rows)
        close = sum(abs(_excess(row)) <= 15 for row in rows)
        print(f"\nThe return is within 15% on {close} of {len(rows)} maps.\n")
        random += rows
    recordings = one_step_prediction(data, None, options.seed)
    print_positions([recordings, *replay_prediction(data, options.seed)])
    print()
    print_evidence(trained, random)


def _error(row):
    return 100 * abs(row["wins"] - row["real_wins"])


def _excess(row):
    return 100 * (row["return"] / row["real_return"] - 1)


def _cell(value, style):
    return "-" if value is None else format(value, style)


def _print_head(*titles):
    _print_row(*titles)
    print("|---" * len(titles) + "|")


def _print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
