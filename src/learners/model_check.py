"""Checking a world model on held-out episodes, before a policy is improved inside it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from sd_cql.components.episodes import Episodes, Outcomes
from sd_cql.controllers.rollouts import roll_out
from sd_cql.envs.base import Task
from sd_cql.envs.world_model import Score, WorldModel
from sd_cql.modules.agents.base import Agent

FEWEST_EPISODES = 8  # held out, of all tasks together
_IMAGINED_EPISODES = 128  # of each task, for each way of playing
_COMPARED = "returns", "lengths"


@dataclass(frozen=True)
class ModelCheck:
    """`imagined` holds the clone's episodes of each task: sampled, and then greedy."""

    scores: dict[str, Score]
    held_out: Mapping[Task, Episodes]
    imagined: Mapping[Task, tuple[Outcomes, Outcomes]]

    @property
    def failures(self) -> list[str]:
        return [
            f"{name} is {each.value:.2f}, outside {each.low:g} to {each.high:g}"
            for name, each in self.scores.items()
            if not each.passed
        ]

    def picture(self) -> bytes:
        """A PNG file: each score within its limits, and the logged and imagined episodes."""
        from matplotlib.figure import Figure

        from sd_cql.utils.plots import COLOURS, encoded, plain_style

        with plain_style():
            figure = Figure((11, max(3.5, 1.8 * len(self.imagined))), layout="constrained")
            left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(5, 6))[0]
            axes = left.subplots()
            for row, score in enumerate(self.scores.values()):
                axes.plot(
                    [score.low, score.high],
                    [row, row],
                    color="#dddddd",
                    linewidth=9,
                    solid_capstyle="butt",
                )
                colour = COLOURS[0] if score.passed else COLOURS[5]
                axes.plot(
                    np.clip(score.value, -1, 2), row, "o" if score.passed else "X", color=colour
                )
            axes.set_yticks(range(len(self.scores)), list(self.scores))
            axes.invert_yaxis()
            axes.set_title("Each score must lie in its grey range")
            grid = right.subplots(len(self.imagined), 2, squeeze=False)
            for pair, (task, played) in zip(grid, self.imagined.items(), strict=True):
                for axes, what in zip(pair, _COMPARED, strict=True):
                    samples = [getattr(each, what) for each in (self.held_out[task], *played)]
                    bins = np.histogram_bin_edges(np.concatenate(samples), 16).tolist()
                    labels = "held-out logs", "imagined clone, sampled", "imagined clone, greedy"
                    for values, label, colour in zip(samples, labels, COLOURS[9:4:-2], strict=True):
                        axes.hist(
                            values, bins, density=True, histtype="step", label=label, color=colour
                        )
                    axes.set(title=f"{task.name}: {what}", yticks=[])
            right.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
            return encoded(figure, "png")


def check_model(
    model: WorldModel,
    held_out: Mapping[Task, Episodes],
    clone: Agent,
    generator: torch.Generator,
    seed: int,
) -> ModelCheck:
    """The team that made the logs should play between the sampled clone and the greedy one.

    A clone often falls far short of that team on a hard task, even in the true environment. It
    may beat the mean of logs from teams of mixed skill, but never by much, on any task.
    """
    imagined = {}
    for task in held_out:
        with model.make_env(task, _IMAGINED_EPISODES, seed) as env:
            sampled, greedy = (
                roll_out(env, clone, generator, greedy=each).outcomes for each in (False, True)
            )
        imagined[task] = sampled, greedy
    returns, lengths = (
        np.array(
            [
                _gap(getattr(held_out[task], what), [getattr(each, what) for each in played])
                for task, played in imagined.items()
            ]
        )
        for what in _COMPARED
    )
    scores = model.one_step_scores(held_out, seed) | {
        "the clone's excess return": Score(float(returns.clip(min=0).max()), 0, 0.25),
        "the clone's shortfall in return": Score(float((-returns).clip(min=0).mean()), 0, 0.4),
        "the clone's error in length": Score(float(abs(lengths).mean()), 0, 0.25),
    }
    return ModelCheck(scores, held_out, imagined)


def _gap(logged: np.ndarray, imagined: list[np.ndarray]) -> float:
    """How far both imagined means lie to one side of the logged mean, as a share of the logs' size.

    One standard error of the logged mean is forgiven.
    """
    means, error = [each.mean() for each in imagined], logged.std() / np.sqrt(len(logged))
    gap = np.clip(logged.mean(), min(means) - error, max(means) + error) - logged.mean()
    return float(gap / (abs(logged).mean() + 1e-12))
