"""The table and the curve of the paper's command, which was run once as the README gives it."""

from matplotlib.figure import Figure

from benchmarks.blocks import markdown
from benchmarks.study import plans
from benchmarks.study.cells import in_the_paper, overall
from sd_cql.envs.lookup import engine_label
from sd_cql.reports.estimates import role_means
from sd_cql.runs.finished import Run

_LINES = {"source": "#0072b2", "unseen": "#e69f00", "overall": "black"}


def _run() -> Run:
    (run,) = plans.saved("paper_command").values()
    return run


def table() -> str:
    run = _run()
    paper = in_the_paper(run)
    columns = paper[run.algorithm], paper["bc_t"]
    scores = run.scores | {"overall": overall(run)}
    rows = [
        [
            task + " (source)" * (run.roles.get(task) == "source"),
            f"{score:.1f}",
            *(f"{each[task].mean:.2f} ± {each[task].deviation:.2f}" for each in columns),
        ]
        for task, score in scores.items()
    ]
    return markdown(["Task", "Ours, simulated", "The paper's SD-CQL", "The paper's BC-t"], rows)


def curve() -> Figure:
    run = _run()
    means = [role_means(scores, run.roles) for scores in run.curve.values()]
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.add_subplot()
    for name, colour in _LINES.items():
        axes.plot(list(run.curve), [each[name] for each in means], color=colour, label=name)
    axes.set(xlim=(0, run.step), ylim=(0, 100), xlabel="step", ylabel="win rate (%)")
    axes.set_title(f"In {engine_label(run.engine, run.simulator_version)}")
    axes.grid(color="#dddddd")
    figure.legend(loc="outside right upper")
    return figure
