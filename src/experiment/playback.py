"""Playing a run's policy outside its run: for `load_policy`, `skills` and `watch`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from sd_cql.components.episodes import Episodes
from sd_cql.config.loader import RUN_TYPES, without
from sd_cql.config.schema import Seed, TestPolicy
from sd_cql.config.values import convert
from sd_cql.controllers.policy import AgentPolicy, check_task
from sd_cql.envs.base import Engine, Task
from sd_cql.envs.lookup import engine_label, find_task, role_of, scoped, suite_for
from sd_cql.runners.episode_runner import record
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.utils.errors import InputError
from sd_cql.utils.signals import signals_raise
from sd_cql.utils.text import choose, plain


def load_policy(
    run_dir: Path, step: object, mode: object, seed: object, task: object
) -> AgentPolicy:
    """The arguments are a user's. `task` is what a checkpoint of PyMARL's plays."""
    number, name = (
        convert("load_step", step, RUN_TYPES["load_step"]),
        convert("task", task, str | None),
    )
    checkpoint = find_checkpoint(run_dir, number, "run_dir", task=name)
    agent, settings, best_return = checkpoint.load_agent(), checkpoint.settings, None
    if agent.extras.return_to_go:
        best_return = suite_for(settings).find_task(settings["train_tasks"][0]).best_return
    rule = convert("test_policy", settings["test_policy"] if mode is None else mode, TestPolicy)
    return AgentPolicy(agent, checkpoint.family, rule, convert("seed", seed, Seed), best_return)


class Player:
    """A run's policy. The other arguments are flags, as they were typed."""

    def __init__(
        self,
        run_dir: Path,
        seed: str | None,
        engine: str | None,
        step: str | None,
        task: str | None = None,
    ) -> None:
        self.seed: int = convert("--seed", seed or 0, RUN_TYPES["seed"]) or 0
        load_step = convert("--load-step", step or 0, RUN_TYPES["load_step"])
        self.checkpoint = find_checkpoint(run_dir, load_step, "the run", "--load-step", task)
        settings = self.checkpoint.settings
        self._suite = suite_for(without(settings, scoped("machine", "output", "engine")))
        self._suite.scene_class()  # refuses a suite that has none
        self._engine = choose("--engine", engine or "auto", self._suite.engines)
        self.agent, self.algorithm = self.checkpoint.load_agent(), plain(str(settings["name"]))
        self.sources: list[str] = list(settings["train_tasks"])
        self.unseen = [
            each for each in settings.get("test_tasks", ()) if self.role(each) == "unseen"
        ]

    def task(self, name: str) -> Task:
        """The task of this name, if the policy can play it."""
        try:
            task = self._suite.find_task(name)
        except InputError:
            task = find_task(name)
        check_task(self.agent, self.checkpoint.family, task)
        return task

    def pair(self, names: Sequence[str]) -> list[Task]:
        """The named tasks, or else the first source task and the largest unseen one."""
        if names:
            return list(map(self.task, names))
        if not self.unseen:
            raise InputError(
                "this run has no unseen test task; name the tasks to play with --tasks"
            )
        unseen = max(map(self.task, self.unseen), key=lambda task: task.layout.n_agents)
        return [self.task(self.sources[0]), unseen]

    def role(self, task: str) -> str:
        return role_of(self.task(task), self.checkpoint.trained_on)

    def play(
        self, tasks: Sequence[Task], count: int, given: Engine | None = None
    ) -> tuple[list[Episodes], str]:
        """`count` episodes of each task, and the words for the engine that played them.

        That is the suite's, unless one is `given`.
        """
        mode, played = self.checkpoint.settings["test_policy"], []
        policy = AgentPolicy(self.agent, self.checkpoint.family, mode, self.seed)
        with (
            signals_raise(),
            closing(given or self._suite.open_engine(self._engine, self.seed, 1, tasks)) as engine,
        ):
            for task in tasks:
                with engine.make(task, count, self.seed) as env:
                    played.append(record(env, policy)[0])
            place = engine.name, engine.simulator_version
            label = engine_label(*place)
            caveats = {self._suite.score_caveat(each.name, *place) or "" for each in tasks}
            label += f" ({'; '.join(sorted(caveats - {''}))})" if any(caveats) else ""
            return played, given.description if given else label
