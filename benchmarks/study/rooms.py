"""The table of the four-room learners on the thesis's schedule."""

from statistics import fmean

from benchmarks.blocks import ROOT, markdown
from benchmarks.study import plans
from sd_cql.runs.finished import Run

ROWS = ROOT / "benchmarks/four_rooms/schedule.jsonl"
_TASKS = "train", "reachable", "unreachable"
# The means of the thesis's ten runs on mixed data. It stored no scores on the training mazes.
_THESIS = {"bc": ("BC", "14.1", "12.7"), "wsac_n": ("WSAC-N", "6.3", "6.8")}


def blocks() -> dict[str, str]:
    runs, rows = plans.rows_in(ROWS).values(), []
    for algorithm in ("bc", "wsac_n", "sac_n"):
        if algorithm in _THESIS:
            name, *scores = _THESIS[algorithm]
            rows.append([f"The thesis's {name}", "", *scores])
        own = sorted((e for e in runs if e.algorithm == algorithm), key=lambda e: e.seed)
        rows.append([f"`{algorithm}`", *(_solved(own, task) for task in _TASKS)])
    return {"schedule": markdown(["", *map(str.title, _TASKS)], rows)}


def _solved(runs: list[Run], task: str) -> str:
    """The mean number of mazes, and each seed's."""
    counts = [round(e.scores[task] / 100 * e.summary["tasks"][task]["episodes"]) for e in runs]
    return f"{fmean(counts):.1f} ({', '.join(map(str, counts))})"
