"""Small random datasets, and a plain writer of ODIS's format that shares no code with ours."""

import h5py
import numpy as np

from sd_cql.components.episodes import ROW_FIELDS, Episodes
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.lookup import find_task

TASK = find_task("3m")


def random_episodes(count, seed=0, task=TASK):
    """Episodes of 3 to 20 steps."""
    rng, layout = np.random.default_rng(seed), task.layout
    lengths = rng.integers(3, 21, count)
    rows, last = (lengths + 1).sum(), np.cumsum(lengths + 1) - 1
    actions = rng.integers(layout.n_actions, size=(rows, layout.n_agents))
    available = rng.random((rows, layout.n_agents, layout.n_actions)) < 0.5
    np.put_along_axis(available, actions[..., None], True, axis=-1)
    reward = rng.random(rows, np.float32)
    reward[last] = 0
    return Episodes(
        layout,
        lengths,
        obs=rng.random((rows, layout.n_agents, layout.obs_size), np.float32),
        state=rng.random((rows, layout.state_size), np.float32),
        avail_actions=available,
        actions=actions,
        reward=reward,
        terminated=np.isin(np.arange(rows), last - 1),
    )


def padded(episodes, slots=61):
    rows = {
        "obs": episodes.obs,
        "state": episodes.state,
        "actions": episodes.actions[..., None],
        "actions_onehot": np.float32(
            episodes.actions[..., None] == np.arange(episodes.layout.n_actions)
        ),
        "avail_actions": np.int32(episodes.avail_actions),
        "reward": episodes.reward[:, None],
        "terminated": np.uint8(episodes.terminated[:, None]),
        "filled": np.ones((len(episodes.reward), 1), np.int64),
    }
    arrays = {}
    for name, values in rows.items():
        arrays[name] = np.zeros((len(episodes), slots, *values.shape[1:]), values.dtype)
        for index, start in enumerate(episodes.starts):
            count = episodes.lengths[index] + 1
            arrays[name][index, :count] = values[start : start + count]
    return arrays


def save(path, arrays, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
    return path


def write(run, episodes, task=TASK, engine="builtin", simulator_version=1, **options):
    """Our own writer, with a card."""
    return write_dataset(
        run,
        task,
        episodes,
        engine=engine,
        simulator_version=simulator_version,
        policy="random",
        seed=3,
        win_rate=0.25,
        **options,
    )


def assert_same(actual, expected):
    for name in ("lengths", "alive", *ROW_FIELDS):
        np.testing.assert_array_equal(
            getattr(actual, name), getattr(expected, name), err_msg=name, strict=True
        )
