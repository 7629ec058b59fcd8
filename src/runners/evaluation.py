"""Playing every test task."""

import zlib

import numpy as np

from sd_cql.config.schema import Config
from sd_cql.envs.base import Engine, Policy
from sd_cql.envs.lookup import role_of, tasks_of
from sd_cql.runners.episode_runner import play
from sd_cql.runs.summary import TaskResult


def evaluate_policy(policy: Policy, config: Config, engine: Engine) -> list[TaskResult]:
    """Play each test task as one batch. Its episodes depend only on the seed and its name."""
    results = []
    for task in tasks_of(config, "test_tasks"):
        entropy = np.random.SeedSequence([config.seed, zlib.crc32(task.name.encode())])
        count = task.n_initial_states or config.test_nepisode
        role = role_of(task, (*config.train_tasks, *config.earlier_tasks))
        limit = task.episode_limit if task.suite.knows_step_limits else None
        with engine.make(task, count, int(entropy.generate_state(1)[0])) as env:
            outcomes = play(env, policy)
            results.append(TaskResult(task.name, role, outcomes, env.crashes, limit, env.has_wins))
    return results
