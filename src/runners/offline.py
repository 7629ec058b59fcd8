"""The one offline loop: draw from every source task, update, and now and then test and save."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sd_cql.components.errors import RunError
from sd_cql.components.layout import Family
from sd_cql.controllers.policy import Policy
from sd_cql.datasets.sampling import OfflineBuffer
from sd_cql.envs.engines import Engine
from sd_cql.learners.base import Learner
from sd_cql.runners.checkpoints import save_checkpoint
from sd_cql.runners.console import Console
from sd_cql.runners.evaluation import TaskResult, evaluate_team, mean_win_rates
from sd_cql.runners.interrupts import signals_wait
from sd_cql.runners.records import Records
from sd_cql.runners.updates import update_once


class OfflineLoop:
    def __init__(
        self,
        learner: Learner,
        buffers: Sequence[OfflineBuffer],
        family: Family,
        data: dict[str, Any],
        engine: Engine,
        console: Console,
    ) -> None:
        self._learner = learner
        self._config = learner.config
        self._buffers = buffers
        self._family = family
        self._data = data
        self._engine = engine
        self._console = console
        self._unlogged: list[dict[str, Tensor]] = []
        self._saved: Path | None = None

    def run(self, records: Records) -> list[TaskResult]:
        """Train to `t_max` and return the final policy's results. An interrupt saves first."""
        learner, config = self._learner, self._config
        try:
            with self._console.progress(learner.step, config.t_max):
                while True:
                    with signals_wait():
                        self._unlogged.append(update_once(learner, self._buffers))
                    self._console.advance(config.steps_per_update)
                    finished = learner.step >= config.t_max
                    testing = learner.step > 0 and learner.is_due(config.test_interval)
                    saving = finished or learner.is_due(config.save_model_interval)
                    if (
                        testing
                        or saving
                        or learner.step == 0
                        or learner.is_due(config.log_interval)
                    ):
                        self._log(records)
                    if saving:
                        self._save(records)
                    if finished:
                        return self._test(records)
                    if testing:
                        self._test(records)
        except KeyboardInterrupt:
            self._log(records)
            self._save(records)
            if self._saved:
                self._console.say(f"Saved. To go on, run with checkpoint_path={records.folder}")
            raise

    def _log(self, records: Records) -> None:
        """Record the means since last time. Only here does the host wait for a GPU."""
        if not self._unlogged:
            return
        figures = {
            name: torch.stack([each[name] for each in self._unlogged]).mean().item()
            / (1 if name == "grad_norm" else len(self._buffers))
            for name in self._unlogged[0]
        }
        self._unlogged.clear()
        weights_are_finite = all(each.isfinite().all() for each in self._learner.parameters())
        if not (weights_are_finite and all(map(math.isfinite, figures.values()))):
            kept = self._saved or "none saved yet"
            raise RunError(
                f"the loss turned NaN or infinite by step {self._learner.step}; "
                f"lower lr or check the data's scale (last good checkpoint: {kept})"
            )
        self._loss = figures["loss"]
        figures["lr"] = self._learner.learning_rate
        records.scalars(self._learner.step, {f"train/{k}": v for k, v in figures.items()})

    def _save(self, records: Records) -> None:
        if (
            self._config.save_model
            and not (records.folder / f"models/{self._learner.step}").exists()
        ):
            with signals_wait():
                self._saved = save_checkpoint(
                    records.folder / "models", self._learner, self._family, self._data
                )

    def _test(self, records: Records) -> list[TaskResult]:
        policy = Policy(self._learner.agent, self._family)
        results = evaluate_team(policy, self._config, self._engine)
        records.evaluation(self._learner.step, results)
        rates = ", ".join(f"{name} {rate:.0%}" for name, rate in mean_win_rates(results).items())
        self._console.say(
            f"step {self._learner.step:,} of {self._config.t_max:,}: loss {self._loss:.3f}; "
            f"wins ({self._engine.name}) {rates}; {self._console.time_left()} left"
        )
        return results
