"""The QMIX teams that come with the package: teams/<map>.json, and its weights in <map>.npz."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from sd_cql.envs.base import Task
from sd_cql.envs.behaviour import Snapshot, Snapshots, Weights
from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION
from sd_cql.utils.fingerprints import source_fingerprint

FOLDER = Path(__file__).with_name("teams")
# Cached episodes are kept until a team's files, the simulator's version or this number changes.
# Raise it if the same weights come to play differently; a test pins their episodes to these three.
PLAY_VERSION = 1


def shipped_team(task: Task) -> Snapshots | None:
    """The team of this map, if there is one."""
    if not (path := FOLDER / f"{task.name}.json").exists():
        return None
    by_quality = {
        quality: [
            Snapshot(each["step"], partial(_weights, task, each["step"]), each["epsilon"])
            for each in snapshots
        ]
        for quality, snapshots in json.loads(path.read_bytes())["snapshots"].items()
    }
    files = source_fingerprint(f"envs/smac/teams/{task.name}.*")
    digest = f"{files}-{SIMULATOR_VERSION}.{PLAY_VERSION}"
    return Snapshots("the shipped QMIX team", f"shipped QMIX {digest}", by_quality)


def _weights(task: Task, step: int) -> Weights:
    """In double precision, so that no action hangs on how a machine rounds."""
    with np.load(FOLDER / f"{task.name}.npz") as file:
        arrays = {
            key.removeprefix(f"{step}/"): file[key].astype(np.float64)
            for key in file
            if key.startswith(f"{step}/")
        }
    return Weights("rnn", {"rnn_hidden_dim": len(arrays["embedding.bias"])}, arrays)
