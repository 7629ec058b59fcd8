"""The one training loop: through each stage, take batches, update, and at times test and save."""

import math
import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Engine, Task
from sd_cql.learners.base import Learner, optimiser_metrics
from sd_cql.learners.stages import Metrics, Stage, StageRun
from sd_cql.runners import REGISTRY
from sd_cql.runners.batch_sources import BatchSource
from sd_cql.runners.evaluation import evaluate_agent
from sd_cql.runners.validation import Validation
from sd_cql.runs.checkpoints import Checkpoint, save_checkpoint
from sd_cql.runs.directory import MODELS
from sd_cql.runs.logger import Logger
from sd_cql.runs.summary import TaskResult, has_wins, mean_returns, mean_win_rates
from sd_cql.utils.console import Console
from sd_cql.utils.errors import RunError, suggest
from sd_cql.utils.signals import signals_raise, signals_wait

Callback = Callable[[int, dict[str, float]], object]  # step, metrics; a true result stops the run
_PACE_SECONDS = 60  # of training, before its pace is trusted
_HOOKS = 4  # keeps their random numbers apart from those of rounds


class Trainer:
    """A round, the hooks that it reaches, its log line and its checkpoint are one piece of work.

    A signal waits for that piece, so a checkpoint never lies inside one. The test comes after it.
    """

    _logger: Logger

    def __init__(
        self,
        learner: Learner,
        data: dict[str, Any],
        held_out: Mapping[Task, Episodes],
        engine: Engine,
        console: Console,
        callback: Callback | None = None,
    ) -> None:
        """`data` describes the datasets, as in summary.json."""
        self._learner, self._config, self._data = learner, learner.config, data
        self._engine, self._console, self._callback = engine, console, callback
        self._held_out = held_out
        self._validation: Validation | None = None
        self._sources: dict[str, type[BatchSource]] = {
            each.name: REGISTRY[REGISTRY.choose(each.source)] if each.source else BatchSource
            for each in learner.plan
        }
        for each in self._sources.values():
            each.check(learner)
        self._source: BatchSource | None = None
        self._stored: dict[str, Any] = {}  # a checkpoint's source state by stage, until it opens
        self._unlogged: list[Metrics] = []
        self._saved: Path | None = None
        self._first_step: int | None = learner.step  # None once resumed
        self._is_new, self._is_stopped, self._measures_again = True, False, False
        self._has_warned = False

    def restore(self, checkpoint: Checkpoint, resumed: bool) -> None:
        """Go on from a checkpoint; if `resumed`, as the very run that wrote it."""
        learner = self._learner
        checkpoint.restore(learner)
        self._stored = {learner.stage.name: checkpoint.source_state()}
        self._first_step, self._is_new = checkpoint.step, False
        learner.reports.get(learner.stage.name, {}).pop("stopped", None)
        has_measured = resumed and (learner.stage.measures or learner.memory)
        self._measures_again = learner.plan[0].measures and not has_measured
        if resumed:
            self._unlogged = list(checkpoint.unlogged)
            self._saved, self._first_step = checkpoint.folder, None

    def run(self, logger: Logger) -> list[TaskResult]:
        """Train to `t_max` and return the final policy's results. An interrupt saves first."""
        self._logger, resume = logger, f"sd-cql resume {shlex.quote(str(logger.folder))}"
        try:
            try:
                with signals_raise():
                    return self._train()
            except KeyboardInterrupt:
                with signals_wait():
                    self._save()
                    self._console.say(
                        f"Stopped at step {self._learner.step:,} ({self._kept()}). "
                        f"To go on: {resume}"
                    )
                raise
        except OSError as error:
            raise RunError(
                f"{error} at step {self._learner.step} ({self._kept()}); check the disk's free "
                f"space and permissions, then: {resume}"
            ) from error
        finally:
            self._close_source()

    def _train(self) -> list[TaskResult]:
        learner, config = self._learner, self._config
        if self._is_new:
            with signals_wait():
                self._enter(0)
        elif self._measures_again:
            self._measure_again()
        if self._is_skipped(learner.stage) and learner.step < config.t_max:  # raised since
            self._console.say(
                f"The stage {learner.stage.name} stays skipped, so nothing is trained"
            )
            learner.step = config.t_max
        while learner.pretraining and not self._is_stopped:
            stage = learner.stage
            with self._progress(stage):
                while learner.stage is stage and not self._is_stopped:
                    self._round()
        with self._progress(learner.plan[-1]):
            if not (learner.pretraining or self._is_skipped(learner.stage)):
                self._open_source()
            while learner.step < config.t_max and not self._is_stopped:
                if self._has_trained and self._test_is_due:
                    results = self._test()
                    if self._is_stopped:
                        break
                self._round()
            else:
                with signals_wait():
                    self._save()
                results = self._test()
        with signals_wait():
            self._save()  # if that test stopped the run
        return results

    def _round(self) -> None:
        learner, config, stage = self._learner, self._config, self._learner.stage
        self._open_source()
        with signals_wait():
            self._unlogged.append(self._update())
            ended = learner.step >= learner.spans[stage.name].stop
            saving = ended or learner.is_due(config.save_model_interval)
            logging = learner.is_due(stage.log_interval or config.log_interval)
            line = self._log(stage) if logging or saving or self._test_is_due else None
            step = learner.step
            if ended:
                self._leave(stage)
            if saving:
                self._save()
        self._console.advance(learner.stride)
        self._warn_of_hours()
        if line:
            self._call_back(step, line)

    def _warn_of_hours(self) -> None:
        """Once, when the stage's pace is known."""
        if self._has_warned or (self._console.seconds_left(_PACE_SECONDS) or 0) < 3600:
            return
        self._has_warned = True
        has_budget = self._learner.takes_budget and not self._config.online
        self._console.say(
            f"At this pace, {self._console.time_left()} is left. Ctrl-C saves the run."
            + " For a short run, use budget=cpu or lower t_max." * has_budget
        )

    def _update(self) -> Metrics:
        learner, source = self._learner, self._open_source()
        self._reseed()
        batches = source.next(learner.rng)
        metrics = learner.advance(batches, source.stride)
        return {k: v.detach() if isinstance(v, torch.Tensor) else v for k, v in metrics.items()}

    def _reseed(self, *key: int) -> None:
        """torch's own generator too, which dropout and new layers read."""
        self._learner.reseed(*key)
        torch.default_generator.manual_seed(self._learner.generator.initial_seed() + 1)

    # Stages

    def _enter(self, number: int) -> None:
        """Start this stage, and pass through any that are skipped or have no steps."""
        learner = self._learner
        for stage in learner.plan[number:]:
            self._hook(stage, stage.start)
            if self._is_skipped(stage):
                learner.step = learner.spans[stage.name].stop
            elif stage.steps:
                return
            self._hook(stage, stage.end)

    def _leave(self, stage: Stage) -> None:
        self._hook(stage, stage.end)
        if stage is not self._learner.plan[-1]:
            self._close_source()
            self._enter(self._learner.plan.index(stage) + 1)

    def _hook(self, stage: Stage, hook: Callable[[StageRun], None] | None) -> None:
        learner, reports = self._learner, self._learner.reports
        if not hook or self._is_skipped(stage):
            return
        number, run = learner.plan.index(stage), StageRun(self._console.say, self._logger.folder)
        self._reseed(_HOOKS, number, hook is stage.end)
        hook(run)
        if run.entries:
            reports.setdefault(stage.name, {}).update(run.entries)
        later = [each.name for each in learner.plan[number + (hook is stage.end) :]]
        for name in sorted(run.skipped):
            if name not in later:
                raise RunError(f"{stage.name} cannot skip {name!r}; {suggest(name, later)}")
            reports.setdefault(name, {})["skipped"] = True

    def _is_skipped(self, stage: Stage) -> bool:
        return "skipped" in self._learner.reports.get(stage.name, {})

    def _measure_again(self) -> None:
        """Repeat the stages that measure the data, unlogged, and go back to the checkpoint."""
        learner, state = self._learner, self._learner.training_state()
        stages = [each.name for each in learner.plan if each.measures]
        learner.reports = {k: each for k, each in learner.reports.items() if k not in stages}
        learner.memory, learner.step = dict(learner.memory), learner.spans[stages[0]].start
        try:
            self._enter(0)
            while (stage := learner.stage).measures:
                with self._progress(stage):
                    while learner.stage is stage:
                        self._update()
                        self._console.advance(learner.stride)
                self._hook(stage, stage.end)
                self._close_source()
                self._enter(learner.plan.index(stage) + 1)
            if state["stage"] in stages:
                state = learner.training_state()
            state |= {"memory": learner.memory, "reports": learner.reports}
        finally:
            learner.restore(state)

    def _open_source(self) -> BatchSource:
        if not self._source:
            name = self._learner.stage.name
            source = self._sources[name](self._learner, self._engine)
            if name in self._stored and self._learner.progress:
                source.restore(self._stored.pop(name))
            self._source = source
            for line in self._source.notes:
                if line not in self._console.transcript:
                    self._console.say(line)
        return self._source

    def _close_source(self) -> None:
        if self._source:
            self._source.close()
        self._source = None

    def _progress(self, stage: Stage) -> AbstractContextManager[None]:
        name = stage.name if len(self._learner.plan) > 1 else None
        return self._console.progress(
            self._learner.step, self._learner.spans[stage.name].stop, name
        )

    # Logging, saving and testing

    @property
    def _has_trained(self) -> bool:
        return self._learner.step != self._first_step

    @property
    def _test_is_due(self) -> bool:
        return self._learner.step > 0 and self._learner.is_due(self._config.test_interval)

    def _kept(self) -> str:
        return f"last good checkpoint: {self._saved or 'none saved yet'}"

    def _finite_rows(self) -> list[dict[str, float]]:
        """The unlogged metrics, if they and the weights are finite. The host waits for a GPU."""
        rows = [{name: float(value) for name, value in each.items()} for each in self._unlogged]
        metrics_are_finite = all(math.isfinite(sum(each.values())) for each in rows)
        if metrics_are_finite and all(each.isfinite().all() for each in self._learner.parameters()):
            return rows
        raise RunError(
            f"the loss turned NaN or infinite by step {self._learner.step}; "
            f"lower lr or check the data's scale ({self._kept()})"
        )

    def _log(self, stage: Stage) -> dict[str, float]:
        """Record the means since last time, and return them."""
        rows = self._finite_rows()
        names = dict.fromkeys(name for each in rows for name in each)
        means = {name: fmean(each[name] for each in rows if name in each) for name in names}
        self._unlogged.clear()
        rates = optimiser_metrics(stage, "lr", self._learner.learning_rates(stage))
        metrics = {f"train/{name}": float(value) for name, value in {**means, **rates}.items()}
        self._logger.scalars(self._learner.step, metrics)
        return metrics

    def _call_back(self, step: int, metrics: dict[str, float]) -> None:
        is_running = self._learner.step < self._config.t_max
        if self._callback and self._callback(step, metrics) and is_running:
            self._learner.reports.setdefault(self._learner.stage.name, {})["stopped"] = True
            self._is_stopped = True

    def _save(self) -> None:
        models = self._logger.folder / MODELS
        is_new = self._has_trained and not (models / str(self._learner.step)).exists()
        if self._config.save_model and is_new:
            rows, state = self._finite_rows(), self._source.state() if self._source else None
            self._logger.flush()
            self._saved = save_checkpoint(models, self._learner, self._data, rows, state)

    def _test(self) -> list[TaskResult]:
        learner, logger = self._learner, self._logger
        results = evaluate_agent(learner.agent, learner.family, self._config, self._engine)
        held_out = self._validate()
        if results or held_out:
            logger.evaluation(learner.step, results, held_out)
        parts = []
        if "train/loss" in logger.latest:
            parts.append(f"loss {logger.latest['train/loss']:.3f}")
        if held_out:
            loss = (
                f"loss {held_out['validation/loss']:.3f}, " if "validation/loss" in held_out else ""
            )
            parts.append(f"held out: {loss}agreement {held_out['validation/agreement']:.0%}")
        if results:
            word, form, means = "wins", ".0%", mean_win_rates(results)
            if not has_wins(results):
                word, form, means = "returns", ".2f", mean_returns(results)
            listed = ", ".join(f"{name} {mean:{form}}" for name, mean in means.items())
            parts.append(f"{word} ({self._engine.name}) {listed}")
        parts.append(f"{self._console.time_left()} left")
        self._console.say(f"step {learner.step:,} of {self._config.t_max:,}: {'; '.join(parts)}")
        if self._source and self._source.after_test(results, logger.folder, self._save):
            self._is_stopped = True
        if results or held_out:
            tested = {k: v for k, v in logger.latest.items() if not k.startswith("train/")}
            self._call_back(learner.step, tested)
        return results

    def _validate(self) -> dict[str, float]:
        if not self._held_out or self._learner.pretraining:
            return {}
        self._validation = self._validation or Validation(self._learner, self._held_out)
        metrics = self._validation.metrics()
        if not math.isfinite(sum(metrics.values())):
            raise RunError(f"a validation metric is NaN or infinite; lower lr ({self._kept()})")
        return metrics
