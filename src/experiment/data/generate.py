"""Making datasets: having a behaviour play them, and keeping the default ones in the cache."""

import zlib
from collections.abc import Callable

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.config.loader import flattened
from sd_cql.datasets.cache import cache_entry, read_entry, remove_abandoned_drafts
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.base import Engine, Policy, Task
from sd_cql.envs.behaviour import BATCH_EPISODES, Behaviour, RolloutBatch, Snapshot
from sd_cql.envs.suite import suite_of
from sd_cql.runners.episode_runner import record
from sd_cql.runs.plugin_code import code_hash, users_code
from sd_cql.utils.activity import doing
from sd_cql.utils.errors import InputError

FULL_SIZE = 2000  # episodes generated of each quality when a run asks for all
DATA_SEED = 0
_NOT_CACHED = "not cached (set SD_CQL_CACHE to a writable folder)"


def play_dataset(
    behaviour: Behaviour, engine: Engine, task: Task, quality: str, count: int, seed: int
) -> tuple[Episodes, float | None]:
    """`count` episodes, and their win rate if the task has wins."""
    generator = np.random.default_rng(_entropy(seed, quality))
    wins: list[int] = []
    played: list[int] = []

    def play(batch: RolloutBatch) -> Episodes:
        env_seed, policy_seed = generator.integers(2**31, size=2).tolist()
        activity = f"Generating {task.name} {quality}: {sum(played):,} of {count:,} episodes"
        with doing(activity), engine.make(task, batch.episodes, env_seed) as env:
            episodes, outcomes = record(env, _policy(batch.policy, task, policy_seed))
        played.append(len(episodes))
        wins.extend([int(outcomes.won.sum())] * env.has_wins)
        return episodes

    episodes = Episodes.concatenate(map(play, behaviour.batches(task, quality, count)))
    return episodes, sum(wins) / count if wins else None


def _entropy(seed: int, quality: str) -> list[int]:
    return [seed, zlib.crc32(quality.encode())]


def _policy(player: Callable[[int], Policy] | Snapshot, task: Task, seed: int) -> Policy:
    if not isinstance(player, Snapshot):
        return player(seed)
    from sd_cql.controllers.snapshots import snapshot_policy  # imports torch

    return snapshot_policy(player, task.layout, seed)


def behaviour_of(task: Task) -> Behaviour:
    """Who plays this task's default data."""
    if behaviour := suite_of(task).behaviour(task):
        return behaviour
    raise InputError(
        f"no data for {task.name} in dataset/, and no scripted team to generate it; "
        "set offline_data_folder to a folder that sd-cql convert or sd-cql collect wrote"
    )


def generate(task: Task, quality: str, count: int) -> tuple[Episodes, float | None]:
    """The default episodes, from the built-in engine, and their win rate. They never vary."""
    engine = task.suite.builtin_engine()
    return play_dataset(behaviour_of(task), engine, task, quality, count, DATA_SEED)


def cached(task: Task, quality: str, count: int) -> tuple[Episodes, str]:
    """The episodes of `generate`, and a few words on where they are kept."""
    engine, policy = task.suite.builtin_engine(), behaviour_of(task).label(quality)
    settings = flattened(task.suite.settings.to_dict())
    recipe = {
        "suite": task.suite.name,
        "settings": {
            k: v for k, v in settings.items() if suite_of(task).scopes.get(k, "task") == "task"
        },
        "code": code_hash(users_code([type(task.suite), *task.suite.user_code()])),
        "files": task.suite.files_read(),
        "episodes": count,
        "seed": _entropy(DATA_SEED, quality),
        "batch": BATCH_EPISODES,
        "policy": policy,
        "numpy": np.__version__,  # its random streams may change between releases
    }
    entry = cache_entry(task, quality, recipe)
    if entry and (episodes := read_entry(entry, task)):
        return episodes, f"read from {entry.parents[1]}"
    episodes, win_rate = generate(task, quality, count)
    if entry is None:
        return episodes, _NOT_CACHED
    remove_abandoned_drafts(entry)
    try:
        write_dataset(
            entry,
            task,
            episodes,
            engine=engine.name,
            simulator_version=engine.simulator_version,
            policy=policy,
            seed=DATA_SEED,
            win_rate=win_rate,
            compression="lzf",
        )
    except InputError:
        if read_entry(entry, task) is None:  # or else another run was quicker
            return episodes, _NOT_CACHED
    return episodes, f"now cached in {entry.parents[1]}"
