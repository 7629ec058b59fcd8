"""The two things a command can do with a network: train it, or evaluate a checkpoint.

Building a job refuses whatever is still wrong; running it needs only a place to write.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from sd_cql.components.cores import thread_count
from sd_cql.components.files import write_json
from sd_cql.config.checks import tasks_of
from sd_cql.config.schema import Config
from sd_cql.controllers.policy import Policy
from sd_cql.envs.engines import Engine
from sd_cql.learners.qmix import QmixLearner
from sd_cql.runners.checkpoints import Checkpoint
from sd_cql.runners.console import Console
from sd_cql.runners.evaluation import TaskResult, closing_table, evaluate_team, summarise
from sd_cql.runners.machine import choose_device, tuned_machine
from sd_cql.runners.offline import OfflineLoop
from sd_cql.runners.online import OnlineLoop
from sd_cql.runners.records import Records
from sd_cql.runners.run_directory import SUMMARY
from sd_cql.runners.source_data import Source
from sd_cql.runners.updates import build_buffers, build_learner


class Job(ABC):
    def __init__(
        self, config: Config, engine: Engine, data: dict[str, Any], console: Console
    ) -> None:
        self.config, self.engine, self.data, self.console = config, engine, data, console
        self.device = choose_device(config.use_cuda)
        self.threads = thread_count(config.threads)

    def take_up(self, checkpoint: Checkpoint) -> None:  # noqa: B027 - an evaluation has none
        """Go on as the run that wrote `checkpoint`, which this job was built from."""

    @abstractmethod
    def final_results(self, records: Records) -> tuple[int, list[TaskResult]]:
        """Do the work, and return the final policy's step and results."""

    def run(self, records: Records) -> dict[str, Any]:
        """Do the work, then write, show and return the summary."""
        self.console.say(
            f"Writing to {records.folder} (seed {self.config.seed}, {self.device.type}, "
            f"threads={self.threads})"
        )
        with tuned_machine(self.threads):
            step, results = self.final_results(records)
        summary = summarise(results, self.config, self.engine, step, self.data)
        write_json(records.folder / SUMMARY, summary)
        self.console.say("\n" + closing_table(summary, self.engine))
        return summary


class Training(Job):
    def __init__(
        self,
        config: Config,
        engine: Engine,
        sources: Sequence[Source],
        checkpoint: Checkpoint | None,
        console: Console,
    ) -> None:
        super().__init__(config, engine, {s.task.name: _describe(s) for s in sources}, console)
        family = tasks_of(config, "train_tasks")[0].layout.family
        self._learner = build_learner(config, family, self.device)
        if checkpoint:
            checkpoint.restore(self._learner)
            same = "the same data" if checkpoint.data == self.data else "other data"
            data = "an empty replay buffer" if config.online else same
            console.say(f"Going on from {checkpoint.folder}, on {data}")
        self._loop: OfflineLoop
        if isinstance(self._learner, QmixLearner):
            self._loop = OnlineLoop(self._learner, engine, console)
        else:
            buffers = build_buffers(self._learner, [source.episodes for source in sources])
            self._loop = OfflineLoop(self._learner, buffers, family, self.data, engine, console)

    def take_up(self, checkpoint: Checkpoint) -> None:
        self._loop.take_up(checkpoint)

    def final_results(self, records: Records) -> tuple[int, list[TaskResult]]:
        results = self._loop.run(records)
        return self._learner.step, results


class Evaluation(Job):
    def __init__(
        self, config: Config, engine: Engine, checkpoint: Checkpoint, console: Console
    ) -> None:
        super().__init__(config, engine, checkpoint.data, console)
        self._step = checkpoint.step
        agent = checkpoint.load_agent(config.to_dict())
        self._policy = Policy(agent.to(self.device), checkpoint.family)

    def final_results(self, records: Records) -> tuple[int, list[TaskResult]]:
        results = evaluate_team(self._policy, self.config, self.engine)
        records.evaluation(self._step, results)
        return self._step, results


def _describe(source: Source) -> dict[str, Any]:
    return {
        "quality": source.quality,
        "origin": source.origin,
        "episodes": len(source.episodes),
        "return_mean": float(source.episodes.returns.mean()),
        "fingerprint": source.fingerprint,
        "simulator_version": source.simulator_version,
    }
