"""Train the QMIX teams that come with the package, and write them to src/envs/smac/teams/.

    python -m tools.ship_teams [MAP ...]

A map that has a finished run in results/teams/ is not trained again.
"""

import argparse
import json
import shlex
from pathlib import Path

import numpy as np

from benchmarks.generated_data import PAPER
from sd_cql.cli.main import main as command
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.shipped_teams import FOLDER
from sd_cql.experiment.data.generate import play_dataset
from sd_cql.experiment.data.run_policies import as_behaviour, exploration, leading_up_to
from sd_cql.runs.checkpoints import all_checkpoints
from sd_cql.utils.files import atomic, write_json

RUNS = Path("results/teams")
# An even fight of marines is learned early, so it needs fewer steps and closer checkpoints.
EARLY = "t_max=400000 test_interval=5000 save_model_interval=5000"
SETTINGS = {"3m": EARLY, "5m": EARLY, "10m": EARLY, "3s5z": "t_max=1000000"}
SETTINGS |= {"9m_vs_10m": "t_max=1300000"}
CHOICE_SEED = 12345  # not that of the generated data
CHOICE_EPISODES = 400
NEAR, WORTH_A_LOOK = 0.5, 1.5  # in return


def training_words(name):
    return shlex.split(
        f"--config=qmix_cpu --env-config=sc2 with env_args.map_name={name} engine=builtin "
        f"seed=1 threads=1 use_tensorboard=False {SETTINGS.get(name, '')}"
    )


def finished_run(name):
    words = [*training_words(name), f"local_results_path={RUNS / name}"]
    if not any((RUNS / name).glob("sacred/*/summary.json")) and (status := command(words)):
        raise SystemExit(status)
    return max((RUNS / name).glob("sacred/*/summary.json")).parent


def choose_medium(name, run, checkpoints):
    """The first checkpoint whose return is near that of the paper's medium data."""
    task, wanted = find_task(name), PAPER[name][1]
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    key = f"test/{name}/return_mean"
    tested = {line["step"]: line[key] for line in lines if key in line}
    for checkpoint in checkpoints:
        if abs(tested[checkpoint.step] - wanted) < WORTH_A_LOOK:
            team, engine = as_behaviour("medium", [checkpoint]), task.suite.builtin_engine()
            episodes, _ = play_dataset(team, engine, task, "medium", CHOICE_EPISODES, CHOICE_SEED)
            if abs(episodes.returns.mean() - wanted) < NEAR:
                return checkpoint
    raise SystemExit(f"no checkpoint of {run} returns about {wanted}; save them more often")


def ship(name):
    run = finished_run(name)
    checkpoints = all_checkpoints(run)
    medium = choose_medium(name, run, checkpoints)
    chosen = {
        "expert": checkpoints[-1:],
        "medium": [medium],
        "medium-replay": leading_up_to(checkpoints, medium),
    }
    weights = {
        f"{checkpoint.step}/{key}": weight.half().numpy()
        for group in chosen.values()
        for checkpoint in group
        for key, weight in checkpoint.load_agent().state_dict().items()
    }
    with atomic(FOLDER / f"{name}.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(file, **weights)
    snapshots = {
        quality: [
            {"step": each.step, "epsilon": round(exploration(each), 3) * ("replay" in quality)}
            for each in group
        ]
        for quality, group in chosen.items()
    }
    card = {
        "command": shlex.join(["sd-cql", *training_words(name)]),
        "simulator_version": json.loads((run / "summary.json").read_text())["simulator_version"],
        "snapshots": snapshots,
    }
    write_json(FOLDER / f"{name}.json", card)
    print(name, {quality: [each.step for each in group] for quality, group in chosen.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("maps", nargs="*", default=list(PAPER))
    for each in parser.parse_args().maps:
        ship(each)
