"""MAPPO (Yu et al., 2022): PPO for agents that share one policy, with a central critic."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.layout import Family
from sd_cql.components.scaling import scaled_vectors
from sd_cql.components.tensors import upload
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Share, Weight
from sd_cql.controllers.rollouts import Decisions, Rollout, log_policy
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.lookup import tasks_of
from sd_cql.learners.base import Learner, summed
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.ppo import generalised_advantages, ppo_terms
from sd_cql.learners.stages import Metrics, Stage
from sd_cql.modules.layers.actor_inputs import PackedInputs
from sd_cql.modules.layers.critic import CentralCritic, CriticInputs
from sd_cql.utils.errors import InputError

MakeEnv = Callable[[Task, int, int], Environment]  # from a task, n_envs and a seed
_TOKENS_AT_ONCE = {"cpu": 40_000, "cuda": 2_000_000}  # a CPU is fastest when they fit its cache
_FEWEST_ROUNDS = 8


class Experience(NamedTuple):
    """One rollout, judged by the critic."""

    rollout: Rollout
    advantages: np.ndarray  # [time, episode]
    states: CriticInputs  # [..., row]: those that were played come first, shuffled
    targets: Tensor  # [played row]


class MappoLearner(Learner):
    """L = -min(rho A, clip(rho) A) - beta H(pi) for the actor, and (V - G)^2 for the critic.

    A is the team's GAE, divided by its standard deviation, and G is the TD(lambda) return.
    """

    class Settings(Learner.Settings):
        minibatches: Annotated[int, Range(1, 1024)] = 20
        """The updates that share one round of fresh episodes."""
        minibatch_steps: Annotated[int, Range(1, 10**7)] = 800
        """About how many environment steps each update learns from, of all tasks together. A
        round takes at most an eighth of an online run."""
        ppo_epochs: Annotated[int, Range(1, 100)] = 1
        """Passes over each round's episodes."""
        ppo_clip: Share = 0.3
        """ε, how far an action's probability ratio may move from 1 and still count."""
        entropy_weight: Weight = 0.06
        """β at the start. It falls linearly to 0."""
        gamma: Share = 0.995
        """The discount."""
        gae_lambda: Share = 0.7
        """λ of the advantages."""
        td_lambda: Share = 0.8
        """λ of the critic's targets."""
        critic_lr: Weight = 0.005
        """The critic's learning rate, with Muon."""
        critic_warmup: Share = 0.025
        """The share of training at the start in which only the critic learns."""

    runner = "online"
    takes_budget = keeps_replay = False
    counts_updates = False  # as its steps; otherwise it counts environment steps
    settings: Settings

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__(config, family)
        if self.agent.hidden_size or self.agent.extras.return_to_go:
            raise InputError(
                f"{config.name} trains only agents without a hidden state, which "
                f"{config.components['agent'].name} has; start from a relational or world_model "
                "run, or fine-tune with --config=qmix_fine_tune"
            )
        self.critic = CentralCritic(family)

    @classmethod
    def check(cls, config: Config) -> None:
        if not config.online:
            raise InputError(f"{config.name} learns only online; for logs use --config=world_model")
        if config.online.medium_winrate is not None:
            raise InputError(
                f"{config.name} keeps no replay buffer for medium_winrate; use --config=qmix_cpu"
            )

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        replay = (
            "batch_size_run",
            "updates_per_run",
            "buffer_size",
            "sequence_length",
            "return_weighting",
        )
        exploring = "epsilon_start", "epsilon_finish", "epsilon_anneal_time"
        augmenting = [key for key, scope in config.suite.scopes.items() if scope == "training"]
        return (
            dict.fromkeys(augmenting, "it does not augment its own episodes")
            | dict.fromkeys(replay, "it has no replay buffer")
            | dict.fromkeys(exploring, "it explores by sampling its policy")
            | {"batch_size": "minibatch_steps sizes its batches"}
            | {"lr_schedule": "its learning rates fall linearly over the second half"}
        )

    def stages(self) -> list[Stage]:
        return [self.ppo_stage("train")]

    def ppo_stage(self, name: str) -> Stage:
        warmup = self.settings.critic_warmup

        def actor_schedule(progress: float) -> float:
            return late_decay(progress) * min(max(progress - warmup, 0) / 0.01, 1)

        critic = Optimiser(
            self.critic,
            lr=self.settings.critic_lr,
            kind="muon",
            weight_decay=0.02,
            schedule=late_decay,
        )
        optimisers = {"actor": Optimiser(self.agent, schedule=actor_schedule), "critic": critic}
        return Stage(name, optimisers=optimisers, source="on_policy", update=self.improve)

    def arena(self, engine: Engine) -> tuple[Sequence[Task], MakeEnv]:
        """The tasks that it plays in each round, and what makes their environments."""
        return tasks_of(self.config, "train_tasks"), engine.make_for_training

    def episodes_to_play(self, tasks: Sequence[Task]) -> list[int]:
        """In the next round, by how long they lasted in the last. Tasks get equal decisions."""
        known = self.memory.get("lengths", {})
        lengths = np.array([known.get(task.name, task.episode_limit / 2) for task in tasks])
        shares = np.array([1 / task.layout.n_agents for task in tasks])
        total = self.settings.minibatch_steps * self.settings.minibatches
        if not self.counts_updates:  # the first round trains only the critic
            total = min(total, self.config.t_max // _FEWEST_ROUNDS + 1)
        steps = total * shares / shares.sum()
        return [int(each) for each in np.ceil(steps / lengths.clip(min=1))]

    def improve(self, rollouts: Sequence[Rollout]) -> Metrics:
        """One round: step the actor and the critic on each minibatch of these episodes."""
        settings, judged = self.settings, [self._judge(each) for each in rollouts]
        self.memory["lengths"] = {
            each.task.name: float(each.outcomes.lengths.mean()) for each in rollouts
        }
        pooled = np.concatenate([each.advantages[each.rollout.played] for each in judged])
        for each in judged:
            each.advantages[:] = (each.advantages - pooled.mean()) / (pooled.std() + 1e-8)
        self.critic.widen(torch.cat([each.targets for each in judged]).square().mean().sqrt())

        trains_actor, results = self.progress > settings.critic_warmup, []
        for _ in range(settings.ppo_epochs):
            minibatches = [self._minibatches(each.rollout.decisions) for each in judged]
            for number in range(settings.minibatches):
                metrics = self._critic_gradient(judged, number)
                if trains_actor:
                    metrics |= self._actor_gradient(judged, [*map(next, minibatches)])
                self.descend(*["actor"] * trains_actor, "critic")
                results.append(metrics)
        means = {name: total / len(results) for name, total in summed(results).items()}
        outcomes = [each.outcomes for each in rollouts]
        if all(each.has_wins for each in rollouts):
            means["win_rate"] = torch.tensor(np.mean([each.won.mean() for each in outcomes]))
        return {
            **means,
            "loss": means["value_loss"] + means.get("policy_loss", 0),
            "return_mean": float(np.mean([each.returns.mean() for each in outcomes])),
            "episode_length": float(np.mean([each.lengths.mean() for each in outcomes])),
        }

    @torch.no_grad()
    def _judge(self, rollout: Rollout) -> Experience:
        settings, layout, device = self.settings, rollout.task.layout, self.device
        n_times, n_envs = rollout.played.shape
        was_played = np.append(rollout.played, np.zeros(n_envs, bool))[rollout.cells]
        order = np.argsort(self.rng.random(len(was_played)) - was_played)
        time, episode = np.divmod(rollout.cells[order], n_envs)
        began = rollout.played.argmax(0)[episode]
        first_rows = order.argsort()[np.searchsorted(rollout.cells, began * n_envs + episode)]
        elapsed = ((time - began) / rollout.task.episode_limit).astype(np.float32)
        shuffled = (
            each[order] for each in (rollout.state, rollout.hidden_state, rollout.previous_actions)
        )
        state, *others = (upload(each, device) for each in (*shuffled, elapsed, first_rows))
        state = scaled_vectors(layout, self.agent.input_scaling, "state", state)
        states = self.critic.inputs(layout, state, *others)

        values = np.zeros((n_times + 1, n_envs), np.float32)
        values[time, episode] = (self.critic(states) * self.critic.scale).cpu().numpy()
        advantages, errors = (
            generalised_advantages(rollout.reward, values, rollout.played, settings.gamma, each)
            for each in (settings.gae_lambda, settings.td_lambda)
        )
        values[:-1] += errors
        targets = values[time, episode][: was_played.sum()]
        return Experience(rollout, advantages, states, upload(targets, device))

    def _minibatches(self, decisions: Decisions) -> Iterator[Decisions]:
        shuffled = self.rng.permutation(len(decisions.cells))
        return decisions.parts([*map(np.sort, np.array_split(shuffled, self.settings.minibatches))])

    def _critic_gradient(self, judged: Sequence[Experience], minibatch: int) -> dict[str, Tensor]:
        errors, count = [], self.settings.minibatches
        for each in judged:
            rows = slice(
                *(len(each.targets) * part // count for part in (minibatch, minibatch + 1))
            )
            states = CriticInputs(*(part[..., rows] for part in each.states))
            errors.append(self.critic(states) - each.targets[rows] / self.critic.scale)
        squares = torch.cat(errors).square()
        loss = squares.sum() / max(len(squares), 1)
        torch.autograd.backward(loss)
        return {"value_loss": loss.detach()}

    def _actor_gradient(
        self, judged: Sequence[Experience], parts: Sequence[Decisions]
    ) -> dict[str, Tensor]:
        settings, results = self.settings, []
        total = sum(len(each.cells) for each in parts)
        beta = settings.entropy_weight * (1 - self.progress)
        for each, part in zip(judged, parts, strict=True):
            for piece in _pieces(part, each.rollout.task, _TOKENS_AT_ONCE[self.device.type]):
                advantages, weights = (
                    upload(table.ravel()[piece.cells], self.device)
                    for table in (each.advantages, each.rollout.played)
                )
                logs = log_policy(self.agent)(piece.inputs)
                terms = ppo_terms(
                    logs, piece.actions, piece.log_probabilities, advantages, settings.ppo_clip
                )
                means = {name: (values * weights).sum() / total for name, values in terms.items()}
                torch.autograd.backward(means["policy_loss"] - beta * means["entropy"])
                results.append({name: mean.detach() for name, mean in means.items()})
        return summed(results)


def late_decay(progress: float) -> float:
    """1 for the first half, and then a straight line down to almost 0."""
    return min(1, 2 * (1 - progress) + 0.03)


def _pieces(part: Decisions, task: Task, most_tokens: int) -> Iterable[Decisions]:
    """Cut into as few similar pieces as `most_tokens` allows."""
    count = len(part.cells)
    if isinstance(part.inputs, PackedInputs):  # the kernel holds one agent at a time
        return [part] if count else []
    n_pieces = math.ceil(count * (task.layout.n_agents + task.layout.n_enemies) / most_tokens)
    return part.parts(np.array_split(np.arange(count), n_pieces)) if count else []
