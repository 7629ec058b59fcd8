"""The one offline loop: draw from every source task, update, and now and then test and save."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from sd_cql.components.errors import RunError
from sd_cql.components.layout import Family
from sd_cql.controllers.policy import Policy
from sd_cql.datasets.sampling import OfflineBuffer
from sd_cql.envs.engines import Engine
from sd_cql.learners.base import Learner
from sd_cql.runners.checkpoints import Checkpoint, save_checkpoint
from sd_cql.runners.console import Console
from sd_cql.runners.evaluation import TaskResult, evaluate_team, mean_win_rates
from sd_cql.runners.interrupts import signals_raise, signals_wait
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
        self._first_step: int | None = learner.step  # None once resumed

    def take_up(self, checkpoint: Checkpoint) -> None:
        """Go on as the run that wrote `checkpoint`, which the learner was restored from."""
        device = self._learner.generator.device
        self._unlogged = [
            {name: torch.tensor(value, device=device) for name, value in figures.items()}
            for figures in checkpoint.unlogged
        ]
        self._saved, self._first_step = checkpoint.folder, None

    def run(self, records: Records) -> list[TaskResult]:
        """Train to `t_max` and return the final policy's results. An interrupt saves first."""
        try:
            try:
                with signals_raise():
                    return self._train(records)
            except KeyboardInterrupt:
                with signals_wait():
                    self._save(records)
                    self._console.say(
                        f"Stopped at step {self._learner.step:,} ({self._kept()}). "
                        f"To go on: {_resume_command(records)}"
                    )
                raise
        except OSError as error:
            raise RunError(
                f"{error} at step {self._learner.step} ({self._kept()}); check the disk's free "
                f"space and permissions, then: {_resume_command(records)}"
            ) from error

    def _train(self, records: Records) -> list[TaskResult]:
        """A step's update, log line and checkpoint are one piece; its test comes after."""
        learner, config = self._learner, self._config
        if finding := learner.prepare(self._buffers):
            self._console.say(finding)
        with self._console.progress(learner.step, config.t_max):
            while learner.step < config.t_max:
                if self._has_trained and self._test_is_due:
                    self._test(records)
                with signals_wait():
                    self._unlogged.append(self._update())
                    saving = learner.step >= config.t_max or learner.is_due(
                        config.save_model_interval
                    )
                    logging = learner.step == 0 or learner.is_due(config.log_interval)
                    if logging or saving or self._test_is_due:
                        self._log(records)
                    if saving:
                        self._save(records)
                self._console.advance(learner.stride)
            return self._test(records)

    def _update(self) -> dict[str, Tensor]:
        return update_once(self._learner, self._buffers)

    @property
    def _has_trained(self) -> bool:
        return self._learner.step != self._first_step

    @property
    def _test_is_due(self) -> bool:
        return self._learner.step > 0 and self._learner.is_due(self._config.test_interval)

    def _kept(self) -> str:
        return f"last good checkpoint: {self._saved or 'none saved yet'}"

    def _finite_columns(self) -> dict[str, list[float]]:
        """The unlogged figures, if they and the weights are finite. The host waits for a GPU."""
        columns = {
            name: torch.stack([each[name] for each in self._unlogged]).tolist()
            for name in (self._unlogged[0] if self._unlogged else ())
        }
        figures_are_finite = all(math.isfinite(sum(each)) for each in columns.values())
        if figures_are_finite and all(each.isfinite().all() for each in self._learner.parameters()):
            return columns
        raise RunError(
            f"the loss turned NaN or infinite by step {self._learner.step}; "
            f"lower lr or check the data's scale ({self._kept()})"
        )

    def _log(self, records: Records) -> None:
        """Record the means since last time."""
        figures = {
            name: fmean(column) / (1 if name == "grad_norm" else len(self._config.train_tasks))
            for name, column in self._finite_columns().items()
        }
        self._unlogged.clear()
        figures["lr"] = self._learner.learning_rate
        records.scalars(self._learner.step, {f"train/{k}": v for k, v in figures.items()})

    def _save(self, records: Records) -> None:
        models = records.folder / "models"
        is_new = self._has_trained and not (models / str(self._learner.step)).exists()
        if self._config.save_model and is_new:
            columns = self._finite_columns()
            rows = zip(*columns.values(), strict=True)
            unlogged = [dict(zip(columns, row, strict=True)) for row in rows]
            records.flush()
            self._saved = save_checkpoint(models, self._learner, self._family, self._data, unlogged)

    def _test(self, records: Records) -> list[TaskResult]:
        policy = Policy(self._learner.agent, self._family)
        results = evaluate_team(policy, self._config, self._engine)
        if results:
            records.evaluation(self._learner.step, results)
        rates = ", ".join(f"{name} {rate:.0%}" for name, rate in mean_win_rates(results).items())
        self._console.say(
            f"step {self._learner.step:,} of {self._config.t_max:,}: "
            f"loss {records.latest.get('train/loss', math.nan):.3f}; "
            + (f"wins ({self._engine.name}) {rates}; " if results else "")
            + f"{self._console.time_left()} left"
        )
        return results


def _resume_command(records: Records) -> str:
    return f"sd-cql resume {shlex.quote(str(records.folder))}"
