"""What one task's logs say of each action: how often it was played, and how much it gained."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.entities import Entities, Extras, observation_tokens
from sd_cql.components.episodes import Episodes
from sd_cql.components.tensors import NO_ACTION
from sd_cql.datasets.rewards import LARGEST_RETURN, normalised
from sd_cql.learners.advantages import dataset_returns
from sd_cql.learners.optimisers import build_optimiser, cosine
from sd_cql.modules.layers.action_scorer import ActionScorer
from sd_cql.modules.layers.state_value import StateValue, state_entities, usual_distance
from sd_cql.ope.fitted_q import fitted_value

RARE = 0.1  # an action is rare if the logged team played it with a lower probability
_BATCH, _ROWS_AT_ONCE = 128, 2048
_LR, _WEIGHT_DECAY, _SIZES = 0.01, 0.1, (32, 64)
_SCORER_STEPS, _CRITIC_STEPS = 400, 200
_CRITIC_LAMBDAS, _GAE_LAMBDA = (1, 0.8, 0.8), 0.7

Actions = NDArray[np.int64]  # [row, agent]


class Judgement(NamedTuple):
    value: float  # the return that fitted Q evaluation expects
    rare: float  # the share of the policy's actions that are rare in the logs
    agreement: float  # the share that are the logged action


class LogModel:
    """A clone of the logged team, V(s), and each agent's advantage, fitted on one task.

    Q is linear in V's last hidden layer, the time, and the sum of the agents' advantages.
    """

    def __init__(self, episodes: Episodes, generator: np.random.Generator) -> None:
        self._episodes, self._generator = episodes, generator
        self._steps = episodes.step_rows
        self._chunks = torch.arange(len(episodes.reward)).split(_ROWS_AT_ONCE)
        self._actions = torch.from_numpy(episodes.actions)
        self._previous = self._actions.roll(1, 0)
        self._previous[episodes.starts] = NO_ACTION
        self._living = np.asarray(episodes.avail_actions[..., 1:].any(-1))
        self._living[episodes.starts + episodes.lengths] = False
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(generator.integers(2**31)))
            chances = self._fit_clone()
            hidden, errors = self._fit_critic()
            self._advantages = self._fit_advantages(chances, errors).numpy()
        self._chances = chances.numpy()
        times = np.arange(len(hidden)) - np.repeat(episodes.starts, episodes.lengths + 1)
        self._states = np.column_stack([hidden, times / times.max(), np.ones(len(hidden))])

    def judge(self, actions: Actions) -> Judgement:
        """The logs cannot value a rare action, so the logged one is valued in its place."""
        logged, count = self._episodes.actions, max(self._living.sum(), 1)
        is_rare = (_pick(self._chances, actions) < RARE) & self._living
        features = map(self._features, (logged, np.where(is_rare, logged, actions)))
        agrees = (actions == logged) & self._living
        value = fitted_value(self._episodes, next(features), next(features))
        return Judgement(value, float(is_rare.sum() / count), float(agrees.sum() / count))

    def _features(self, actions: Actions) -> NDArray[np.float64]:
        gains = (_pick(self._advantages, actions) * self._living).sum(1)
        return np.column_stack([self._states, gains])

    def _fit_clone(self) -> Tensor:
        """The logged team's probabilities, [row, agent, action]."""
        clone = ActionScorer(self._episodes.layout.family, *_SIZES, focus_fire=False)
        available = torch.from_numpy(self._episodes.avail_actions)

        def log_chances(rows: Tensor) -> Tensor:
            scores = clone(self._tokens(rows)).log_softmax(available[rows].flatten(0, 1))
            flat: Tensor = scores.flat().unflatten(0, (len(rows), -1))
            return flat

        self._fit(clone, lambda rows: -self._played(log_chances(rows), rows).mean(), _SCORER_STEPS)
        return self._everywhere(log_chances).exp()

    def _fit_critic(self) -> tuple[NDArray[np.float32], Tensor]:
        """V's last hidden layer, [row, unit], and each step's standardised advantage, [row]."""
        episodes, layout = normalised(self._episodes), self._episodes.layout
        state = torch.from_numpy(episodes.state)
        unit = usual_distance(layout, state[self._steps[:: len(state) // _ROWS_AT_ONCE + 1]])
        chunks = [state_entities(layout, state[rows], unit) for rows in self._chunks]
        entities = [torch.cat(side) for side in zip(*chunks, strict=True)]
        critic, targets = StateValue(layout.family, 1), torch.zeros(len(state))

        def hidden(rows: Tensor) -> Tensor:
            return critic.hidden([each[rows] for each in entities], torch.zeros_like(rows))

        def value(rows: Tensor) -> Tensor:
            scaled: Tensor = LARGEST_RETURN / 2 * critic.output[-1](hidden(rows))[:, 0]
            return scaled

        values = np.zeros_like(episodes.reward)
        for td_lambda in _CRITIC_LAMBDAS:
            targets.copy_(torch.from_numpy(dataset_returns(episodes, values, 1, td_lambda)))
            self._fit(critic, lambda e: (value(e) - targets[e]).square().mean(), _CRITIC_STEPS)
            values = self._everywhere(value).numpy()
        errors = dataset_returns(episodes, values, 1, _GAE_LAMBDA) - values
        errors /= errors[self._steps].std() or 1
        return self._everywhere(hidden).numpy(), torch.from_numpy(errors)

    def _fit_advantages(self, chances: Tensor, errors: Tensor) -> Tensor:
        """[row, agent, action], with a mean of 0 under the logged team. A team's add up."""
        scorer = ActionScorer(self._episodes.layout.family, *_SIZES, focus_fire=False)

        def centred(rows: Tensor) -> Tensor:
            scores: Tensor = scorer(self._tokens(rows)).flat().unflatten(0, (len(rows), -1))
            return scores - (chances[rows] * scores).sum(2, keepdim=True)

        def loss(rows: Tensor) -> Tensor:
            return (self._played(centred(rows), rows).sum(1) - errors[rows]).square().mean()

        self._fit(scorer, loss, _SCORER_STEPS)
        return self._everywhere(centred)

    def _tokens(self, rows: Tensor) -> Entities:
        layout, obs = self._episodes.layout, torch.from_numpy(self._episodes.obs)[rows]
        agents, previous = torch.arange(layout.n_agents).repeat(len(rows)), self._previous[rows]
        unused = obs.new_zeros(len(agents))
        return observation_tokens(
            layout, Extras(), obs.flatten(0, 1), previous.flatten(), agents, unused
        )

    def _played(self, scores: Tensor, rows: Tensor) -> Tensor:
        return scores.gather(2, self._actions[rows, :, None])[..., 0]

    def _fit(self, network: nn.Module, loss: Callable[[Tensor], Tensor], steps: int) -> None:
        optimiser = build_optimiser(network.parameters(), "muon", _LR, _WEIGHT_DECAY)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = _LR * cosine(step / steps)
            optimiser.zero_grad()
            loss(torch.from_numpy(self._generator.choice(self._steps, _BATCH))).backward()
            optimiser.step()

    @torch.no_grad()
    def _everywhere(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([function(rows) for rows in self._chunks])


def _pick(table: NDArray[np.float32], actions: Actions) -> NDArray[np.float32]:
    return np.take_along_axis(table, actions[..., None], axis=2)[..., 0]
