"""Our recommended recipe: clone the better episodes, and improve on data that explores."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.tensors import pick
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Share, Weight
from sd_cql.datasets.buffers.offline import DecisionBuffer, OfflineBuffer
from sd_cql.envs.base import Task
from sd_cql.learners.advantages import Critic
from sd_cql.learners.base import Learner
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.probe import Probe
from sd_cql.learners.stages import Stage, StageRun
from sd_cql.modules.agents.relational import RelationalAgent

_CRITIC_SETTINGS = ("critic_steps", "gamma", "gae_lambda")


class RelationalLearner(Learner):
    """L = CE(pi, dataset action) + (sum_i [A(o_i, a_i) - E_pi A(o_i, .)] - advantage)^2.

    The second term is there only if every source task's data explores: elsewhere A would be
    fitted to actions that were never tried. Samples are then uniform, since favouring high returns
    would bias the advantages.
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
        settings, self._critic = self.settings, None
        train = Stage("train", optimisers={"main": Optimiser(self.agent)})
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

    def prepare(self, buffers: Mapping[Task, OfflineBuffer]) -> None:
        self.agent.advantage_weight.zero_()
        if self._critic and self.memory["explores"]:
            for task, buffer in buffers.items():
                number = [*self.episodes].index(task)
                buffer.attach_advantages(self._critic.advantages(number, buffer.episodes))
            self.agent.advantage_weight.fill_(self.settings.advantage_weight)
            self.return_weighting = 0

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.config.online:  # clone with the whole policy that plays, advantages included
            bc, accuracy = bc_loss(batch, self.agent.values(batch))
            return {"loss": bc, "bc_loss": bc, "action_accuracy": accuracy}
        features = batch.tokens(self.agent.extras)
        available = batch.at_agent_steps(batch.avail_actions)
        log_policy = self.agent.clone(features).log_softmax(available).flat()
        bc, accuracy = bc_loss(batch, log_policy)
        metrics = {"loss": bc, "bc_loss": bc, "action_accuracy": accuracy}
        if batch.advantages is None:
            return metrics
        error = advantage_loss(batch, self.agent.advantages(features).flat(), log_policy.detach())
        return metrics | {"loss": bc + error, "advantage_loss": error}


def advantage_loss(batch: Batch, values: Tensor, log_policy: Tensor) -> Tensor:
    """The squared error of the team's summed advantages. Both tensors are [agent step, action]."""
    assert batch.advantages is not None
    own = pick(values, batch.at_agent_steps(batch.actions)) - (log_policy.exp() * values).sum(1)
    return batch.step_mean((batch.by_row(own).sum(1) - batch.advantages)[batch.steps].square())
