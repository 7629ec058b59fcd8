"""What all learners share: their stages, the update around their losses, and their saved state."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.distribution import ScoreKind
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family
from sd_cql.config import values
from sd_cql.config.schema import Config
from sd_cql.datasets.buffers.offline import OfflineBuffer, StepBuffer, WindowBuffer
from sd_cql.datasets.buffers.split import Seen
from sd_cql.envs.base import Task
from sd_cql.learners.optimisers import Optimiser
from sd_cql.learners.stages import Losses, Metrics, Stage, stage_spans
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.base import set_tuned
from sd_cql.utils.errors import InputError


class Learner(nn.Module):
    """Holds every network of an algorithm.

    Attributes:
        step: Negative in every stage but the last, then from 0 to `t_max`.
        episodes: Each source task's training episodes, with their logged rewards; empty online.
        memory: Saved with the weights. It may hold tensors and plain Python values.
        rng, generator: For NumPy and torch. Each round and each hook gets new seeds.
    """

    class Settings(values.Settings):
        """Each needs a default, and is a top-level key in YAML."""

    agent_class: ClassVar[type] = Agent  # it can train this and its subclasses
    score_kind: ClassVar[ScoreKind] = "logits"  # what it trains the agent's scores to be
    runner = "offline"  # unless the setting says otherwise
    uses_mixer = False
    pretrains = False
    pretraining_settings: Sequence[str] = ()  # that only its first stage reads
    single_steps = False  # its batches hold single steps, not episodes or windows
    relabels = False  # it calls `Suite.relabel`
    takes_budget = True
    bound_to_data = False  # its early stages hold only for the data that they were run on
    keeps_replay = True  # online
    shaping_settings: Sequence[str] = ()  # of its own networks, so a checkpoint fixes them

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__()
        self.config, self.family = config, family
        self.settings: Any = config.components["learner"].settings
        self.agent: Agent = config.components["agent"].build(family)
        self.agent.score_kind = self.score_kind
        self.episodes: Mapping[Task, Episodes] = {}
        self.device, self.seen = torch.device("cpu"), Seen()
        self.memory: dict[str, Any] = {}
        self.reports: dict[str, dict[str, Any]] = {}  # by stage, for summary.json
        self.rng, self.generator = np.random.default_rng(config.seed), torch.Generator()
        self.stride = config.steps_per_update  # how far the last round moved `step`
        self.return_weighting = config.return_weighting
        self.episodes_since_copy = 0  # played online since the target networks were refreshed

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuse, before any work is done, settings that it cannot train with."""

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        """The settings that have no effect with this config, each with the reason."""
        return {}

    def stages(self) -> list[Stage]:
        """The run's stages, in order. Called once, when `episodes` is known."""
        first = Stage("pretrain", self.config.pretrain_steps, {"main": Optimiser(self)})
        return [first] * self.pretrains + [Stage("train", optimisers={"main": Optimiser(self)})]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The number to minimise, as "loss", and any others to log: all means over the batch."""
        raise NotImplementedError

    def update(self, groups: Sequence[Sequence[Batch]]) -> Metrics:
        """One round: `step_on` each group of batches. Returns the metrics of a mean sample."""
        batches = [batch for each in groups for batch in each]
        self.before_round(batches)
        samples = round(sum(each.lengths.sum() / each.total_steps for each in batches)) or 1
        totals = summed([self.step_on(each) for each in groups])
        return {name: total / samples for name, total in totals.items()}

    def step_on(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        """Step every optimiser on the batches' summed loss. Override it to step them in turn."""
        metrics = self.backward(self.stage.losses or self.losses, batches)
        self.descend()
        return metrics

    def backward(self, losses: Losses, batches: Sequence[Batch]) -> dict[str, Tensor]:
        """Add the gradient of each batch's loss. Returns the metrics, summed over the batches."""
        results = []
        for batch in batches:
            results.append(losses(batch))
            # Backward at once, so that only one batch's activations are held at a time.
            torch.autograd.backward(results[-1]["loss"])
            results[-1] = {name: value.detach() for name, value in results[-1].items()}
        return summed(results)

    def descend(self, *names: str) -> None:
        """Clip and step these optimisers, or all of the stage's. Then drop every gradient."""
        optimisers, declared = self.optimisers, self.stage.optimisers
        for name in names or optimisers:
            if limit := declared[name].grad_norm_clip:
                weights = optimisers[name].param_groups[0]["params"]
                self._norms[name].append(nn.utils.clip_grad_norm_(weights, limit, foreach=True))
            optimisers[name].step()
        self._drop_gradients()

    def build_buffer(self, episodes: Episodes) -> OfflineBuffer:
        """The buffer that samples what this learner trains on: steps, windows or whole episodes."""
        if self.single_steps:
            return StepBuffer(episodes, self.device)
        if self.config.sequence_length:
            return WindowBuffer(episodes, self.device, self.config.sequence_length)
        return OfflineBuffer(episodes, self.device)

    def prepare(self, buffers: Mapping[Task, OfflineBuffer]) -> None:
        """Called with each source task's buffer of training episodes, and of held-out ones."""

    def before_round(self, batches: Sequence[Batch]) -> None:
        """Called with every batch of a round, for a loss that compares them."""

    def after_update(self) -> None:
        """Called once `step` has advanced; the place to refresh target networks."""

    def start_from(self, agent: Agent) -> None:
        """Take another policy's weights."""
        self.agent.load_state_dict(agent.state_dict())

    @property
    def stage(self) -> Stage:
        """The stage of the next round."""
        return next((e for e in self.plan if self.step < self.spans[e.name].stop), self.plan[-1])

    @property
    def progress(self) -> float:
        """The share of the stage that is done."""
        return self._progress(self.stage)

    @property
    def pretraining(self) -> bool:
        return self.step < 0

    def is_due(self, interval: int) -> bool:
        """Whether the last update reached or passed a multiple of `interval`."""
        return self.step % interval < self.stride

    # The rest is for the trainer.

    def start(self, device: torch.device, episodes: Mapping[Task, Episodes] | None = None) -> None:
        """Plan the stages, and move to the device."""
        config, self.generator, self.episodes = self.config, torch.Generator(device), episodes or {}
        self.device = self.generator.device
        self.plan = [_completed(each, config) for each in self.stages()]
        self.plan[-1] = replace(self.plan[-1], steps=config.t_max)
        self.spans = stage_spans(self.plan, config.steps_per_update)
        self.step = self.spans[self.plan[0].name].start
        networks = nn.ModuleList([self, *map(self._temporary_networks, self.plan)])
        set_tuned(networks.to(device), config.tuned)
        self._weights = [each for each in networks.parameters() if each.requires_grad]
        self._built: tuple[Stage | None, dict[str, torch.optim.Optimizer]] = None, {}
        self._norms: dict[str, list[Tensor]] = defaultdict(list)  # of this round's gradients
        self._check_plan()

    @property
    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """Those of the present stage."""
        if self._built[0] is not (stage := self.stage):
            self._built = stage, {name: each.build() for name, each in stage.optimisers.items()}
        return self._built[1]

    def learning_rates(self, stage: Stage) -> dict[str, float]:
        """Those of the stage's next round, by optimiser."""
        progress = self._progress(stage)
        rounds = 0 if self.config.online else progress * stage.steps / self.config.steps_per_update
        return {name: e.learning_rate(progress, rounds) for name, e in stage.optimisers.items()}

    def reseed(self, *key: int) -> None:
        """Make every random number follow from the seed, and from the key or else the step."""
        entropy = [self.config.seed, *(key or (int(self.pretraining), abs(self.step)))]
        self.rng = np.random.default_rng(entropy)
        self.generator.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def advance(self, batches: Any, stride: int) -> Metrics:
        """Train for one round on what the source gave, and count `stride` steps."""
        stage = self.stage
        self.generator.manual_seed(int(self.rng.integers(2**63)))
        for name, rate in self.learning_rates(stage).items():
            self.optimisers[name].param_groups[0]["lr"] = rate
        self._norms.clear()
        metrics = (stage.update or self.update)(batches)
        self._drop_gradients()
        norms = {name: sum(each) / len(each) for name, each in self._norms.items()}
        if self.pretraining:  # never into the next stage
            stride = min(stride, self.spans[stage.name].stop - self.step)
        self.step, self.stride = self.step + stride, stride
        self.after_update()
        return {**metrics, **optimiser_metrics(stage, "grad_norm", norms)}

    def training_state(self) -> dict[str, Any]:
        """All that `restore` needs to go on exactly; tensors and plain values only."""
        return {
            "stage": self.stage.name,
            **{name: getattr(self, name) for name in _SAVED},
            "networks": self.state_dict(),
            "temporary_networks": self._temporary_networks(self.stage).state_dict(),
            "optimisers": {name: each.state_dict() for name, each in self.optimisers.items()},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from `training_state`."""
        for name in _SAVED:
            setattr(self, name, state[name])
        if self.stage.name != state["stage"]:
            raise InputError(
                f"the checkpoint is from the stage {state['stage']}, but with these settings step "
                f"{self.step} is in {self.stage.name}; keep the lengths of the stages as they were"
            )
        self.load_state_dict(state["networks"])
        self._temporary_networks(self.stage).load_state_dict(state["temporary_networks"])
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state["optimisers"][name])
            optimiser.param_groups[0]["weight_decay"] = self.stage.optimisers[name].weight_decay

    def _progress(self, stage: Stage) -> float:
        start = self.spans[stage.name].stop - stage.steps
        return min(max((self.step - start) / stage.steps, 0), 1)

    def _drop_gradients(self) -> None:
        for weight in self._weights:
            weight.grad = None

    def _temporary_networks(self, stage: Stage) -> nn.ModuleList:
        """Those that a stage trains and the learner does not hold. They are saved while it runs."""
        held = {*self.modules()}
        parts = [part for each in stage.optimisers.values() for part in each.parts]
        return nn.ModuleList(e for e in parts if isinstance(e, nn.Module) and e not in held)

    def _check_plan(self) -> None:
        """Refuse what would train a weight twice, or be lost on resuming."""
        faults = [
            f"keeps an optimiser of its own in self.{name}; list it in stages() instead"
            for name, value in vars(self).items()
            if isinstance(value, torch.optim.Optimizer)
        ]
        if not isinstance(self.memory, dict):
            faults.append("replaces self.memory, which is the library's; choose another name")
        if len(self.spans) < len(self.plan):
            faults.append("has two stages of one name; rename one")
        for stage in self.plan:
            weights = [weight for each in stage.optimisers.values() for weight in each.weights()]
            if len({*weights}) < len(weights):
                faults.append(f"gives a weight to two optimisers of {stage.name}; keep it to one")
            if not {*weights} <= {*self._weights}:
                faults.append(f"trains a parameter in {stage.name} that it does not hold; keep it")
            has_losses = stage.losses or type(self).losses is not Learner.losses
            if stage.steps and not (stage.update or (has_losses and stage.source)):
                faults.append(f"cannot train in {stage.name}; give it losses, or an update")
        if faults:
            raise InputError(f"the learner {type(self).__name__} {faults[0]}")


_SAVED = "step", "stride", "episodes_since_copy", "memory", "reports"


def summed(results: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Each metric's sum over the results that have it."""
    totals: dict[str, Tensor] = {}
    for result in results:
        for name, value in result.items():
            totals[name] = totals[name] + value if name in totals else value
    return totals


def optimiser_metrics(stage: Stage, metric: str, by_optimiser: Metrics) -> Metrics:
    """`metric` is the first optimiser's. If there are several, each also has NAME_metric."""
    first = next(iter(stage.optimisers), "")
    named = {f"{k}_{metric}": v for k, v in by_optimiser.items() if len(stage.optimisers) > 1}
    return ({metric: by_optimiser[first]} if first in by_optimiser else {}) | named


def _completed(stage: Stage, config: Config) -> Stage:
    """With the run's settings wherever the stage has none of its own."""
    runners_source = "replay" if config.online else "dataset"
    return replace(
        stage,
        optimisers={name: each.completed(config) for name, each in stage.optimisers.items()},
        source=runners_source if stage.source == "runner" else stage.source,
    )
