"""What a command does with a network: train it, or evaluate a checkpoint."""

from typing import Any

from tabulate import tabulate

from sd_cql.config.schema import Config
from sd_cql.controllers.policy import GreedyPolicy
from sd_cql.envs.base import Engine
from sd_cql.envs.lookup import tasks_of
from sd_cql.experiment.data.find import sources_of
from sd_cql.runners.batch_sources import BatchSource, DatasetSource, RolloutSource
from sd_cql.runners.evaluation import evaluate_policy
from sd_cql.runners.trainer import Trainer
from sd_cql.runners.updates import build_learner
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.directory import SUMMARY
from sd_cql.runs.logger import Logger
from sd_cql.runs.summary import summarise
from sd_cql.utils.console import Console
from sd_cql.utils.cores import thread_count
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import write_json
from sd_cql.utils.machine import choose_device, tuned_machine


class Job:
    """Building one refuses whatever is still wrong; running it needs only a place to write."""

    def __init__(
        self,
        config: Config,
        engine: Engine,
        checkpoint: Checkpoint | None,
        console: Console,
        resumed: bool,
    ) -> None:
        self.config, self.engine, self.console = config, engine, console
        self.device, self.threads = choose_device(config.use_cuda), thread_count(config.threads)
        self.origin = checkpoint.metadata() if checkpoint else None
        if checkpoint and config.evaluate:
            agent = checkpoint.load_agent(config.to_dict()).to(self.device)
            self._policy, self._step = GreedyPolicy(agent, checkpoint.family), checkpoint.step
            self.data = checkpoint.data
            return
        family = tasks_of(config, "train_tasks")[0].layout.family
        self._learner = learner = build_learner(config, family, self.device)
        source = self._source()
        self.data, self._trainer = source.data, Trainer(learner, source, engine, console)
        if checkpoint and config.validation_share and not resumed:
            _check_unseen(checkpoint, source.data, config.validation_share)
        if checkpoint and config.init_from and not resumed:
            learner.start_from(checkpoint.load_agent())
            console.say(f"Starting from the policy in {checkpoint.folder}")
        elif checkpoint:
            self._trainer.restore(checkpoint, resumed)
            same = "the same data" if checkpoint.data == self.data else "other data"
            data = "an empty replay buffer" if config.online else same
            console.say(f"Going on from {checkpoint.folder}, on {data}")

    def run(self, logger: Logger) -> dict[str, Any]:
        """Do the work, then write, show and return the summary."""
        config, say = self.config, self.console.say
        say(
            f"Writing to {logger.folder} (seed {config.seed}, {self.device.type}, "
            f"threads={self.threads})"
        )
        with tuned_machine(self.threads):
            if config.evaluate:
                step, results = self._step, evaluate_policy(self._policy, config, self.engine)
                logger.evaluation(step, results)
            else:
                results, step = self._trainer.run(logger), self._learner.step
        summary = summarise(results, config, self.engine, step, self.data)
        if held_out := {k: v for k, v in logger.latest.items() if k.startswith("validation/")}:
            summary["validation"] = {k.partition("/")[2]: v for k, v in held_out.items()}
        write_json(logger.folder / SUMMARY, summary)
        say("\n" + closing_table(summary, self.engine))
        return summary

    def _source(self) -> BatchSource:
        config = self.config
        if config.online:
            return RolloutSource(self._learner, self.engine)
        return DatasetSource(self._learner, sources_of(config, self.console.say))


def _check_unseen(checkpoint: Checkpoint, data: dict[str, Any], share: float) -> None:
    """Refuse to hold out episodes that the checkpoint was trained on."""
    earlier = checkpoint.settings["validation_share"]
    for task in sorted(data.keys() & checkpoint.data.keys()):
        if share > earlier and data[task]["fingerprint"] == checkpoint.data[task]["fingerprint"]:
            raise InputError(
                f"{checkpoint.folder} was trained on episodes of {task} that would now be held "
                f"out; set validation_share={earlier} or less, or train afresh"
            )


def closing_table(summary: dict[str, Any], engine: Engine) -> str:
    """The summary for a terminal."""
    title = "{algorithm} on {task_set} at step {step:,}".format_map(summary)
    if not summary["tasks"]:
        held_out = summary.get("validation", {}).items()
        figures = "".join(f"\nvalidation/{k} {v:.4f}" for k, v in held_out if "/" not in k)
        return f"{title}: trained, not tested{figures}"
    rows = [
        [
            *(name, task["role"], task["episodes"], f"{task['win_rate']:.1%}"),
            f"{task['return_mean']:.2f}",
            "unknown" if task["timeout_rate"] is None else f"{task['timeout_rate']:.1%}",
            f"({task['crashes']} replayed after a crash)" if task["crashes"] else "",
        ]
        for name, task in summary["tasks"].items()
    ]
    headers = ["task", "role", "episodes", "win rate", "return", "timed out", ""]
    means = {name: f"{rate:.1%}" for name, rate in summary["mean_win_rate"].items()}
    if "mean_return" in summary:
        means = {name: f"{mean:.2f}" for name, mean in summary["mean_return"].items()}
        headers, *rows = ([*row[:3], row[4]] for row in (headers, *rows))
    rows += [[f"{name} mean", "", "", mean] for name, mean in means.items()]
    align = ["left"] * 2 + ["right"] * (len(headers) - 2)
    table = tabulate(rows, headers, "plain", disable_numparse=True, colalign=align)
    return f"{title}, in {engine.description}\n{table}"
