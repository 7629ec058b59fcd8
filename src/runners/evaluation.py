"""Playing every test task."""

import zlib

import numpy as np

from sd_cql.components.layout import Family
from sd_cql.config.schema import Config
from sd_cql.controllers.policy import AgentPolicy
from sd_cql.envs.base import Engine
from sd_cql.envs.lookup import role_of, tasks_of
from sd_cql.modules.agents.base import Agent
from sd_cql.runners.episode_runner import play
from sd_cql.runs.summary import TaskResult
from sd_cql.utils.activity import doing


def evaluate_agent(
    agent: Agent, family: Family, config: Config, engine: Engine
) -> list[TaskResult]:
    """Play each test task as one batch. Its episodes depend only on the seed and its name."""
    results = []
    for task in tasks_of(config, "test_tasks"):
        entropy = np.random.SeedSequence([config.seed, zlib.crc32(task.name.encode())])
        count = task.n_initial_states or config.test_nepisode
        role = role_of(task, (*config.train_tasks, *config.earlier_tasks))
        limit = task.episode_limit if task.suite.knows_step_limits else None
        env_seed, policy_seed = entropy.generate_state(2).tolist()
        with doing(f"Testing on {task.name}"), engine.make(task, count, env_seed) as env:
            outcomes = play(env, AgentPolicy(agent, family, config.test_policy, policy_seed))
            results.append(TaskResult(task.name, role, outcomes, env.crashes, limit, env.has_wins))
    return results
