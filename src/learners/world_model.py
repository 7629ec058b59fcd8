"""The model-based recipe: fit a world model to the logs, clone them, and improve in the model."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Weight
from sd_cql.datasets.buffers.offline import DecisionBuffer, OfflineBuffer
from sd_cql.datasets.buffers.split import episode_ids, held_out_mask
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.world_model import UnfitError, WorldModel
from sd_cql.learners.base import summed
from sd_cql.learners.bc import bc_loss
from sd_cql.learners.mappo import MakeEnv, MappoLearner, late_decay
from sd_cql.learners.model_check import FEWEST_EPISODES, check_model
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.stages import Metrics, Stage, StageRun
from sd_cql.modules.layers.critic import CentralCritic
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic

CHECK_PICTURE = "model_check.png"
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 100  # of each task's episodes
_MOST_FITTED = 90_000  # steps of all tasks together, which bounds the memory of their copy


class WorldModelLearner(MappoLearner):
    """Its stages are fit, clone, check and improve. If the check fails, the clone is the result."""

    class Settings(MappoLearner.Settings):
        model_rounds: Annotated[int, Range(1, 10**6)] = 36
        """Rounds of fitting the world model."""
        model_lr: Weight = 0.012
        """The world model's learning rate, with Muon."""
        ensemble_size: Annotated[int, Range(1, 32)] = 1
        """How many models are fitted. Each batch of imagined episodes is played in one of them."""
        clone_steps: Annotated[int, Range(1, 10**7)] = 600
        """Updates of behaviour cloning."""
        extra_agents: Annotated[int, Range(0, 64)] = 4
        """How many more agents an imagined team may have than the largest source task's."""

    runner = "offline"
    counts_updates = single_steps = takes_budget = bound_to_data = True
    shaping_settings = ("ensemble_size",)
    settings: Settings

    @classmethod
    def check(cls, config: Config) -> None:
        if config.online:
            raise InputError(f"{config.name} learns only from logs; online, use --config=mappo")
        if not config.suite.has_world_model:
            raise InputError(
                f"{config.name} needs a world model, which {config.suite.name} tasks do not have; "
                "use --config=relational"
            )

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        return {
            "lr_schedule": "each stage has its own schedule",
            "sequence_length": "it clones single steps",
            "normalise_rewards": "its advantages are normalised",
        }

    def stages(self) -> list[Stage]:
        settings, fitted, self._held_out = self.settings, {}, {}
        for task, episodes in self.episodes.items():
            is_held_out = held_out_mask(
                episodes, min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(episodes))
            )
            fitted[task] = _at_most(episodes, ~is_held_out, _MOST_FITTED / len(self.episodes))
            if is_held_out.any():
                self._held_out[task] = episodes.select(np.flatnonzero(is_held_out))
        self.models = nn.ModuleList(
            self.config.suite.world_model(fitted) for _ in range(settings.ensemble_size)
        )
        self.critic = CentralCritic(self.family, self.members[0].n_hidden_features)
        fit = Optimiser(
            self.models, lr=settings.model_lr, kind="muon", weight_decay=0.02, schedule=late_decay
        )
        clone = Optimiser(self.agent, lr=0.02, kind="muon", weight_decay=0.1, schedule="cosine")
        return [
            Stage(
                "fit",
                settings.model_rounds,
                {"model": fit},
                source=None,
                update=self._fit,
                log_interval=1,
                start=self._count_episodes,
            ),
            Stage("clone", settings.clone_steps, {"actor": clone}),
            Stage("check", source=None, end=self._check),
            self.ppo_stage("improve"),
        ]

    def build_buffer(self, episodes: Episodes) -> OfflineBuffer:
        return DecisionBuffer(episodes, self.device)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        loss, accuracy = bc_loss(batch, self.agent.values(batch))
        return {"loss": loss, "action_accuracy": accuracy}

    def arena(self, engine: Engine) -> tuple[Sequence[Task], MakeEnv]:
        def make_env(task: Task, n_envs: int, seed: int) -> Environment:
            return self.members[seed % len(self.models)].make_env(task, n_envs, seed)

        return self.members[0].training_tasks(self.settings.extra_agents), make_env

    @property
    def members(self) -> list[WorldModel]:
        return [each for each in self.models if isinstance(each, WorldModel)]

    def _count_episodes(self, run: StageRun) -> None:
        if (
            count := sum(len({*episode_ids(each)}) for each in self._held_out.values())
        ) < FEWEST_EPISODES:
            self.memory["unfit"] = (
                f"only {count} distinct episodes can be held out, and {FEWEST_EPISODES} are needed"
            )
            run.skip("fit")

    def _fit(self, _: None) -> Metrics:
        """One round for each model. A model that cannot be fitted fails the check."""
        number, results = self.step - self.spans["fit"].start, []
        try:
            for model in self.members * ("unfit" not in self.memory):
                for losses in model.fit(number, self.rng):
                    losses["loss"].backward()
                    self.descend()
                    results.append({name: each.detach() for name, each in losses.items()})
        except UnfitError as error:
            self.memory["unfit"] = str(error)
        return {name: total / len(results) for name, total in summed(results).items()}

    def _check(self, run: StageRun) -> None:
        failures, where = [self.memory.get("unfit")], ""
        if not failures[0]:
            seed = int(self.rng.integers(2**31))
            checks = [
                check_model(each, self._held_out, self.agent, self.generator, seed)
                for each in self.members
            ]
            worst = max(checks, key=lambda each: len(each.failures))
            with atomic(run.folder / CHECK_PICTURE) as draft:
                draft.write_bytes(worst.picture())
            run.report(scores={name: each._asdict() for name, each in worst.scores.items()})
            failures, where = [*worst.failures], f" See {run.folder / CHECK_PICTURE}"
        run.report(passed=not failures, failures=failures)
        if not failures:
            run.say(f"The world model passed its check on held-out episodes.{where}")
            return
        run.skip("improve")
        run.say(
            f"The world model failed its check: {'; '.join(map(str, failures))}. So the result is "
            f"the cloned policy, not improved in the model.{where}"
        )


def _at_most(episodes: Episodes, allowed: NDArray[np.bool_], steps: float) -> Episodes:
    """Evenly spaced ones of the allowed episodes, with about this many steps or fewer."""
    numbers = np.flatnonzero(allowed)
    count = math.ceil(len(numbers) * min(steps / episodes.lengths[numbers].sum(), 1))
    return episodes.select(numbers[np.arange(count) * len(numbers) // count])
