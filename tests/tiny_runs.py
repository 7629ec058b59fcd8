"""Whole runs that take a fraction of a second, and ways to stop them at a chosen moment."""

import json
import multiprocessing
import os
import signal
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch

from sd_cql.cli.main import main
from sd_cql.envs.lookup import find_task
from sd_cql.learners.base import Learner
from sd_cql.runners import trainer
from sd_cql.utils import stored as formats
from tests.datasets.samples import padded, random_episodes, save
from tests.runs.events import read_events as events

# Two source tasks, so every update is two steps. The intervals mostly miss each other.
SETTINGS = {
    "train_tasks": "3m,4m",
    "test_tasks": "3m",
    "offline_data_folder": "data",
    "seed": 1,
    "t_max": 20,
    "log_interval": 6,
    "test_interval": 8,
    "save_model_interval": 10,
    "test_nepisode": 2,
    "batch_size": 2,
    "use_cuda": False,
    "threads": 1,
}
ONLINE = {"t_max": 600, "batch_size_run": 2, "updates_per_run": 1, "buffer_size": 5}
ONLINE |= {"save_model_interval": 200, "test_interval": 400, "offline_data_folder": None}
CHEAPEST = "bc_t"
OWN_SETTINGS = {
    "sd_cql": {"target_update_interval": 6, "cql_samples": 4},
    "odis": {"target_update_interval": 6, "pretrain_steps": 14},
    "sd_cql_e2e": {"target_update_interval": 6, "cql_samples": 4},
    "qmix_cpu": ONLINE | {"agent": "pooled", "mixer": "sum", "optimizer": "adam"},
    "relational": {"probe_steps": 2, "min_exploration": 0, "critic_steps": 5},
}


def write_data(folder, seed=0):
    for task in ("3m", "4m"):
        arrays = padded(random_episodes(6, seed, find_task(task)))
        save(folder / task / "medium" / "run" / "part_0.h5", arrays)


def enter_project(folder, monkeypatch):
    """Work in `folder`, with data in it. Returns where the first run will go."""
    write_data(folder / "data")
    monkeypatch.chdir(folder)
    return folder / "results" / "sacred" / "1"


def settings(algorithm=CHEAPEST, **changes):
    """As words. A setting changed to None is left out."""
    chosen = SETTINGS | OWN_SETTINGS.get(algorithm, {}) | changes
    return [f"{key}={value}" for key, value in chosen.items() if value is not None]


def command(algorithm=CHEAPEST, **changes):
    return [f"--config={algorithm}", "with", *settings(algorithm, **changes)]


@contextmanager
def at(moment, step, action):
    """Call `action` in the "update" that reaches `step`, or in that step's "save" or "test"."""
    reached = [None]

    def update(learner, *arguments, original=Learner.advance):
        metrics = original(learner, *arguments)
        reached[0] = learner.step
        return metrics

    def then_act(original):
        def wrapped(*arguments):
            result = original(*arguments)
            if reached[0] == step and (moment != "save" or arguments[0].name == "checkpoint.json"):
                action(*arguments)
            return result

        return wrapped

    module, name = {
        "update": (Learner, "advance"),
        "test": (trainer, "evaluate_agent"),
        "save": (formats, "write_json"),  # the first file of a checkpoint's draft
        "tested": (trainer, "mean_win_rates"),  # once the test's rows are written
    }[moment]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "advance", update)
        patch.setattr(module, name, then_act(getattr(module, name)))
        yield


def stopped(words, moment, step, number=signal.SIGTERM):
    """The exit status of a command that gets a signal at that moment."""
    with at(moment, step, lambda *_: signal.raise_signal(number)):
        return main(words)


def spawn(folder, *commands, stop=None):
    """Run commands in real processes, started at one instant. Returns their exit statuses."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.warm_start"])
    gate = context.Barrier(len(commands))
    children = [
        context.Process(target=_child, args=(folder, words, stop, gate)) for words in commands
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(Path(__file__).parents[1])  # where the server finds `tests`
        for child in children:
            child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


def _child(folder, words, stop, gate):
    os.chdir(folder)
    torch.set_num_threads(1)
    gate.wait(120)
    raise SystemExit(stopped(words, *stop) if stop else main(words))


def read_json(path):
    return json.loads(path.read_text())


def status(run):
    return read_json(run / "run.json")["status"]


def saved_steps(run):
    return sorted(int(each.name) for each in run.glob("models/*") if "." not in each.name)


def outcome(run):
    """All that a run leaves which may not depend on whether it was stopped."""
    final = run / "models" / str(saved_steps(run)[-1])
    training = torch.load(final / "training.pt")
    moments = {
        f"{key}.{index}.{name}": each
        for key, optimiser in training["optimisers"].items()
        for index, state in optimiser["state"].items()
        for name, each in state.items()
    }
    tensors = {**torch.load(final / "agent.pt"), **training["networks"], **moments}
    return {
        "status": status(run),
        "tensors": {name: each.numpy().tobytes() for name, each in tensors.items()},
        **{n: (run / n).read_text() for n in ("summary.json", "metrics.jsonl", "episodes.csv")},
        "sacred": {
            name: (series["steps"], series["values"])
            for name, series in read_json(run / "metrics.json").items()
        },
        "events": events(run) if (run / "tb_logs").exists() else None,
    }


@cache
def unbroken(algorithm=CHEAPEST):
    """The outcome of `command(algorithm)` when nothing stops it."""
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        run = enter_project(Path(folder), patch)
        assert main(command(algorithm)) == 0
        return outcome(run)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(words, capsys, expected_status=2):
    """The one line that a command fails with."""
    capsys.readouterr()
    assert main(words) == expected_status
    (line,) = capsys.readouterr().err.splitlines()
    return line
