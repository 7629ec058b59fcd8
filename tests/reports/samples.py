"""Made-up run directories, in the files and fields that training writes."""

import json
from functools import cache

from sd_cql.experiment.settings.configure import configure
from sd_cql.reports.results import build_report
from sd_cql.runs.directory import lineage
from sd_cql.runs.finished import read_runs


@cache
def _defaults(algorithm, task_set):
    return configure(algorithm, None, {"task_set": task_set, "seed": 0}).to_dict()


def write_run(
    root,
    seed=1,
    rates=0.5,
    *,
    algorithm="sd_cql",
    task_set="toy",
    summary=None,
    fingerprint="f00d",
    finished="2025-01-01T00:00:00",
    origin=None,
    number=None,
    **changes,
):
    """The next run under `root`. `rates` are the final ones, and rise evenly until then."""
    runs = root / "sacred"
    runs.mkdir(parents=True, exist_ok=True)
    folder = runs / str(number or len(list(runs.iterdir())) + 1)
    folder.mkdir()
    settings = _defaults(algorithm, task_set) | {"seed": seed} | changes
    tasks, last = settings["test_tasks"], settings["t_max"]
    rates = dict(
        zip(tasks, rates if isinstance(rates, list) else [rates] * len(tasks), strict=True)
    )
    data = {
        task: {"quality": quality, "origin": "recorded", "episodes": 2000}
        | {"fingerprint": fingerprint}
        for task, quality in settings["train_tasks_data_quality"].items()
    }
    files = {
        "config.json": settings,
        "run.json": {"status": "COMPLETED", "stop_time": finished},
        "summary.json": {
            "format": 1,
            "algorithm": settings["name"],
            "task_set": task_set,
            "seed": seed,
            "step": last,
            "engine": "builtin",
            "simulator_version": 1,
            "evaluation_only": settings["evaluate"],
            "data": data,
            "tasks": {
                task: {"role": "source" if task in data else "unseen", "win_rate": rate}
                for task, rate in rates.items()
            },
        }
        | (summary or {}),
    }
    if origin:
        trained = json.loads((origin / "config.json").read_text())
        files["origin.json"] = {"step": trained["t_max"], "settings": trained, "data": data}
        files["origin.json"]["lineage"] = lineage(origin)
        settings["checkpoint_path"] = str(origin)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    lines = []
    for step in range(settings["log_interval"], last + 1, settings["log_interval"]):
        lines.append({"step": step, **{f"train/{name}": 1 / step for name in "abcdefghi"}})
        if step % settings["test_interval"] == 0 or step == last:
            tests = {f"test/{task}/win_rate": rate * step / last for task, rate in rates.items()}
            lines.append({"step": step, **tests})
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def report_of(*paths, paper=False):
    return build_report(*read_runs(paths), paper=paper)


def columns_of(root):
    """For each table, the seeds in each column, by its heading."""
    return [
        {", ".join(c.heading): [run.seed for run in c.group.runs] for c in results.columns}
        for results in report_of(root).results
    ]
