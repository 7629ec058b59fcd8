"""Train the teams that come with the package, and write them to src/envs/smac/teams/.

    python -m tools.ship_teams [TEAM ...]

A team is one of the paper's source maps, or a race of SMACv2. One that has a finished run in
results/teams/ is not trained again.
"""

import argparse
import json
import shlex
from pathlib import Path

import numpy as np

from benchmarks.generated_data import PAPER
from sd_cql.cli.main import main as command
from sd_cql.envs.behaviour import Snapshot, Snapshots
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.shipped_teams import FOLDER
from sd_cql.experiment.data.generate import play_dataset
from sd_cql.experiment.data.run_policies import (
    REPLAY_SNAPSHOTS,
    exploration,
    first_to_reach,
    leading_up_to,
)
from sd_cql.runs.checkpoints import all_checkpoints
from sd_cql.utils.files import atomic, write_json

RUNS = Path("results/teams")
RACES = ("terran", "protoss", "zerg")
# An even fight of marines is learned early, so it needs fewer steps and closer checkpoints.
EARLY = "t_max=400000 test_interval=5000 save_model_interval=5000"
SETTINGS = {"3m": EARLY, "5m": EARLY, "10m": EARLY, "3s5z": "t_max=1000000"}
SETTINGS |= {"5m_vs_6m": "t_max=1200000", "9m_vs_10m": "t_max=1300000"}
SETTINGS |= dict.fromkeys(RACES, "t_max=3000000 save_model_interval=50000")
CHOICE_SEED = 12345  # not that of the generated data
CHOICE_EPISODES = 400
NEAR, WORTH_A_LOOK = 0.5, 1.5  # in return
REPLAY_CANDIDATES, REPLAY_EPISODES = 12, 100


def training_words(name):
    what = f"--config=qmix_cpu --env-config=sc2 with env_args.map_name={name}"
    if name in RACES:
        what = f"--config=mappo with task_set={name}-expert test_tasks={name}_5_vs_5"
    return shlex.split(
        f"{what} engine=builtin seed=1 threads=1 use_tensorboard=False {SETTINGS.get(name, '')}"
    )


def finished_run(name):
    words = [*training_words(name), f"local_results_path={RUNS / name}"]
    if not any((RUNS / name).glob("sacred/*/summary.json")) and (status := command(words)):
        raise SystemExit(status)
    return max((RUNS / name).glob("sacred/*/summary.json")).parent


def tested(checkpoint):
    return Snapshot(checkpoint.step, checkpoint.load_agent)


def exploring(checkpoint):
    """As it played in training: QMIX with its ε, and MAPPO by sampling."""
    if checkpoint.settings["learner"] == "mappo":
        return tested(checkpoint)._replace(test_policy="sample")
    return tested(checkpoint)._replace(epsilon=round(exploration(checkpoint), 3))


def score(task, snapshot, count=CHOICE_EPISODES):
    """The mean return and the win rate."""
    team, engine = Snapshots("", "", {"medium": [snapshot]}), task.suite.builtin_engine()
    episodes, win_rate = play_dataset(team, engine, task, "medium", count, CHOICE_SEED)
    return episodes.returns.mean(), win_rate


def choose_medium(task, run, checkpoints):
    """The first checkpoint whose return is near the paper's medium data's, or else the nearest."""
    wanted, key = PAPER[task.name][1], f"test/{task.name}/return_mean"
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    returns = {line["step"]: line[key] for line in lines if key in line}
    gaps = []
    for each in checkpoints:
        if abs(returns[each.step] - wanted) < WORTH_A_LOOK:
            gaps.append((abs(score(task, tested(each))[0] - wanted), each))
            if gaps[-1][0] < NEAR:
                break
    if not gaps:
        raise SystemExit(f"no checkpoint of {run} returns about {wanted}; save them more often")
    return min(gaps, key=lambda pair: pair[0])[1]


def choose_replay(task, snapshots):
    """A few from the stretch of training whose return is nearest to the paper's replay data's.

    A replay buffer holds only a stretch: the latest episodes.
    """
    candidates = spread(snapshots, REPLAY_CANDIDATES)
    returns = {each.step: score(task, each, REPLAY_EPISODES)[0] for each in candidates}
    stretches = [
        spread(candidates[first:last], REPLAY_SNAPSHOTS)
        for first in range(len(candidates))
        for last in range(first + 2, len(candidates) + 1)
        if first == 0 or last == len(candidates)
    ]
    wanted = PAPER[task.name][2]
    return min(stretches, key=lambda e: abs(np.mean([returns[each.step] for each in e]) - wanted))


def spread(items, count):
    """At most so many, evenly spaced, with the first and the last."""
    return [
        items[each] for each in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))
    ]


def choose(name, run, checkpoints):
    """The snapshots of each quality. A race's medium team wins half as often as its expert."""
    expert = tested(checkpoints[-1])
    if name in RACES:
        task = find_task(f"{name}_5_vs_5")
        wanted = score(task, expert)[1] / 2
        medium = first_to_reach(checkpoints, wanted, lambda each: score(task, tested(each))[1])
        replay = list(map(exploring, leading_up_to(checkpoints, medium)))
    else:
        task = find_task(name)
        medium = choose_medium(task, run, checkpoints)
        replay = choose_replay(task, [exploring(e) for e in checkpoints if e.step <= medium.step])
    return {"expert": [expert], "medium": [tested(medium)], "medium-replay": replay}


def ship(name):
    run = finished_run(name)
    checkpoints = all_checkpoints(run)
    chosen = choose(name, run, checkpoints)
    weights = {
        f"{snapshot.step}/{key}": weight.half().numpy()
        for group in chosen.values()
        for snapshot in group
        for key, weight in snapshot.load().state_dict().items()
    }
    with atomic(FOLDER / f"{name}.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(file, **weights)
    settings = checkpoints[-1].settings
    sizes = ("entity_embed_dim", "feed_forward_dim") if name in RACES else ("rnn_hidden_dim",)
    card = {
        "command": shlex.join(["sd-cql", *training_words(name)]),
        "simulator_version": json.loads((run / "summary.json").read_text())["simulator_version"],
        "algorithm": settings["learner"].upper(),
        "agent": settings["agent"],
        "agent_settings": {key: settings[key] for key in sizes},
        "snapshots": {
            quality: [
                {"step": each.step, "epsilon": each.epsilon, "test_policy": each.test_policy}
                for each in group
            ]
            for quality, group in chosen.items()
        },
    }
    write_json(FOLDER / f"{name}.json", card)
    print(name, {quality: [each.step for each in group] for quality, group in chosen.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("teams", nargs="*", default=[*PAPER, *RACES])
    for each in parser.parse_args().teams:
        ship(each)
