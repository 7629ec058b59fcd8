"""The tables of the runs at full length, and of the causes of cloning's transfer."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from benchmarks.blocks import markdown
from benchmarks.study import paper_command, plans
from benchmarks.study.cells import Cells, in_the_paper, with_interval

Scores = Mapping[str, float]  # of one run, by task
_EARLY = 2500  # the step at which the long runs are compared with the short ones
_PAPERS = {"sd_cql": "SD-CQL", "sd_cql_no_sd": "SD-CQL without skill discovery", "bc_t": "BC-t"}
_CLAIMS = {"From 3m alone, it beats BC-t": "bc_t", "It needs skill discovery": "sd_cql_no_sd"}
_READINGS = {
    "reading_default": "The defaults",
    "reading_change": "`reconstruction=change`",
    "reading_cosine": "`reconstruction=change lr_schedule=cosine`",
    "full_toy": "**The defaults, on new seeds**",
}


def blocks() -> dict[str, str]:
    outside = _outside()
    long = plans.finished("full_bc")
    length = {
        "`bc_t`, 35,000 steps": [run.scores for run in long],
        "`bc_t`, 2,500 steps": [run.curve[_EARLY] for run in long],
        "`bc_t agent_id_bits=4`, 2,500 steps": _scores("cloning_ids"),
        "ODIS's own BC-t, 2,500 steps": outside.pop("ODIS"),
    }
    data = {"This release's team, in version 2": _scores("cloning_cpu"), **outside}
    return {
        "paper command": paper_command.table(),
        "single": _single(),
        "single claims": _claims(),
        "readings": _table("`sd_cql`", {v: _scores(k) for k, v in _READINGS.items()}),
        "cloning length": _table("", length),
        "cloning data": _table("Who made the logs, and where the clone plays", data),
    }


def _single() -> str:
    runs = plans.finished("full_single", "full_bc")
    paper = in_the_paper(runs[0], _PAPERS)
    rows: dict[str, list[Scores]] = {}
    for algorithm, name in _PAPERS.items():
        rows[f"`{algorithm}`, simulated"] = [e.scores for e in runs if e.algorithm == algorithm]
        rows[f"The paper's {name}"] = [{e: paper[algorithm][e].mean for e in runs[0].scores}]
    return _table("", rows)


def _claims() -> str:
    runs = plans.finished("full_single", "full_bc")
    cells, paper, rows = Cells(runs), in_the_paper(runs[0], _CLAIMS.values()), []
    for claim, rival in _CLAIMS.items():
        ours = cells.lead("sd_cql", rival, [runs[0].task_set])
        theirs = paper["sd_cql"]["overall"].mean - paper[rival]["overall"].mean
        verdict = "**held**" if ours.interval[0] > 0 else "not held"
        rows.append([claim, verdict, with_interval(ours), f"{theirs:+.0f}"])
    return markdown(["Claim", "Verdict", "Our lead, simulated", "The paper's lead"], rows, 2)


def _scores(sweep: str) -> list[Scores]:
    return [run.scores for run in plans.finished(sweep)]


def _outside() -> dict[str, list[Scores]]:
    """Runs that need other programs or other people's policies, by their label."""
    runs = defaultdict(list)
    with (plans.FOLDER / "rows/cloning.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            label, _ = row.pop("label"), row.pop("seed")
            runs[label].append({task: float(rate) for task, rate in row.items()})
    return runs


def _table(heading: str, rows: Mapping[str, Sequence[Scores]]) -> str:
    tasks = list(next(iter(rows.values()))[0])
    lines = []
    for label, runs in rows.items():
        overall = [fmean(run.values()) for run in runs]
        seeds = ", ".join(f"{each:.0f}" for each in overall) * (len(runs) > 1)
        means = [fmean(run[task] for run in runs) for task in tasks] + [fmean(overall)]
        lines.append([label, *(f"{each:.1f}" for each in means), seeds])
    return markdown([heading, *tasks, "Overall", "Each seed"], lines)
