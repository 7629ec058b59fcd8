"""A learner with its data, held by a worker process and timed one update at a time."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import sd_cql
from benchmarks.speed.processes import peak_megabytes
from sd_cql.components.episodes import Episodes
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.lookup import find_task, tasks_of
from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION
from sd_cql.experiment.data.find import load_sources
from sd_cql.experiment.data.generate import play_dataset
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.evaluation import evaluate_agent
from sd_cql.runners.updates import build_buffers, build_learner, update_once
from sd_cql.utils.machine import tuned_machine

_CPU = torch.device("cpu")
_held: dict[str, Any] = {"machine": ExitStack()}


def medium_data(name: str, folder: Path | None, size: int) -> Episodes:
    """From `folder`, or else of the scripted team, which plays every map."""
    task = find_task(name)
    if folder:
        options = {"size": size, "shuffle": False, "run_name": None, "seed": 0}
        return load_sources([(task, "medium")], folder=folder, **options, say=len)[0].episodes
    return play_dataset(
        task.suite.behaviour(task, scripted=True),
        task.suite.builtin_engine(),
        task,
        "medium",
        size,
        0,
    )[0]


def prepare(
    algorithm: str,
    task: str,
    folder: Path | None,
    size: int,
    tuned: bool,
    budget: str | None = None,
) -> Any:
    """Load the data and build a learner. Returns the load's seconds and megabytes."""
    _held["machine"].enter_context(tuned_machine(1))
    settings = {"seed": 0, "train_tasks": task, "test_tasks": task, "tuned": tuned}
    config = configure(algorithm, None, settings | {"budget": budget})
    _held["learner"] = build_learner(config, find_task(task).layout.family, _CPU)
    _held["learner"].step = 0  # past any first stage
    before, start = peak_megabytes(), time.process_time()
    _held["buffers"] = build_buffers(_held["learner"], [medium_data(task, folder, size)])
    return time.process_time() - start, peak_megabytes() - before


def update_seconds() -> float:
    """One whole update: draw, losses, gradients and optimiser."""
    start = time.process_time()
    update_once(_held["learner"], _held["buffers"])
    return time.process_time() - start


def matrix_share(updates: int) -> tuple[float, float]:
    """The GFLOP of PyTorch's matrix products in an update, and their rate as a share of the best.

    The best is that of one large product. The compiled kernels' arithmetic is not counted.
    """
    square, shares, counts = torch.randn(1024, 1024), [], []
    for _ in range(updates):
        with FlopCounterMode(display=False) as counter:
            update_once(_held["learner"], _held["buffers"])
        _held["learner"].step -= 1  # the same draw again, this time on the clock
        rate = counter.get_total_flops() / update_seconds()
        start = time.process_time()
        for _ in range(3):
            square @ square
        shares.append(rate / (3 * 2 * 1024**3 / (time.process_time() - start)))
        counts.append(counter.get_total_flops() / 1e9)
    return float(np.median(counts)), float(np.median(shares))


def write_copies(folder: Path, copies: int) -> None:
    """A dataset of this many copies of 2,000 generated episodes of 3m."""
    episodes = medium_data("3m", None, 2000).select(np.tile(np.arange(2000), copies))
    card = {"engine": "builtin", "simulator_version": SIMULATOR_VERSION, "seed": 0}
    run = folder / "3m/medium/copies"
    write_dataset(run, find_task("3m"), episodes, **card, policy="copies", win_rate=0)


def whole_run(algorithm: str, settings: dict[str, Any]) -> tuple[float, float, int, float]:
    """A run's seconds, those from its last stage on, that stage's steps, and its peak megabytes."""
    options = {"seed": 0, "threads": 1, "engine": "builtin", "use_cuda": False} | settings
    clock = {0: 0.0}  # by step; the last stage starts at step 0

    def note(step: int, _: dict[str, float]) -> None:
        clock[step] = time.process_time()

    with tempfile.TemporaryDirectory() as folder:
        sd_cql.train(algorithm, callback=note, local_results_path=folder, **options)
    seconds, earlier = time.process_time(), max(clock[step] for step in clock if step <= 0)
    return seconds, seconds - earlier, max(clock), peak_megabytes()


def evaluation_seconds(task_set: str) -> tuple[float, int, int]:
    """One evaluation of an untrained SD-CQL: its seconds, tasks and environment steps."""
    config = configure(None, None, {"task_set": task_set, "seed": 0})
    tasks = tasks_of(config, "test_tasks")
    family, engine = tasks[0].layout.family, tasks[0].suite.builtin_engine()
    agent = build_learner(config, family, _CPU).agent
    with tuned_machine(1), engine.make(tasks[0], 1, 0) as env:
        env.step(env.reset().avail_actions.argmax(-1))  # loads the compiled simulator
        start = time.process_time()
        results = evaluate_agent(agent, family, config, engine)
    steps = sum(int(each.outcomes.lengths.sum()) for each in results)
    return time.process_time() - start, len(tasks), steps
