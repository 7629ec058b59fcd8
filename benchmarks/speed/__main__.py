"""Print the speed figures of docs/speed.md. Times are CPU times, and medians where repeated."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.speed.processes import call, in_new_process, peak_megabytes, worker

EPISODES = 256  # to draw from; an update's time does not depend on it
RECIPES = ("relational", "omiga", "sd_cql_e2e", "sd_cql", "bc_t", "odis", "stairs", "hissd")
RUNS = (
    ("world_model", {"task_set": "marine-hard-medium", "budget": "cpu"}),
    ("relational", {"task_set": "marine-hard-medium", "budget": "cpu"}),
    ("sd_cql", {"task_set": "marine-hard-medium", "t_max": 15}),
    ("mappo", {"env_args.map_name": "3s5z"}),
)


def take_turns(processes: Sequence[ProcessPoolExecutor], repeats: int) -> list[float]:
    """Each one's median update time. They alternate on the same draws, after one to warm up."""
    rounds = [
        [process.submit(call, "update_seconds").result() for process in processes]
        for _ in range(repeats + 1)
    ]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def compare(algorithm: str, task: str, folder: Path | None, repeats: int) -> None:
    with worker() as plain, worker() as tuned:
        for process, is_tuned in ((tuned, True), (plain, False)):
            process.submit(call, "prepare", algorithm, task, folder, EPISODES, is_tuned).result()
        slow, fast = take_turns((plain, tuned), repeats)
        memory = [process.submit(peak_megabytes).result() for process in (plain, tuned)]
        work, share = tuned.submit(call, "matrix_share", 3).result()
    print(
        f"{algorithm:<7} {task:<5} {'recorded' if folder else 'scripted':<9} {slow * 1e3:>8,.0f} "
        f"{fast * 1e3:>8,.0f} {slow / fast:>5.1f}x {memory[0]:>8,.0f} {memory[1]:>8,.0f} "
        f"{work:>6.1f} {share:>11.0%}",
        flush=True,
    )


def updates(options: argparse.Namespace) -> None:
    print("One update at batch 32, on medium data. Memory is the peak of the whole process.")
    print(f"{'':<23} plain ms tuned ms  ratio plain MB tuned MB  GFLOP of matmul rate")
    reference = os.environ.get("SD_CQL_REFERENCE_DATA")
    for algorithm in options.algorithms.split(","):
        for task in options.tasks.split(","):
            if task == "3m" and reference:
                compare(algorithm, task, Path(reference, "dataset"), 3 * options.repeats)
            compare(algorithm, task, None, options.repeats * (3 if task == "3m" else 1))


def recipes(options: argparse.Namespace) -> None:
    print("Milliseconds an update at budget=cpu, on scripted medium data.")
    print(f"{'':<11}", *(f"{task:>7}" for task in options.tasks.split(",")))
    for algorithm in RECIPES:
        times = []
        with worker() as process:
            for task in options.tasks.split(","):
                process.submit(
                    call, "prepare", algorithm, task, None, EPISODES, True, "cpu"
                ).result()
                times += take_turns([process], 3 * options.repeats)
        print(f"{algorithm:<11}", *(f"{each * 1e3:>7,.0f}" for each in times), flush=True)


def runs(_: argparse.Namespace) -> None:
    print("Whole runs, with start-up and tests. Data or code that is not cached yet counts too.")
    for algorithm, settings in RUNS:
        seconds, last, steps, peak = in_new_process(call, "whole_run", algorithm, settings)
        words = " ".join(f"{key}={value}" for key, value in settings.items())
        print(
            f"{algorithm} {words}: {seconds:.0f} s, {last / seconds:.0%} from the last stage on; "
            f"{steps / seconds:,.1f} steps a second; {peak:,.0f} MB at most",
            flush=True,
        )


def scaling(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name, worker() as small, worker() as large:
        in_new_process(call, "write_copies", Path(name), 10)
        processes = {2_000: small, 20_000: large}
        loads = [
            process.submit(call, "prepare", "sd_cql", "3m", Path(name), size, True).result()
            for size, process in processes.items()
        ]
        times = take_turns((small, large), 5 * options.repeats)
    for size, (seconds, megabytes), update in zip(processes, loads, times, strict=True):
        print(
            f"{size:>6,} episodes of 3m: loaded in {seconds:.2f} s and {megabytes:,.0f} MB; "
            f"{update * 1e3:.0f} ms an update"
        )


def evaluation(_: argparse.Namespace) -> None:
    seconds, tasks, steps = in_new_process(call, "evaluation_seconds", "marine-hard-expert")
    print(
        f"Evaluating on marine-hard in the simulator ({tasks} tasks, 32 episodes each, "
        f"{steps:,} steps of an untrained policy): {seconds:.1f} s"
    )


def simulator(_: argparse.Namespace) -> None:
    subprocess.run([sys.executable, "-m", "benchmarks.simulator_speed"], check=True)


def main() -> None:
    sections = {
        each.__name__: each for each in (runs, updates, recipes, scaling, evaluation, simulator)
    }
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", choices=sections, action="append", help="default: all")
    parser.add_argument("--algorithms", default="sd_cql", help="for updates, as in sd_cql,bc_t")
    parser.add_argument("--tasks", default="3m,10m,3s5z", help="for updates")
    parser.add_argument("--repeats", type=int, default=3, help="timed updates on a large task")
    options = parser.parse_args()
    for name in options.only or sections:
        sections[name](options)
        print(flush=True)


if __name__ == "__main__":
    main()
