"""Ranking policies from the logs of their source tasks, with no environment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.experiment.data.find import sources_of
from sd_cql.modules.agents.base import Agent
from sd_cql.ope.log_model import Actions, LogModel
from sd_cql.runners.source_data import SourceData
from sd_cql.runners.updates import TOKENS_AT_ONCE
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.directory import enclosing_run, read_start
from sd_cql.runs.settings import stored_config
from sd_cql.utils.errors import InputError

FITS = 4  # each on its own resample of the episodes
PENALTY = 4  # deviations of the logged returns, for a policy whose every action is rare
MOST_EPISODES = 1000  # in a resample
_FEW_EPISODES, _MUCH_STRAYING = 100, 0.05

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimates:
    """Each array is [fit, task, policy]."""

    values: Floats
    rare: Floats
    agreement: Floats
    scores: Floats  # the value, less the penalty for rare actions

    @property
    def ranking(self) -> list[int]:
        """The policies, best first."""
        return list(np.argsort(-self.scores.mean((0, 1)), kind="stable"))


def half_width(samples: Floats) -> float:
    """Of a 95% interval, from a figure's value on each resample."""
    return float(stats.t.ppf(0.975, len(samples) - 1) * samples.std(ddof=1))


def read_logs(
    checkpoints: Sequence[Checkpoint], folder: Path | None, say: Callable[[str], None]
) -> list[SourceData]:
    """The data of the first offline run, from `folder` if given. It judges every policy."""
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
            sources = sources_of(stored_config(settings), say)
        except InputError as error:
            raise InputError(str(error).replace("offline_data_folder", "--data")) from None
    marks = {each.task.name: each.fingerprint for each in sources}
    if not folder and marks != _fingerprints(first):
        raise InputError(
            f"the data found is not what {first.folder} trained on; name its folder with --data"
        )
    for checkpoint in checkpoints:
        if _fingerprints(checkpoint) != marks:
            say(f"Warning: {checkpoint.folder} trained on other data than it is judged on")
    return sources


def estimate(
    checkpoints: Sequence[Checkpoint], sources: Sequence[SourceData], say: Callable[[str], None]
) -> Estimates:
    agents = [_agent(each, sources) for each in checkpoints]
    figures = np.zeros((FITS, len(sources), len(agents), 3))
    for index, source in enumerate(sources):
        say(f"{source.task.name}: fitting Q on {FITS} resamples of the episodes")
        episodes = source.episodes
        choices = _choices(agents, episodes)
        for fit in range(FITS):
            generator = np.random.default_rng(fit)
            drawn = generator.integers(len(episodes), size=min(len(episodes), MOST_EPISODES))
            model, rows = LogModel(episodes.select(drawn), generator), episodes.rows(drawn)
            figures[fit, index] = [model.judge(each[rows]) for each in choices]
    values, rare, agreement = np.moveaxis(figures, -1, 0)
    deviations = np.array([each.episodes.returns.std() for each in sources])
    return Estimates(values, rare, agreement, values - PENALTY * deviations[:, None] * rare)


def doubts(found: Estimates, sources: Sequence[SourceData], names: Sequence[str]) -> Iterator[str]:
    """Where the logs cannot support the ranking."""
    for index, source in enumerate(sources):
        task, returns = source.task.name, source.episodes.returns
        if len(returns) < _FEW_EPISODES:
            yield f"{task} has only {len(returns)} episodes, too few to trust a fit to them"
        if returns.std() <= 0.01 * abs(returns.mean()):
            yield f"the returns of {task} hardly vary, so its logs cannot tell good play from bad"
        rare = found.rare[:, index].mean(0)
        if straying := [names[each] for each in found.ranking if rare[each] > _MUCH_STRAYING]:
            yield (
                f"on {task}, over {_MUCH_STRAYING:.0%} of the actions of {', '.join(straying)} are "
                "rare in the logs, which cannot say what follows them"
            )
    (first, *others), scores = found.ranking, found.scores.mean(1)
    gaps = {names[each]: scores[:, first] - scores[:, each] for each in others}
    if close := [name for name, gap in gaps.items() if gap.mean() <= half_width(gap)]:
        yield f"the logs do not separate {names[first]} from {', '.join(close)}"


def _fingerprints(checkpoint: Checkpoint) -> dict[str, str]:
    return {task: each.get("fingerprint") for task, each in checkpoint.data.items()}


def _agent(checkpoint: Checkpoint, sources: Sequence[SourceData]) -> Agent:
    agent = checkpoint.load_agent().eval()
    for task in (each.task for each in sources):
        if checkpoint.family != task.layout.family or agent.layout not in (None, task.layout):
            raise InputError(f"{checkpoint.folder} cannot play {task.name}; estimate it apart")
    return agent


@torch.no_grad()
def _choices(agents: Sequence[Agent], episodes: Episodes) -> list[Actions]:
    """What each policy would play at every row, having seen the logged history."""
    buffer, parts = OfflineBuffer(episodes, torch.device("cpu")), []
    for group in np.array_split(np.arange(len(episodes)), -(-len(episodes) // 200)):
        for batch in buffer.batches(group, TOKENS_AT_ONCE["cpu"]):
            parts.append([batch.by_row(agent.choices(batch)).numpy() for agent in agents])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
