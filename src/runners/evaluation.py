"""Playing every test task, and summing up the results."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from sd_cql.config.checks import tasks_of
from sd_cql.config.schema import Config
from sd_cql.envs.base import Team
from sd_cql.envs.engines import Engine
from sd_cql.runners.episode_runner import Outcomes, play

SUMMARY_FORMAT = 1


@dataclass(frozen=True)
class TaskResult:
    task: str
    role: str  # source or unseen
    outcomes: Outcomes
    crashes: int
    episode_limit: int | None  # None if only the environment knows it

    @property
    def timeout_rate(self) -> float | None:
        """The share of episodes that reached the step limit without a win."""
        if self.episode_limit is None:
            return None
        return float(((self.outcomes.lengths >= self.episode_limit) & ~self.outcomes.won).mean())

    def figures(self) -> dict[str, Any]:
        return {
            "role": self.role,
            "episodes": len(self.outcomes.won),
            "win_rate": float(self.outcomes.won.mean()),
            "timeout_rate": self.timeout_rate,
            "return_mean": float(self.outcomes.returns.mean()),
            "length_mean": float(self.outcomes.lengths.mean()),
            "crashes": self.crashes,
        }


def evaluate_team(team: Team, config: Config, engine: Engine) -> list[TaskResult]:
    """Play each test task as one batch. Its episodes depend only on the seed and its name."""
    results = []
    for task in tasks_of(config, "test_tasks"):
        entropy = np.random.SeedSequence([config.seed, zlib.crc32(task.name.encode())])
        count = task.openings or config.test_nepisode
        with engine.make(task, count, int(entropy.generate_state(1)[0])) as env:
            role = "source" if task.name in config.train_tasks else "unseen"
            limit = None if config.family else task.episode_limit
            results.append(TaskResult(task.name, role, play(env, team), env.crashes, limit))
    return results


def mean_win_rates(results: Sequence[TaskResult]) -> dict[str, float]:
    """Source, unseen and overall means, each task with equal weight; empty groups are left out."""
    groups = {
        role: [each for each in results if each.role == role] for role in ("source", "unseen")
    }
    return {
        name: fmean(each.outcomes.won.mean() for each in group)
        for name, group in (groups | {"overall": list(results)}).items()
        if group
    }


def summarise(
    results: Sequence[TaskResult], config: Config, engine: Engine, step: int, data: dict[str, Any]
) -> dict[str, Any]:
    """The content of summary.json."""
    return {
        "format": SUMMARY_FORMAT,
        "algorithm": config.name,
        "task_set": config.task_set,
        "seed": config.seed,
        "step": step,
        "engine": engine.name,
        "simulator_version": engine.simulator_version,
        "evaluation_only": config.evaluate,
        "data": data,
        "tasks": {each.task: each.figures() for each in results},
        "mean_win_rate": mean_win_rates(results),
    }


def closing_table(summary: dict[str, Any], engine: Engine) -> str:
    """The summary for a terminal."""
    if not summary["tasks"]:
        return "{algorithm} on {task_set} at step {step:,}: trained, not tested".format_map(summary)
    width = max(len("overall mean"), *map(len, summary["tasks"]))
    lines = [
        f"{summary['algorithm']} on {summary['task_set']} at step {summary['step']:,}, "
        f"in {engine.description}",
        f"{'task':<{width}}  role    episodes  win rate  return  timed out",
    ]
    for name, task in summary["tasks"].items():
        lines.append(
            f"{name:<{width}}  {task['role']:<6}  {task['episodes']:>8}  "
            f"{task['win_rate']:>8.1%}  {task['return_mean']:>6.2f}  "
            + (
                f"{'unknown':>9}"
                if task["timeout_rate"] is None
                else f"{task['timeout_rate']:>9.1%}"
            )
            + (f"  ({task['crashes']} replayed after a crash)" if task["crashes"] else "")
        )
    for name, rate in summary["mean_win_rate"].items():
        lines.append(f"{name + ' mean':<{width + 18}}  {rate:>8.1%}")
    return "\n".join(lines)
