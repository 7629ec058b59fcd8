"""The advantage of each logged step over the behaviour that played it."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import upload
from sd_cql.datasets.rewards import LARGEST_RETURN, normalised
from sd_cql.learners.base import Learner
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.stages import Metrics, Stage, StageRun
from sd_cql.modules.layers.state_value import StateValue, state_entities, usual_distance

_ROUNDS = 5  # of fitting V to fixed targets
_CRITIC_LAMBDA = 0.8
_BATCH, _ROWS_AT_ONCE = 128, 1024
_STRETCH, _MOST_STRETCHES = 100, 32  # episodes in a stretch of a log; stretches in a task
_LARGEST_ADVANTAGE = 5  # in standard deviations

Floats = NDArray[np.float32]


class Critic:
    """V(s) of the logged behaviour, fitted in a stage and then kept in the learner's memory.

    V is told which stretch of its log an episode is from. A team that trains changes along its
    log, and an action would otherwise get credit for revealing a later, better team.
    """

    def __init__(self, learner: Learner, gamma: float) -> None:
        self._learner, self._gamma = learner, gamma
        sizes = [len(each) // _STRETCH for each in learner.episodes.values()]
        self._bounds = np.cumsum([0, *np.clip(sizes, 1, _MOST_STRETCHES)])  # of tasks' stretches
        self._network = StateValue(learner.family, int(self._bounds[-1]))

    def stage(self, steps: int, gae_lambda: float) -> Stage:
        def keep(run: StageRun) -> None:
            errors = [(task, self._errors(task, gae_lambda)) for task in self._tasks]
            del self._tasks, self._learner.memory["critic_targets"]
            self._learner.memory["critic"] = {
                "weights": self._network.state_dict(),
                "gae_lambda": gae_lambda,
                "units": [task.unit for task, _ in errors],
                "scales": [float(np.square(e[task.steps]).mean() ** 0.5) for task, e in errors],
            }

        optimiser = Optimiser(
            self._network,
            lr=0.005,
            kind="adam",
            weight_decay=0.05,
            grad_norm_clip=0,
            schedule="cosine",
        )
        parts = "critic", steps, {"critic": optimiser}
        return Stage(*parts, source=None, update=self._update, end=keep, measures=True)

    def advantages(self, number: int, episodes: Episodes) -> Floats:
        """Generalised advantage estimates, [row], for episodes of the source task of this number.

        On its training episodes their root mean square is about 1.
        """
        kept = self._learner.memory["critic"]
        self._network.load_state_dict(kept["weights"])
        errors = self._errors(
            self._task(number, episodes, kept["units"][number]), kept["gae_lambda"]
        )
        errors /= kept["scales"][number] or 1
        return errors.clip(-_LARGEST_ADVANTAGE, _LARGEST_ADVANTAGE)

    @cached_property
    def _tasks(self) -> list["_Task"]:
        sources, scaled = self._learner.episodes.values(), self._learner.config.normalise_rewards
        return [self._task(n, normalised(e) if scaled else e) for n, e in enumerate(sources)]

    def _task(self, number: int, episodes: Episodes, unit: float | None = None) -> "_Task":
        return _Task(episodes, range(*self._bounds[number : number + 2]), unit, self._learner)

    def _update(self, _: None) -> Metrics:
        learner = self._learner
        done = learner.step - learner.spans["critic"].start
        if done % -(-learner.stage.steps // _ROUNDS) == 0:
            learner.memory["critic_targets"] = [self._targets(e, not done) for e in self._tasks]
        number = done % len(self._tasks)
        task, targets = self._tasks[number], learner.memory["critic_targets"][number]
        rows = learner.rng.choice(task.steps, _BATCH)
        values = task.values(self._network, upload(rows, learner.device))
        loss = (values - upload(targets.numpy()[rows], learner.device)).square().mean()
        torch.autograd.backward(loss)
        learner.descend()
        return {"critic_loss": loss.detach()}

    def _targets(self, task: "_Task", is_first: bool) -> torch.Tensor:
        """[row], on the host. The first are Monte Carlo returns."""
        values = np.zeros_like(task.episodes.reward) if is_first else task.all_values(self._network)
        td_lambda = 1 if is_first else _CRITIC_LAMBDA
        return torch.from_numpy(dataset_returns(task.episodes, values, self._gamma, td_lambda))

    def _errors(self, task: "_Task", gae_lambda: float) -> Floats:
        values = task.all_values(self._network)
        return dataset_returns(task.episodes, values, self._gamma, gae_lambda) - values


def dataset_returns(episodes: Episodes, values: Floats, gamma: float, td_lambda: float) -> Floats:
    """TD(lambda) returns, [row], from V of every row. A final row's is its V."""
    returns = values.copy()
    finals = episodes.starts + episodes.lengths
    for back in range(1, episodes.lengths.max() + 1):
        rows = finals[episodes.lengths >= back] - back
        ahead = (1 - td_lambda) * values[rows + 1] + td_lambda * returns[rows + 1]
        returns[rows] = episodes.reward[rows] + gamma * ahead * ~episodes.terminated[rows]
    return returns


class _Task:
    """One task's states as V reads them. V suits the scale of normalised rewards."""

    _SCALE = LARGEST_RETURN / 2  # of V's output

    def __init__(
        self, episodes: Episodes, stretches: range, unit: float | None, learner: Learner
    ) -> None:
        device, scaling = learner.device, learner.agent.input_scaling
        self.episodes, self.steps = episodes, episodes.step_rows
        numbers = stretches.start + np.arange(len(episodes)) * len(stretches) // len(episodes)
        self._stretches = upload(np.repeat(numbers, episodes.lengths + 1), device)
        layout, state = episodes.layout, torch.from_numpy(episodes.state)
        state = scaled_vectors(layout, None if scaling is None else scaling.cpu(), "state", state)
        some = self.steps[:: len(self.steps) // _ROWS_AT_ONCE + 1]
        self.unit = unit or usual_distance(layout, state[some])
        chunks = [state_entities(layout, each, self.unit) for each in state.split(_ROWS_AT_ONCE)]
        self._entities = [torch.cat(side).to(device) for side in zip(*chunks, strict=True)]

    def values(self, critic: StateValue, rows: torch.Tensor) -> torch.Tensor:
        values: torch.Tensor = critic([e[rows] for e in self._entities], self._stretches[rows])
        return self._SCALE * values

    @torch.no_grad()
    def all_values(self, critic: StateValue) -> Floats:
        """[row]. V is not fitted to final rows, so theirs stay in the range of the others."""
        rows = torch.arange(len(self._stretches), device=self._stretches.device)
        pieces = [self.values(critic, each) for each in rows.split(_ROWS_AT_ONCE)]
        values = torch.cat(pieces).cpu().numpy()
        return values.clip(values[self.steps].min(), values[self.steps].max())
