"""A family in raw units whose entities say whether they are present, and random episodes of it."""

from pathlib import Path

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Block, Family, Layout, Roles, TaskSpec
from sd_cql.datasets.formats.writing import write_dataset

DEPOT = Family(
    name="depot",
    observation=(
        Block("own", ("x", "battery")),
        Block("enemy", ("here", "x", "health")),
        Block("ally", ("x", "here")),
    ),
    state=(Block("ally", ("here", "x")), Block("enemy", ("here", "health"))),
    fixed_actions=("wait", "left", "right"),
    attacks=True,
    state_holds_actions=False,
    roles=Roles(present="here"),
)

DEPOT_SECTION = {
    "name": "depot",
    "observation": [{block.kind: list(block.features)} for block in DEPOT.observation],
    "state": [{block.kind: list(block.features)} for block in DEPOT.state],
    "actions": list(DEPOT.fixed_actions),
    "enemy_actions": True,
    "roles": {"present": "here"},
    "tasks": {"lone": {"agents": 1, "enemies": 1}},
}


def depot_settings():
    """Writes a lone agent's logs in raw units, and returns the settings that train on them."""
    logs = depot_episodes(1, 1, lengths=[9, 9], shift=5000, unit=20)
    about = {"engine": "logs", "simulator_version": None, "policy": "", "seed": 0, "win_rate": None}
    write_dataset(Path("logs/lone/a/run"), TaskSpec("lone", logs.layout, 9), logs, **about)
    data = {"family": DEPOT_SECTION, "offline_data_folder": "logs", "offline_data_quality": "a"}
    return data | {"train_tasks": "lone", "test_tasks": "none", "seed": 0}


def depot_episodes(agents, enemies, spare=(0, 0), lengths=(4, 2, 3), shift=0, unit=1):
    """With `spare` more slots of each side, which are never filled and hold rubbish.

    Agents and enemies come and go. Measured columns are `shift + unit *` a normal number.
    """
    rng, lengths = np.random.default_rng(0), np.array(lengths)
    rows, (n, m) = (lengths + 1).sum(), np.add((agents, enemies), spare)
    alive, present = np.zeros((rows, n), bool), np.zeros((rows, m), bool)
    alive[:, :agents] = rng.random((rows, agents)) < 0.8
    present[:, :enemies] = rng.random((rows, enemies)) < 0.7
    alive[:, 0] = True
    own, other = np.full((rows, n, 2), 7.0), np.full((rows, m, 2), -1.0)
    own[:, :agents] = shift + unit * rng.normal(size=(rows, agents, 2))
    other[:, :enemies] = shift + unit * rng.normal(size=(rows, enemies, 2))
    seen, team = np.dstack([present, other]), np.dstack([own[..., 0], alive])
    views = [
        np.hstack([own[:, i], seen.reshape(rows, -1), np.delete(team, i, 1).reshape(rows, -1)])
        for i in range(n)
    ]
    state = [team[..., ::-1].reshape(rows, -1), seen[..., ::2].reshape(rows, -1)]
    available = np.hstack([np.ones((rows, 3), bool), present])[:, None] & alive[..., None]
    available[..., 0] = True
    actions = np.zeros((rows, n), np.int64)
    draws = rng.random((rows, agents, 3 + enemies))
    actions[:, :agents] = (draws * available[:, :agents, : 3 + enemies]).argmax(-1)
    reward = rng.random(rows).astype(np.float32)
    reward[np.cumsum(lengths + 1) - 1] = 0
    obs = (np.stack(views, axis=1) * alive[..., None]).astype(np.float32)
    fields = obs, np.hstack(state).astype(np.float32), available, actions, reward
    return Episodes(Layout(DEPOT, n, m), lengths, *fields, np.zeros(rows, bool), alive)
