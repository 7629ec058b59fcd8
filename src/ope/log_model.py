"""What one task's logs say of each action: how often it was played, and how much it gained."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.entities import Entities, Extras, observation_tokens
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import NO_ACTION
from sd_cql.datasets.rewards import LARGEST_RETURN, normalised
from sd_cql.learners.advantages import dataset_returns
from sd_cql.learners.base import Learner
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.stages import Metrics, Stage, StageRun
from sd_cql.modules.layers.action_scorer import ActionScorer
from sd_cql.modules.layers.state_value import StateValue, state_entities, usual_distance
from sd_cql.ope.fitted_q import fitted_value

# An action is rare if the logged team played it less often than this share of uniform play would.
RARE = 0.4
_RARE_AT_MOST = 0.1  # however few actions there are
_BATCH, _ROWS_AT_ONCE = 128, 2048
_SIZES = 32, 64
SCORER_STEPS, _CRITIC_STEPS = 400, 200
_CRITIC_LAMBDAS, _GAE_LAMBDA = (1, 0.8, 0.8), 0.7

Actions = NDArray[np.int64]  # [row, agent]


class Judgement(NamedTuple):
    value: float  # the return that fitted Q evaluation expects
    rare: float  # the share of the policy's actions that are rare in the logs
    agreement: float  # the share that are the logged action


class LogModel(Learner):
    """A clone of the logged team, V(s), and each agent's advantage, fitted on one task.

    Q is linear in V's last hidden layer, the time, and the sum of the agents' advantages.
    """

    def stages(self) -> list[Stage]:
        (episodes,) = self.episodes.values()
        self._logs, self._steps = episodes, episodes.step_rows
        self._chunks = torch.arange(len(episodes.reward)).split(_ROWS_AT_ONCE)
        self._actions = torch.from_numpy(episodes.actions)
        self._previous = self._actions.roll(1, 0)
        self._previous[episodes.starts] = NO_ACTION
        self._living = episodes.living
        self._living[episodes.starts + episodes.lengths] = False
        self.clone, self.scorer = (
            ActionScorer(self.family, *_SIZES, focus_fire=False) for _ in range(2)
        )
        self.critic, self._values = StateValue(self.family, 1), np.zeros_like(episodes.reward)
        critic = (
            self._stage(
                f"critic {number}",
                _CRITIC_STEPS,
                self.critic,
                self._critic_loss,
                start=partial(self._set_targets, each),
                end=self._keep_values,
            )
            for number, each in enumerate(_CRITIC_LAMBDAS, 1)
        )
        return [
            self._stage(
                "clone", SCORER_STEPS, self.clone, self._clone_loss, end=self._keep_probabilities
            ),
            *critic,
            self._stage(
                "advantages",
                0,
                self.scorer,
                self._advantage_loss,
                start=self._set_errors,
                end=self._finish,
            ),
        ]

    def judge(self, actions: Actions) -> Judgement:
        """The logs cannot value a rare action, so the logged one is valued in its place."""
        logged, count = self._logs.actions, max(self._living.sum(), 1)
        least = np.minimum(RARE / self._logs.avail_actions.sum(-1).clip(min=1), _RARE_AT_MOST)
        is_rare = (_pick(self._probabilities.numpy(), actions) < least) & self._living
        features = map(self._features, (logged, np.where(is_rare, logged, actions)))
        agrees = (actions == logged) & self._living
        value = fitted_value(self._logs, next(features), next(features))
        return Judgement(value, float(is_rare.sum() / count), float(agrees.sum() / count))

    def _features(self, actions: Actions) -> NDArray[np.float64]:
        gains = (_pick(self._advantages, actions) * self._living).sum(1)
        return np.column_stack([self._states, gains])

    def _stage(
        self,
        name: str,
        steps: int,
        network: nn.Module,
        loss: Callable[[Tensor], Tensor],
        **hooks: Any,
    ) -> Stage:
        def update(_: None) -> Metrics:
            value = loss(torch.from_numpy(self.rng.choice(self._steps, _BATCH)))
            torch.autograd.backward(value)
            self.descend()
            return {"loss": value}

        optimiser = Optimiser(
            network, lr=0.01, kind="muon", weight_decay=0.1, grad_norm_clip=0, schedule="cosine"
        )
        return Stage(name, steps, {"main": optimiser}, source=None, update=update, **hooks)

    def _log_probabilities(self, rows: Tensor) -> Tensor:
        """The logged team's, [row, agent, action]."""
        available = torch.from_numpy(self._logs.avail_actions)[rows].flatten(0, 1)
        flat: Tensor = self.clone(self._tokens(rows)).log_softmax(available).flat()
        return flat.view(len(rows), -1, flat.shape[1])

    def _clone_loss(self, rows: Tensor) -> Tensor:
        return -self._played(self._log_probabilities(rows), rows).mean()

    def _keep_probabilities(self, run: StageRun) -> None:
        self._probabilities = self._everywhere(self._log_probabilities).exp()

    @cached_property
    def _entities(self) -> list[Tensor]:
        layout = self._logs.layout
        state = scaled_vectors(
            layout, self.agent.input_scaling, "state", torch.from_numpy(self._logs.state)
        )
        unit = usual_distance(layout, state[self._steps[:: len(state) // _ROWS_AT_ONCE + 1]])
        chunks = [state_entities(layout, state[rows], unit) for rows in self._chunks]
        return [torch.cat(side) for side in zip(*chunks, strict=True)]

    def _hidden(self, rows: Tensor) -> Tensor:
        return self.critic.hidden([each[rows] for each in self._entities], torch.zeros_like(rows))

    def _value(self, rows: Tensor) -> Tensor:
        scaled: Tensor = LARGEST_RETURN / 2 * self.critic.output[-1](self._hidden(rows))[:, 0]
        return scaled

    def _set_targets(self, td_lambda: float, run: StageRun) -> None:
        logs = normalised(self._logs)
        finals = logs.starts + logs.lengths
        self._values[finals] = logs.reward[finals]  # nothing that follows was logged
        self._targets = torch.from_numpy(dataset_returns(logs, self._values, 1, td_lambda))

    def _critic_loss(self, rows: Tensor) -> Tensor:
        return (self._value(rows) - self._targets[rows]).square().mean()

    def _keep_values(self, run: StageRun) -> None:
        self._values = self._everywhere(self._value).numpy()

    def _set_errors(self, run: StageRun) -> None:
        """Each step's standardised advantage, [row]."""
        self._set_targets(_GAE_LAMBDA, run)
        errors = self._targets.numpy() - self._values
        self._errors = torch.from_numpy(errors / (errors[self._steps].std() or 1))

    def _centred(self, rows: Tensor) -> Tensor:
        """Advantages, [row, agent, action], with a mean of 0 under the logged team."""
        scores: Tensor = self.scorer(self._tokens(rows)).flat().unflatten(0, (len(rows), -1))
        return scores - (self._probabilities[rows] * scores).sum(2, keepdim=True)

    def _advantage_loss(self, rows: Tensor) -> Tensor:
        return (self._played(self._centred(rows), rows).sum(1) - self._errors[rows]).square().mean()

    def _finish(self, run: StageRun) -> None:
        self._advantages = self._everywhere(self._centred).numpy()
        hidden, logs = self._everywhere(self._hidden).numpy(), self._logs
        times = np.arange(len(hidden)) - np.repeat(logs.starts, logs.lengths + 1)
        self._states = np.column_stack([hidden, times / times.max(), np.ones(len(hidden))])

    def _tokens(self, rows: Tensor) -> Entities:
        layout = self._logs.layout
        obs = scaled_vectors(
            layout, self.agent.input_scaling, "obs", torch.from_numpy(self._logs.obs)[rows]
        )
        agents, previous = torch.arange(layout.n_agents).repeat(len(rows)), self._previous[rows]
        unused = obs.new_zeros(len(agents))
        return observation_tokens(
            layout, Extras(), obs.flatten(0, 1), previous.flatten(), agents, unused
        )

    def _played(self, scores: Tensor, rows: Tensor) -> Tensor:
        """[row, agent], with 0 for an agent that is out of play."""
        living = torch.from_numpy(self._living)[rows]
        return scores.gather(2, self._actions[rows, :, None])[..., 0].where(living, 0)

    @torch.no_grad()
    def _everywhere(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([function(rows) for rows in self._chunks])


def _pick(table: NDArray[np.float32], actions: Actions) -> NDArray[np.float32]:
    return np.take_along_axis(table, actions[..., None], axis=2)[..., 0]
