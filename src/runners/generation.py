"""Making datasets: having a behaviour play them, and keeping the default ones in the cache."""

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.components.errors import InputError
from sd_cql.datasets.behaviour import BATCH_EPISODES, Behaviour
from sd_cql.datasets.cache import cache_entry, read_entry, remove_abandoned_drafts
from sd_cql.datasets.qualities import QUALITIES
from sd_cql.datasets.scripts import default_behaviour
from sd_cql.datasets.writing import write_dataset
from sd_cql.envs.base import Task
from sd_cql.envs.engines import Engine
from sd_cql.envs.registry import open_builtin_engine
from sd_cql.runners.episode_runner import record

FULL_SIZE = 2000  # episodes generated of each quality when a run asks for all
DATA_SEED = 0
_NOT_CACHED = "not cached (set SD_CQL_CACHE to a writable folder)"


def play_dataset(
    behaviour: Behaviour, engine: Engine, task: Task, quality: str, count: int, seed: int
) -> tuple[Episodes, float]:
    """`count` episodes and their win rate."""
    generator = np.random.default_rng([seed, QUALITIES.index(quality)])
    batches, wins = [], 0
    for shift in behaviour.shifts(task, quality, count):
        env_seed, team_seed = generator.integers(2**31, size=2).tolist()
        with engine.make(task, shift.episodes, env_seed) as env:
            episodes, outcomes = record(env, shift.team(team_seed))
        batches.append(episodes)
        wins += int(outcomes.won.sum())
    return Episodes.concatenate(batches), wins / count


def behaviour_of(task: Task) -> Behaviour:
    """Who plays this task's default data."""
    if behaviour := default_behaviour(task):
        return behaviour
    raise InputError(
        f"no data for {task.name} in dataset/, and no scripted team to generate it; "
        "set offline_data_folder"
    )


def generate(task: Task, quality: str, count: int) -> tuple[Episodes, float]:
    """The default episodes, from the built-in engine, and their win rate. They never vary."""
    engine = open_builtin_engine(task)
    return play_dataset(behaviour_of(task), engine, task, quality, count, DATA_SEED)


def cached(task: Task, quality: str, count: int) -> tuple[Episodes, str]:
    """The episodes of `generate`, and a few words on where they are kept."""
    engine, policy = open_builtin_engine(task), behaviour_of(task).label(quality)
    recipe = {
        "episodes": count,
        "seed": DATA_SEED,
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
