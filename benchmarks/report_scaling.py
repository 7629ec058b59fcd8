"""How the time of `sd-cql report` grows from 100 to 1,000 run directories.

    python -m benchmarks.report_scaling

The runs are made up, with the files and sizes of the paper's marine-hard runs: 12 tasks and 70
tests. One more in each folder is damaged. Times are CPU seconds without imports, best of three.
"""

import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from sd_cql.cli.main import main as command
from tests.reports.samples import write_run

COUNTS = (100, 1000)
ALGORITHMS = ("sd_cql", "bc_t", "bc_r", "updet", "odis")
# How the number of runs grows: the seeds in a column, given that number.
SHAPES = {"more seeds": lambda count: count // len(ALGORITHMS), "more settings": lambda count: 5}


def write_runs(root: Path, count: int, seeds: int) -> Path:
    """Returns the damaged run."""
    rng = np.random.default_rng(0)
    for number in range(count + 1):
        column, seed = divmod(number, seeds)
        setting, algorithm = divmod(column, len(ALGORITHMS))
        folder = write_run(
            root,
            seed,
            rng.random(12).tolist(),
            algorithm=ALGORITHMS[algorithm],
            task_set="marine-hard-expert",
            number=number + 1,
            batch_size=setting + 1,
        )
    (folder / "summary.json").write_text('{"format": 1, "algor')
    return folder


def seconds(root: Path, damaged: Path) -> float:
    with redirect_stdout(io.StringIO()) as printed:
        start = time.process_time()
        status = command(["report", str(root)])
        taken = time.process_time() - start
    if status or f"Damaged, left out: {damaged} " not in printed.getvalue():
        raise SystemExit(f"the report on {root} failed, or did not name {damaged}")
    return taken


def main() -> None:
    for shape, seeds in SHAPES.items():
        best = []
        for count in COUNTS:
            with tempfile.TemporaryDirectory() as folder:
                damaged = write_runs(Path(folder), count, seeds(count))
                best.append(min(seconds(Path(folder), damaged) for _ in range(3)))
        times = ", ".join(f"{n:,} runs {t:.2f} s" for n, t in zip(COUNTS, best, strict=True))
        print(f"{shape}: {times}; ratio {best[1] / best[0]:.1f}")


if __name__ == "__main__":
    main()
