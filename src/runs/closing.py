"""The end of a run: its summary.json, and the table that it prints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from sd_cql.config.schema import Config
from sd_cql.envs.base import Engine
from sd_cql.runs.directory import SUMMARY, lineage
from sd_cql.runs.summary import (
    Summary,
    TaskResult,
    has_wins,
    mean_returns,
    mean_win_rates,
    task_set_title,
)
from sd_cql.utils.files import write_json

_MARKS = "*+#^"


def write_summary(
    folder: Path,
    results: Sequence[TaskResult],
    config: Config,
    engine: Engine,
    step: int,
    data: dict[str, Any],
    latest: Mapping[str, float],
    stages: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """Write summary.json and return its content.

    `latest` holds each metric's last value, and `stages` what each stage of training reported.
    """
    place = engine.name, engine.simulator_version
    summary = {
        "format": Summary.FORMAT.version,
        "algorithm": config.name,
        "task_set": task_set_title(config.task_set, config.to_dict()),
        "seed": config.seed,
        "step": step,
        "engine": engine.name,
        "simulator_version": engine.simulator_version,
        "evaluation_only": config.evaluate,
        "data": data,
        "inputs": lineage(folder).get("inputs", {}),
        "tasks": {
            each.task: each.metrics() | {"caveat": config.suite.score_caveat(each.task, *place)}
            for each in results
        },
        "stages": dict(stages),
        "has_wins": has_wins(results),
        "mean_win_rate": mean_win_rates(results),
        "mean_return": mean_returns(results),
        "validation": {
            key.partition("/")[2]: latest[key] for key in latest if key.startswith("validation/")
        },
    }
    write_json(folder / SUMMARY, summary)
    return summary


def footnotes(caveats: Mapping[str, str | None]) -> tuple[dict[str, str], list[str]]:
    """A mark for each task that has a caveat, and a sentence for each mark."""
    tasks = defaultdict(list)
    for task, caveat in caveats.items():
        if caveat:
            tasks[caveat].append(task)
    marks: dict[str, str] = {}
    lines = []
    for number, (caveat, names) in enumerate(tasks.items()):
        mark = _MARKS[number % len(_MARKS)] * (number // len(_MARKS) + 1)
        marks |= dict.fromkeys(names, mark)
        lines.append(f"{mark} {', '.join(names)}: {caveat}.")
    return marks, lines


def closing_table(summary: dict[str, Any], engine: Engine) -> str:
    """The summary for a terminal."""
    title = "{algorithm} on {task_set} at step {step:,}".format_map(summary)
    if not (tasks := summary["tasks"]):
        held_out = summary["validation"].items()
        figures = "".join(f"\nvalidation/{k} {v:.4f}" for k, v in held_out if "/" not in k)
        return f"{title}: trained, not tested{figures}"
    marks, notes = footnotes({name: task["caveat"] for name, task in tasks.items()})
    rows = [
        [
            *(name + marks.get(name, ""), task["role"], task["episodes"]),
            *(f"{task['win_rate']:.1%}", f"{task['return_mean']:.2f}"),
            "unknown" if task["timeout_rate"] is None else f"{task['timeout_rate']:.1%}",
            f"({task['crashes']} replayed after a crash)" if task["crashes"] else "",
        ]
        for name, task in tasks.items()
    ]
    headers = ["task", "role", "episodes", "win rate", "return", "timed out", ""]
    means = {name: f"{rate:.1%}" for name, rate in summary["mean_win_rate"].items()}
    if not summary["has_wins"]:
        means = {name: f"{mean:.2f}" for name, mean in summary["mean_return"].items()}
        headers, *rows = ([*row[:3], row[4]] for row in (headers, *rows))
    rows += [[f"{name} mean", "", "", mean] for name, mean in means.items()]
    align = ["left"] * 2 + ["right"] * (len(headers) - 2)
    table = tabulate(rows, headers, "plain", disable_numparse=True, colalign=align)
    return "\n".join([f"{title}, in {engine.description}", table, *notes])
