"""Training the learners that judge policies. They have no run directory, and play no test."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch

from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Component, Config
from sd_cql.envs.base import Task
from sd_cql.learners.base import Learner
from sd_cql.runners.trainer import Trainer
from sd_cql.runners.updates import build_learner
from sd_cql.runs.logger import Logger
from sd_cql.runs.settings import component
from sd_cql.utils.console import Console

Judge = TypeVar("Judge", bound=Learner)
_SETTINGS = {
    **dict.fromkeys(("save_model", "normalise_rewards"), False),
    **dict.fromkeys(("step_unit", "update_unit"), "task_batch"),
    "test_tasks": (),
    "online": None,
    "grad_norm_clip": 1,
    "return_weighting": 0,
}


class _ProgressOnly(Console):
    def say(self, message: str) -> None:
        """The command reports the result itself."""


def train_judge(
    cls: type[Judge], tasks: Config, logs: Mapping[Task, Episodes], **settings: Any
) -> Judge:
    """`tasks` gives the suite and the scaling. Nothing of its algorithm is used."""
    components = {
        "learner": Component("judge", cls, cls.Settings()),
        "agent": component("agent", {"agent": "actor"}),
    }
    own = {"components": components, "train_tasks": tuple(task.name for task in logs)}
    config = tasks.model_copy(update=_SETTINGS | own | settings)
    judge = build_learner(config, next(iter(logs)).layout.family, torch.device("cpu"), logs)
    assert isinstance(judge, cls)
    console = _ProgressOnly()
    with (
        TemporaryDirectory() as folder,
        torch.random.fork_rng(devices=[]),  # the trainer reseeds torch's own generator
        console.breaking_silences(),
    ):
        trainer = Trainer(judge, {}, {}, config.suite.builtin_engine(), console)
        trainer.run(Logger(Path(folder), lambda *scalar: None, use_tensorboard=False))
    return judge
