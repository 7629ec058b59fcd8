"""The one training loop: take batches from a source, update, and now and then test and save."""

import math
import shlex
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from sd_cql.controllers.policy import GreedyPolicy
from sd_cql.envs.base import Engine
from sd_cql.learners.base import Learner
from sd_cql.runners.batch_sources import BatchSource
from sd_cql.runners.evaluation import evaluate_policy
from sd_cql.runners.updates import update_once
from sd_cql.runs.checkpoints import Checkpoint, save_checkpoint
from sd_cql.runs.directory import MODELS
from sd_cql.runs.logger import Logger
from sd_cql.runs.summary import TaskResult, has_wins, mean_returns, mean_win_rates
from sd_cql.utils.console import Console
from sd_cql.utils.errors import RunError
from sd_cql.utils.signals import signals_raise, signals_wait


class Trainer:
    def __init__(
        self, learner: Learner, source: BatchSource, engine: Engine, console: Console
    ) -> None:
        self._learner, self._config, self._source = learner, learner.config, source
        self._engine, self._console = engine, console
        self._unlogged: list[dict[str, Tensor]] = []
        self._saved: Path | None = None
        self._first_step: int | None = learner.step  # None once resumed

    def restore(self, checkpoint: Checkpoint, resumed: bool) -> None:
        """Go on from a checkpoint; if `resumed`, as the very run that wrote it."""
        checkpoint.restore(self._learner)
        self._first_step = checkpoint.step
        if not resumed:
            return
        device = self._learner.generator.device
        self._unlogged = [
            {name: torch.tensor(value, device=device) for name, value in metrics.items()}
            for metrics in checkpoint.unlogged
        ]
        self._saved, self._first_step = checkpoint.folder, None

    def run(self, logger: Logger) -> list[TaskResult]:
        """Train to `t_max` and return the final policy's results. An interrupt saves first."""
        try:
            try:
                with signals_raise():
                    return self._train(logger)
            except KeyboardInterrupt:
                with signals_wait():
                    self._save(logger)
                    self._console.say(
                        f"Stopped at step {self._learner.step:,} ({self._kept()}). "
                        f"To go on: {_resume_command(logger)}"
                    )
                raise
        except OSError as error:
            raise RunError(
                f"{error} at step {self._learner.step} ({self._kept()}); check the disk's free "
                f"space and permissions, then: {_resume_command(logger)}"
            ) from error

    def _train(self, logger: Logger) -> list[TaskResult]:
        """A step's update, log line and checkpoint are one piece; its test comes after."""
        learner, config = self._learner, self._config
        if finding := self._source.prepare():
            self._console.say(finding)
        with self._console.progress(learner.step, config.t_max):
            while learner.step < config.t_max:
                if self._has_trained and self._test_is_due:
                    results, stop = self._test(logger)
                    if stop:
                        return results
                with signals_wait():
                    was_pretraining = learner.pretraining
                    self._unlogged.append(self._update())
                    saving = learner.step >= config.t_max or learner.is_due(
                        config.save_model_interval
                    )
                    logging = was_pretraining > learner.pretraining or learner.is_due(
                        config.log_interval
                    )
                    if logging or saving or self._test_is_due:
                        self._log(logger)
                    if saving:
                        self._save(logger)
                self._console.advance(learner.stride)
            return self._test(logger)[0]

    def _update(self) -> dict[str, Tensor]:
        """Each loss summed over the source tasks, and averaged over their batches."""
        buffers = self._source.next_buffers()
        repeats = len(buffers) // len(self._config.train_tasks)
        metrics = update_once(self._learner, buffers)
        if repeats == 1:
            return metrics
        return {k: each if k == "grad_norm" else each / repeats for k, each in metrics.items()}

    @property
    def _has_trained(self) -> bool:
        return self._learner.step != self._first_step

    @property
    def _test_is_due(self) -> bool:
        return self._learner.step > 0 and self._learner.is_due(self._config.test_interval)

    def _kept(self) -> str:
        return f"last good checkpoint: {self._saved or 'none saved yet'}"

    def _finite_columns(self) -> dict[str, list[float]]:
        """The unlogged metrics, if they and the weights are finite. The host waits for a GPU."""
        columns = {
            name: torch.stack([each[name] for each in self._unlogged]).tolist()
            for name in (self._unlogged[0] if self._unlogged else ())
        }
        metrics_are_finite = all(math.isfinite(sum(each)) for each in columns.values())
        if metrics_are_finite and all(each.isfinite().all() for each in self._learner.parameters()):
            return columns
        raise RunError(
            f"the loss turned NaN or infinite by step {self._learner.step}; "
            f"lower lr or check the data's scale ({self._kept()})"
        )

    def _log(self, logger: Logger) -> None:
        """Record the means since last time."""
        metrics = {
            name: fmean(column) / (1 if name == "grad_norm" else len(self._config.train_tasks))
            for name, column in self._finite_columns().items()
        }
        self._unlogged.clear()
        metrics["lr"] = self._learner.learning_rate
        logger.scalars(self._learner.step, {f"train/{k}": v for k, v in metrics.items()})

    def _save(self, logger: Logger) -> None:
        models = logger.folder / MODELS
        is_new = self._has_trained and not (models / str(self._learner.step)).exists()
        if self._config.save_model and is_new:
            columns = self._finite_columns()
            rows = zip(*columns.values(), strict=True)
            unlogged = [dict(zip(columns, row, strict=True)) for row in rows]
            logger.flush()
            self._saved = save_checkpoint(models, self._learner, self._source.data, unlogged)

    def _test(self, logger: Logger) -> tuple[list[TaskResult], bool]:
        """The results, and whether the source stops the run."""
        policy = GreedyPolicy(self._learner.agent, self._learner.family)
        results = evaluate_policy(policy, self._config, self._engine)
        held_out, scores = self._source.validate(), []
        if not math.isfinite(sum(held_out.values())):
            raise RunError(f"a validation figure is NaN or infinite; lower lr ({self._kept()})")
        if results or held_out:
            logger.evaluation(self._learner.step, results, held_out)
        if held_out:
            scores.append(
                f"held out: loss {held_out['validation/loss']:.3f}, "
                f"agreement {held_out['validation/agreement']:.0%}; "
            )
        if results:
            word, form, means = "wins", ".0%", mean_win_rates(results)
            if not has_wins(results):
                word, form, means = "returns", ".2f", mean_returns(results)
            listed = ", ".join(f"{name} {mean:{form}}" for name, mean in means.items())
            scores.append(f"{word} ({self._engine.name}) {listed}; ")
        self._console.say(
            f"step {self._learner.step:,} of {self._config.t_max:,}: "
            f"loss {logger.latest.get('train/loss', math.nan):.3f}; "
            f"{''.join(scores)}{self._console.time_left()} left"
        )
        return results, self._source.after_test(results, logger.folder, partial(self._save, logger))


def _resume_command(logger: Logger) -> str:
    return f"sd-cql resume {shlex.quote(str(logger.folder))}"
