"""The QMIX teams that come with the package: teams/<map>.json, and its weights in <map>.npz."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sd_cql.components.fingerprints import source_fingerprint
from sd_cql.datasets.snapshots import Snapshot, Snapshots
from sd_cql.envs.base import Task

if TYPE_CHECKING:
    from sd_cql.modules.agents.base import Agent

FOLDER = Path(__file__).with_name("teams")
# The files that decide how a team's episodes go, besides its own.
_CODE = (
    *("datasets/snapshots.py", "controllers/exploration.py", "modules/agents/rnn.py"),
    *("envs/battle/*.py", "envs/battle/*.yaml"),
)


def shipped_team(task: Task) -> Snapshots | None:
    """The team of this map, if there is one."""
    if task.name not in (path.stem for path in FOLDER.glob("*.json")):
        return None
    card = json.loads((FOLDER / f"{task.name}.json").read_bytes())
    by_quality = {
        quality: [
            Snapshot(each["step"], partial(_agent, task, each["step"]), each["epsilon"])
            for each in snapshots
        ]
        for quality, snapshots in card["snapshots"].items()
    }
    digest = source_fingerprint(f"datasets/teams/{task.name}.*", *_CODE)
    return Snapshots("the shipped QMIX team", f"shipped QMIX {digest}", by_quality)


def _agent(task: Task, step: int) -> "Agent":
    """In double precision, so that no action hangs on how a machine rounds."""
    import torch

    from sd_cql.config.settings import RnnAgentSettings
    from sd_cql.modules.agents.rnn import RnnAgent

    with np.load(FOLDER / f"{task.name}.npz") as file:
        weights = {
            key.removeprefix(f"{step}/"): torch.from_numpy(file[key]).double()
            for key in file
            if key.startswith(f"{step}/")
        }
    with torch.device("meta"):  # draws no random numbers
        agent = RnnAgent(task.layout, RnnAgentSettings(len(weights["embedding.bias"])))
    agent.load_state_dict(weights, assign=True)
    return agent
