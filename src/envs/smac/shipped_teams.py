"""The trained teams that come with the package: teams/<name>.json, and weights in <name>.npz.

A team is named after its map or, in SMACv2, after its race, whose maps it plays at any size.
"""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sd_cql.envs.base import Task
from sd_cql.envs.behaviour import Snapshot, Snapshots, Weights
from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION
from sd_cql.envs.smac.tasks import scenario_of
from sd_cql.utils.fingerprints import source_fingerprint

FOLDER = Path(__file__).with_name("teams")
# Cached episodes are kept until a team's files, the simulator's version or this number changes.
# Raise it if the same weights come to play differently; a test pins their episodes to these three.
PLAY_VERSION = 1


def shipped_team(task: Task) -> Snapshots | None:
    """The team of this map, if there is one."""
    scenario = scenario_of(task)
    name = task.layout.family.name if scenario.row.is_v2 else task.name
    if not scenario.battle or not (path := FOLDER / f"{name}.json").exists():
        return None
    card = json.loads(path.read_bytes())
    by_quality = {
        quality: [Snapshot(load=partial(_weights, name, card, e["step"]), **e) for e in snapshots]
        for quality, snapshots in card["snapshots"].items()
    }
    files = source_fingerprint(f"envs/smac/teams/{name}.*")
    title = f"shipped {card['algorithm']}"
    origin = f"{title} {files}-{SIMULATOR_VERSION}.{PLAY_VERSION}"
    return Snapshots(f"the {title} team", origin, by_quality)


def _weights(name: str, card: Mapping[str, Any], step: int) -> Weights:
    """In double precision if the agent takes it, so that no action hangs on rounding."""
    precision = np.float64 if card["agent"] == "rnn" else np.float32
    with np.load(FOLDER / f"{name}.npz") as file:
        arrays = {
            key.removeprefix(f"{step}/"): file[key].astype(precision)
            for key in file
            if key.startswith(f"{step}/")
        }
    return Weights(card["agent"], card["agent_settings"], arrays)
