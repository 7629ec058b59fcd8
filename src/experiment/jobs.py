"""What a command does with a network: train it, or evaluate a checkpoint."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from sd_cql.components.scaling import fit_scaling
from sd_cql.config.schema import Config
from sd_cql.controllers.exploration import EpsilonGreedyPolicy
from sd_cql.envs.base import Engine
from sd_cql.envs.lookup import tasks_of
from sd_cql.experiment.data.find import sources_of
from sd_cql.learners.base import Learner
from sd_cql.runners.episode_runner import record
from sd_cql.runners.evaluation import evaluate_agent
from sd_cql.runners.held_out import split_sources
from sd_cql.runners.trainer import Callback, Trainer
from sd_cql.runners.updates import build_learner
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.closing import closing_table, write_summary
from sd_cql.runs.logger import Logger
from sd_cql.utils.console import Console
from sd_cql.utils.cores import thread_count
from sd_cql.utils.errors import InputError
from sd_cql.utils.machine import choose_device, tuned_machine

_SCALING_EPISODES = 16  # of each source task


class Job:
    """Building one refuses whatever is still wrong; running it needs only a place to write."""

    def __init__(
        self,
        config: Config,
        engine: Engine,
        checkpoint: Checkpoint | None,
        console: Console,
        resumed: bool,
        callback: Callback | None = None,
        earlier: Mapping[str, Any] | None = None,
    ) -> None:
        """`earlier` describes the data that a resumed run started on, as in summary.json."""
        self.config, self.engine, self.console = config, engine, console
        self.device, self.threads = choose_device(config.use_cuda), thread_count(config.threads)
        self.origin = checkpoint.metadata() if checkpoint else None
        if checkpoint and config.evaluate:
            self._agent = checkpoint.load_agent(config.to_dict()).to(self.device)
            self._family, self._step, self.data = (
                checkpoint.family,
                checkpoint.step,
                checkpoint.data,
            )
            return
        sources = [] if config.online else sources_of(config, console.say, earlier)
        self.data = {each.task.name: each.summary() for each in sources}
        share = 0 if config.online else config.validation_share
        split = split_sources(sources, share, checkpoint, resumed, console.say)
        family = tasks_of(config, "train_tasks")[0].layout.family
        self._learner = learner = build_learner(config, family, self.device, split.training)
        learner.seen = split.seen
        if config.online and config.scale_observations and not checkpoint:
            learner.agent.input_scaling = _scaling_by_random_play(learner, engine)
        self._trainer = Trainer(learner, self.data, split.held_out, engine, console, callback)
        if checkpoint and config.init_from and not resumed:
            learner.start_from(checkpoint.load_agent())
            console.say(f"Starting from the policy in {checkpoint.folder}")
        elif checkpoint:
            if learner.bound_to_data and not resumed and checkpoint.data != self.data:
                raise InputError(
                    f"{checkpoint.folder} was fitted to other data, so {config.name} cannot go on "
                    "from it; leave out checkpoint_path to train afresh"
                )
            self._trainer.restore(checkpoint, resumed)
            data = "the same data" if checkpoint.data == self.data else "other data"
            console.say(f"Going on from {checkpoint.folder}" + f", on {data}" * bool(self.data))

    def run(self, logger: Logger) -> dict[str, Any]:
        """Do the work, then write, show and return the summary."""
        config, say = self.config, self.console.say
        say(
            f"Writing to {logger.folder} (seed {config.seed}, {self.device.type}, "
            f"threads={self.threads})"
        )
        stages: dict[str, Any] = {}
        with tuned_machine(self.threads):
            if config.evaluate:
                results = evaluate_agent(self._agent, self._family, config, self.engine)
                logger.evaluation(step := self._step, results)
            else:
                results, step = self._trainer.run(logger), self._learner.step
                stages = self._learner.reports
        summary = write_summary(
            logger.folder, results, config, self.engine, step, self.data, logger.latest, stages
        )
        say("\n" + closing_table(summary, self.engine))
        return summary


def _scaling_by_random_play(learner: Learner, engine: Engine) -> Tensor:
    """An online run has no logs to measure its features by."""
    seed, played = learner.config.seed, []
    for task in tasks_of(learner.config, "train_tasks"):
        with engine.make_for_training(task, _SCALING_EPISODES, seed) as env:
            played.append(
                record(env, EpsilonGreedyPolicy(learner.agent, learner.family, 1, seed))[0]
            )
    return fit_scaling(played).to(learner.device)
