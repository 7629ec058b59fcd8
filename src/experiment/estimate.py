"""Ranking policies from logs alone: in a world model if their suite has one, or by fitted Q."""

from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats

from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Config
from sd_cql.controllers.policy import AgentPolicy, check_task
from sd_cql.datasets.buffers.offline import TOKENS_AT_ONCE, OfflineBuffer
from sd_cql.datasets.buffers.split import episode_ids
from sd_cql.envs.base import Task
from sd_cql.experiment.data.find import sources_of
from sd_cql.modules.agents.base import Agent
from sd_cql.ope import log_model
from sd_cql.ope.imagined import fresh_model, imagined_outcomes
from sd_cql.ope.judges import train_judge
from sd_cql.runners.source_data import SourceData
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.directory import enclosing_run, read_start
from sd_cql.runs.settings import stored_config
from sd_cql.utils.errors import InputError

FITS = 4  # of Q, each on its own resample of the episodes
MOST_EPISODES = 1000  # in a resample
FEWEST_EPISODES = 100  # of each task, to fit Q
MOST_RARE = 0.05  # of a policy's actions, for the logs to rank it

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimates:
    """Arrays are [sample, task, policy]. A sample is an imagined episode, or one fit of Q."""

    tasks: list[str]
    returns: Floats
    shares: dict[str, Floats]  # other metrics, by name
    unranked: set[int] = field(default_factory=set)  # the policies that the logs cannot judge

    @property
    def ranks(self) -> dict[int, int | None]:
        """By policy, best first: 1 more than the number of policies that are clearly better."""
        returns = self.returns.mean(1)
        order = [int(each) for each in np.argsort(-returns.mean(0), kind="stable")]
        ranked = [each for each in order if each not in self.unranked]
        ranks: dict[int, int | None] = {}
        for policy in ranked:
            gaps = (returns[:, other] - returns[:, policy] for other in ranked)
            ranks[policy] = 1 + sum(bool(gap.mean() > half_width(gap)) for gap in gaps)
        return ranks | dict.fromkeys(sorted(self.unranked))


def half_width(samples: Floats) -> float:
    """Of a 95% interval for the mean of imagined episodes, or for one of a few resampled fits."""
    spread = stats.t.ppf(0.975, len(samples) - 1) * samples.std(ddof=1)
    return float(spread if len(samples) <= FITS else spread / np.sqrt(len(samples)))


def read_logs(
    checkpoints: Sequence[Checkpoint], folder: Path | None, say: Callable[[str], None]
) -> tuple[Config, list[SourceData]]:
    """The settings and data of the first offline run. The data is read from `folder` if given."""
    first = next((each for each in checkpoints if each.data), None)
    if first is None:
        raise InputError("none of these runs trained on logs; name one that did as well")
    settings, home = dict(first.settings), Path.cwd()
    with suppress(InputError):  # a checkpoint may have been copied out of its run
        home = Path(read_start(enclosing_run(first.folder)).working_directory)
    if folder:
        settings["offline_data_folder"] = str(folder.absolute())
    with chdir(home if home.is_dir() else Path.cwd()):  # relative paths start where the run did
        try:
            config = stored_config(settings)
            sources = sources_of(config, say, None if folder else first.data)
        except InputError as error:
            raise InputError(str(error).replace("offline_data_folder", "--data")) from None
    marks = {each.task.name: each.fingerprint for each in sources}
    if not folder and marks != _fingerprints(first):
        raise InputError(
            f"the data found is not what {first.folder} trained on; name its folder with --data"
        )
    for checkpoint in checkpoints:
        if _fingerprints(checkpoint) != marks:
            say(f"{checkpoint.folder} trained on other data than it is judged on")
    return config, sources


def estimate(
    checkpoints: Sequence[Checkpoint],
    config: Config,
    sources: Sequence[SourceData],
    names: Sequence[str],
    say: Callable[[str], None],
) -> Estimates:
    """On the tasks of these names, or with none on the logged ones."""
    logs = {each.task: each.episodes for each in sources}
    tasks = list(dict.fromkeys(map(config.suite.find_task, names))) or [*logs]
    agents = [_agent(each, tasks) for each in checkpoints]
    if config.suite.has_world_model:
        return _in_a_model(checkpoints, agents, config, logs, tasks, say)
    if unlogged := [task.name for task in tasks if task not in logs]:
        raise InputError(
            f"{config.suite.name} tasks have no world model, and the logs lack "
            f"{', '.join(unlogged)}; give --tasks among {', '.join(task.name for task in logs)}"
        )
    return by_fitted_q(agents, config, {task: logs[task] for task in tasks}, say)


def _in_a_model(
    checkpoints: Sequence[Checkpoint],
    agents: Sequence[Agent],
    config: Config,
    logs: dict[Task, Episodes],
    tasks: Sequence[Task],
    say: Callable[[str], None],
) -> Estimates:
    if others := [t.name for t in tasks if t.layout.family != next(iter(logs)).layout.family]:
        raise InputError(f"the logs are of other units than {others[0]}; name logs of its own")
    say("Fitting a new world model to the logs, and checking it")
    model = fresh_model(config, logs, [each.settings["seed"] for each in checkpoints])
    played = []
    for task in tasks:
        say(f"{task.name}: playing each policy in the model")
        policies = (
            AgentPolicy(agent, each.family, each.settings["test_policy"])
            for agent, each in zip(agents, checkpoints, strict=True)
        )
        played.append([imagined_outcomes(model, task, each) for each in policies])
    table = np.array([[(each.returns, each.won) for each in row] for row in played])
    returns, won = table.transpose(2, 3, 0, 1)
    return Estimates([task.name for task in tasks], returns, {"win rate": won})


def by_fitted_q(
    agents: Sequence[Agent], config: Config, logs: dict[Task, Episodes], say: Callable[[str], None]
) -> Estimates:
    """Refuses logs that cannot tell policies apart."""
    logs = {task: _distinct(episodes) for task, episodes in logs.items()}
    for task, episodes in logs.items():
        if len(episodes) < FEWEST_EPISODES:
            raise InputError(
                f"{task.name} has only {len(episodes)} distinct episodes, too few to rank by; "
                f"log at least {FEWEST_EPISODES}, or leave it out with --tasks"
            )
        if episodes.returns.std() <= 0.01 * abs(episodes.returns.mean()):
            raise InputError(
                f"the returns of {task.name} hardly vary, so its logs cannot tell good play from "
                "bad; compare validation/log_likelihood instead, or leave it out with --tasks"
            )
    metrics = np.zeros((FITS, len(logs), len(agents), 3))
    for index, (task, episodes) in enumerate(logs.items()):
        say(f"{task.name}: fitting Q on {FITS} resamples of the episodes")
        choices = _choices(agents, task, episodes)
        for fit in range(FITS):
            size = min(len(episodes), MOST_EPISODES)
            drawn = np.random.default_rng(fit).integers(len(episodes), size=size)
            resample, steps = {task: episodes.select(drawn)}, log_model.SCORER_STEPS
            model = train_judge(log_model.LogModel, config, resample, seed=fit, t_max=steps)
            metrics[fit, index] = [model.judge(each[episodes.rows(drawn)]) for each in choices]
    values, rare, agreement = np.moveaxis(metrics, -1, 0)
    straying = np.flatnonzero((rare.mean(0) > MOST_RARE).any(0))
    shares = {"rare": rare, "agreement": agreement}
    return Estimates([task.name for task in logs], values, shares, {*straying.tolist()})


def _distinct(episodes: Episodes) -> Episodes:
    """Copies of an episode are no further evidence."""
    return episodes.select(np.sort(np.unique(episode_ids(episodes), return_index=True)[1]))


def _fingerprints(checkpoint: Checkpoint) -> dict[str, str]:
    return {task: each.get("fingerprint") for task, each in checkpoint.data.items()}


def _agent(checkpoint: Checkpoint, tasks: Sequence[Task]) -> Agent:
    agent = checkpoint.load_agent().eval()
    for task in tasks:
        try:
            check_task(agent, checkpoint.family, task)
        except InputError as error:
            raise InputError(f"{checkpoint.folder} cannot play {task.name}: {error}") from None
    return agent


@torch.no_grad()
def _choices(agents: Sequence[Agent], task: Task, episodes: Episodes) -> list[log_model.Actions]:
    """Each policy's best action at every row, having seen the logged history."""
    buffer, parts = OfflineBuffer(episodes, torch.device("cpu")), []
    for group in np.array_split(np.arange(len(episodes)), -(-len(episodes) // 200)):
        for batch in buffer.batches(group, TOKENS_AT_ONCE["cpu"]):
            best = (agent.distributions(batch, task.best_return).best for agent in agents)
            parts.append([batch.by_row(each).numpy() for each in best])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
