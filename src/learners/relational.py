"""Our recommended recipe: clone the better episodes, and improve on data that explores."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities
from sd_cql.components.episodes import Episodes
from sd_cql.components.tensors import pick
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Share, Weight
from sd_cql.datasets.buffers.offline import DecisionBuffer, OfflineBuffer
from sd_cql.datasets.buffers.split import episode_ids, held_out_ids
from sd_cql.envs.base import Task
from sd_cql.learners.advantages import Critic
from sd_cql.learners.base import Learner
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.probe import Probe, piece_tokens
from sd_cql.learners.stages import Stage, StageRun
from sd_cql.modules.agents.relational import RelationalAgent

_CRITIC_SETTINGS = ("critic_steps", "gamma", "gae_lambda")
_CHECK_SHARE, _CHECK_STEPS = 0.1, 4096  # of each task's episodes; of their steps


class RelationalLearner(Learner):
    """L = CE(pi, dataset action) + (sum_i [A(o_i, a_i) - E_pi A(o_i, .)] - advantage)^2.

    The second term is there only if every source task's data explores: elsewhere A would be
    fitted to actions that were never tried. Samples are then uniform, since favouring high returns
    would bias the advantages.

    Some episodes are cloned but kept out of the second term. A counts in play only as far as it
    predicts their advantages, since on a small log it learns noise.
    """

    class Settings(Learner.Settings):
        opening_share: Share = 0.5
        """The part of an episode's score that comes from the episodes that open like it."""
        probe_steps: Annotated[int, Range(1, 10**6)] = 300
        """Updates of the clone that measures exploration."""
        min_exploration: Share = 0.12
        """The least share of random play at which advantages are used."""
        advantage_weight: Weight = 30
        """w, the weight of the advantage in play; 0 only clones."""
        critic_steps: Annotated[int, Range(1, 10**7)] = 3000
        """Updates of V."""
        gamma: Share = 0.99
        """The discount."""
        gae_lambda: Share = 0.7
        """λ of the advantages."""

    agent_class = RelationalAgent
    single_steps = True
    agent: RelationalAgent
    settings: Settings
    _critic: Critic | None
    _checks: list[DecisionBuffer]  # of the episodes that A is not fitted to

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        settings = config.settings_of(cls.Settings)
        unused: dict[str, str] = {}
        advantages = *_CRITIC_SETTINGS, "probe_steps", "min_exploration"
        if config.online:
            unused |= dict.fromkeys((*advantages, "advantage_weight"), "it measures only datasets")
        elif not settings.advantage_weight:
            unused |= dict.fromkeys((*advantages, "normalise_rewards"), "advantage_weight is 0")
        if not config.return_weighting:
            unused["opening_share"] = "return_weighting is 0"
        return unused

    def build_buffer(self, episodes: Episodes) -> OfflineBuffer:
        return DecisionBuffer(episodes, self.device, self.settings.opening_share)

    def stages(self) -> list[Stage]:
        settings, self._critic, self._checks = self.settings, None, []
        train = Stage("train", optimisers={"main": Optimiser(self.agent)}, end=self._conclude)
        if not (self.episodes and settings.advantage_weight):
            return [train]
        probe, self._critic = Probe(self), Critic(self, settings.gamma)
        return [
            probe.stage(settings.probe_steps, lambda run: self._decide(run, probe.rates())),
            self._critic.stage(settings.critic_steps, settings.gae_lambda),
            train,
        ]

    def _decide(self, run: StageRun, rates: Sequence[float]) -> None:
        """Fit the critic only if every source task's data explores."""
        by_task = {task.name: rate for task, rate in zip(self.episodes, rates, strict=True)}
        explores = self.memory["explores"] = min(rates) >= self.settings.min_exploration
        run.report(exploration=by_task)
        verdict = "Enough to improve on, so advantages take the place of return_weighting and "
        verdict += "opening_share"
        if not explores:
            run.skip("critic")
            verdict = "Too little to improve on, so the policy is a clone, and advantage_weight, "
            verdict += f"{', '.join(_CRITIC_SETTINGS)} have no effect"
        listed = ", ".join(f"{task} {rate:.0%}" for task, rate in by_task.items())
        run.say(f"Exploration in the data: {listed}. {verdict}")

    @property
    def _explores(self) -> bool:
        return bool(self._critic and self.memory.get("explores"))

    def prepare(self, buffers: Mapping[Task, OfflineBuffer]) -> None:
        if not (self._critic and self._explores):
            self.agent.advantage_weight.zero_()
            return
        self.return_weighting = 0
        for task, buffer in buffers.items():
            episodes, number = buffer.episodes, [*self.episodes].index(task)
            advantages = self._critic.advantages(number, episodes)
            kept_out = held_out_ids(episode_ids(self.episodes[task]), _CHECK_SHARE)
            if len(numbers := np.flatnonzero(np.isin(episode_ids(episodes), [*kept_out]))):
                self._checks.append(DecisionBuffer(episodes.select(numbers), self.device))
                self._checks[-1].attach_advantages(advantages[episodes.rows(numbers)])
                advantages[episodes.rows(numbers)] = np.nan
            buffer.attach_advantages(advantages)

    def after_update(self) -> None:
        """Set w wherever the policy is about to be tested or saved."""
        config = self.config
        is_due = self.is_due(config.test_interval) or self.is_due(config.save_model_interval)
        if self._explores and self.step > 0 and (is_due or self.step >= config.t_max):
            self.agent.advantage_weight.fill_(self.settings.advantage_weight * self._reliability())

    @torch.no_grad()
    def _reliability(self) -> float:
        predicted, actual = (
            [torch.zeros(0, device=self.device)],
            [torch.zeros(0, device=self.device)],
        )
        for buffer in self._checks:
            for batch in buffer.batches(buffer.spread(_CHECK_STEPS), piece_tokens(self, buffer)):
                assert batch.advantages is not None
                features, log_policy = self._clone(batch.scaled(self.agent.input_scaling))
                values = self.agent.advantages(features).flat()
                predicted.append(team_advantages(batch, values, log_policy))
                actual.append(batch.advantages[batch.steps])
        return reliability(torch.cat(predicted), torch.cat(actual))

    def _conclude(self, run: StageRun) -> None:
        if self._explores:
            weight = float(self.agent.advantage_weight)
            run.report(advantage_weight=weight)
            if not weight:
                run.say(
                    "The learned advantages do not predict those of other episodes, so the policy "
                    "is a clone, and advantage_weight has no effect; more episodes may change that"
                )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.config.online:  # clone with the whole policy that plays, advantages included
            bc, accuracy = bc_loss(batch, self.agent.values(batch))
            return {"loss": bc, "bc_loss": bc, "action_accuracy": accuracy}
        features, log_policy = self._clone(batch)
        bc, accuracy = bc_loss(batch, log_policy)
        metrics = {"loss": bc, "bc_loss": bc, "action_accuracy": accuracy}
        if batch.advantages is None:
            return metrics
        error = advantage_loss(batch, self.agent.advantages(features).flat(), log_policy.detach())
        return metrics | {"loss": bc + error, "advantage_loss": error}

    def _clone(self, batch: Batch) -> tuple[Entities, Tensor]:
        """The agents' tokens, and log pi: [agent step, action]."""
        features = batch.tokens(self.agent.extras)
        available = batch.at_agent_steps(batch.avail_actions)
        return features, self.agent.clone(features).log_softmax(available).flat()


def team_advantages(batch: Batch, values: Tensor, log_policy: Tensor) -> Tensor:
    """sum_i [A(a_i) - E_pi A], [step]. Both tensors are [agent step, action]."""
    own = pick(values, batch.at_agent_steps(batch.actions)) - (log_policy.exp() * values).sum(1)
    return batch.by_row(own).sum(1)[batch.steps]


def advantage_loss(batch: Batch, values: Tensor, log_policy: Tensor) -> Tensor:
    """The squared error of `team_advantages`. A step whose advantage is NaN is left out."""
    assert batch.advantages is not None
    targets = batch.advantages[batch.steps]
    errors = team_advantages(batch, values, log_policy) - targets.nan_to_num()
    return batch.step_mean(errors.square() * ~targets.isnan())


def reliability(predicted: Tensor, actual: Tensor) -> float:
    """The slope of `actual` on `predicted`, at most 1.

    It is 0 unless the predictions beat a constant 0, which takes a slope over 1/2, and the slope
    is three standard errors above 0.
    """
    products = (predicted * actual).double()
    total, size = float(products.sum()), float(predicted.double().square().sum())
    is_reliable = total > size / 2 and total > 3 * float(products.square().sum().sqrt())
    return min(total / size, 1) if is_reliable else 0
