"""The advantage of each logged step over the behaviour that played it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.tensors import upload
from sd_cql.datasets.rewards import LARGEST_RETURN
from sd_cql.learners.optimisers import cosine
from sd_cql.modules.layers.state_value import StateValue, state_entities, usual_distance

_ROUNDS = 5  # of fitting V to fixed targets
_CRITIC_LAMBDA = 0.8
_BATCH, _ROWS_AT_ONCE = 128, 1024
_LR, _WEIGHT_DECAY = 0.005, 0.05
_STRETCH, _MOST_STRETCHES = 100, 32  # episodes in a stretch of a log; stretches in a task
_LARGEST_ADVANTAGE = 5  # in deviations

Floats = NDArray[np.float32]


def estimate_advantages(
    sources: Sequence[Episodes],
    critic_steps: int,
    gamma: float,
    gae_lambda: float,
    generator: np.random.Generator,
    device: torch.device,
) -> list[Floats]:
    """For each task, generalised advantage estimates, [row], with a root mean square of about 1.

    V is told which stretch of its log an episode is from. A team that trains changes along its
    log, and an action would otherwise get credit for revealing a later, better team.
    """
    tasks: list[_Task] = []
    for episodes in sources:
        tasks.append(_Task(episodes, sum(each.n_stretches for each in tasks), device))
    critic = StateValue(sources[0].layout.family, sum(each.n_stretches for each in tasks))
    critic.to(device)
    optimiser = torch.optim.AdamW(critic.parameters(), _LR, weight_decay=_WEIGHT_DECAY, fused=True)
    values = [np.zeros_like(each.reward) for each in sources]
    for number, steps in enumerate(np.array_split(np.arange(critic_steps), _ROUNDS)):
        td_lambda = _CRITIC_LAMBDA if number else 1
        targets = [
            upload(task.returns(each, gamma, td_lambda), device)
            for task, each in zip(tasks, values, strict=True)
        ]
        for step in steps:
            task, target = tasks[step % len(tasks)], targets[step % len(tasks)]
            rows = upload(generator.choice(task.steps, _BATCH), device)
            optimiser.param_groups[0]["lr"] = _LR * cosine(step / critic_steps)
            optimiser.zero_grad()
            (task.values(critic, rows) - target[rows]).square().mean().backward()
            optimiser.step()
        values = [task.all_values(critic) for task in tasks]

    advantages = []
    for task, each in zip(tasks, values, strict=True):
        errors = task.returns(each, gamma, gae_lambda) - each
        errors /= np.sqrt(np.square(errors[task.steps]).mean()) or 1
        advantages.append(errors.clip(-_LARGEST_ADVANTAGE, _LARGEST_ADVANTAGE))
    return advantages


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

    def __init__(self, episodes: Episodes, first_stretch: int, device: torch.device) -> None:
        self._episodes = episodes
        self.steps = episodes.step_rows
        self.n_stretches = min(max(len(episodes) // _STRETCH, 1), _MOST_STRETCHES)
        stretches = first_stretch + np.arange(len(episodes)) * self.n_stretches // len(episodes)
        self._stretches = upload(np.repeat(stretches, episodes.lengths + 1), device)
        layout, state = episodes.layout, torch.from_numpy(episodes.state)
        unit = usual_distance(layout, state[self.steps[:: len(self.steps) // _ROWS_AT_ONCE + 1]])
        chunks = [state_entities(layout, each, unit) for each in state.split(_ROWS_AT_ONCE)]
        self._entities = [torch.cat(side).to(device) for side in zip(*chunks, strict=True)]

    def values(self, critic: StateValue, rows: torch.Tensor) -> torch.Tensor:
        values: torch.Tensor = critic([e[rows] for e in self._entities], self._stretches[rows])
        return self._SCALE * values

    @torch.no_grad()
    def all_values(self, critic: StateValue) -> Floats:
        rows = torch.arange(len(self._stretches), device=self._stretches.device)
        return torch.cat([self.values(critic, e) for e in rows.split(_ROWS_AT_ONCE)]).cpu().numpy()

    def returns(self, values: Floats, gamma: float, td_lambda: float) -> Floats:
        return dataset_returns(self._episodes, values, gamma, td_lambda)
