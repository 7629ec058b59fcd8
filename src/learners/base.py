"""What all learners share: the update around their losses, and their saved state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family
from sd_cql.config import values
from sd_cql.config.schema import Config
from sd_cql.datasets.buffers.offline import OfflineBuffer, StepBuffer, WindowBuffer
from sd_cql.learners.optimisers import build_optimiser, cosine
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.base import set_tuned


class Learner(nn.Module, ABC):
    """Holds every network of an algorithm.

    `step` is negative while pre-training, then counts from 0 to `t_max`. Online, it counts
    environment steps.
    """

    class Settings(values.Settings):
        """Each needs a default, and is a top-level key in YAML."""

    agent_class: ClassVar[type] = Agent  # it can train this and its subclasses
    runner = "offline"  # unless the setting says otherwise
    uses_mixer = False
    pretrains = False
    pretraining_settings: Sequence[str] = ()  # that only its first stage reads
    single_steps = False  # its batches hold single steps, not episodes or windows
    relabels = False  # it calls `Suite.relabel`
    takes_budget = True
    shaping_settings: Sequence[str] = ()  # of its own networks, so a checkpoint fixes them

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__()
        self.config, self.family = config, family
        self.settings: Any = config.components["learner"].settings
        self.agent: Agent = config.components["agent"].build(family)
        self.step = -config.pretrain_steps // config.steps_per_update * config.steps_per_update
        self.stride = config.steps_per_update  # how far an update moves `step`
        self.return_weighting = config.return_weighting
        self.generator = torch.Generator()
        self.episodes_since_copy = 0  # played online since the target networks were refreshed

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuse, before any work is done, settings that it cannot train with."""

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        """The settings that have no effect with this config, each with the reason."""
        return {}

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The number to minimise, as "loss", and any others to log: all means over the batch."""

    def build_buffer(self, episodes: Episodes) -> OfflineBuffer:
        """The buffer that samples what this learner trains on: steps, windows or whole episodes."""
        config, device = self.config, self.generator.device
        if self.single_steps:
            return StepBuffer(episodes, device)
        if config.sequence_length:
            return WindowBuffer(episodes, device, config.sequence_length)
        return OfflineBuffer(episodes, device)

    def prepare(self, buffers: Sequence[OfflineBuffer]) -> str | None:
        """Measure the data before training or resuming. Returns any line for the console.

        What it finds must follow from the seed and the data alone.
        """
        return None

    def after_update(self) -> None:
        """Called once `step` has advanced; the place to refresh target networks."""

    def start_from(self, agent: Agent) -> None:
        """Take another policy's weights."""
        self.agent.load_state_dict(agent.state_dict())

    @property
    def pretraining(self) -> bool:
        return self.step < 0

    def is_due(self, interval: int) -> bool:
        """Whether the last update reached or passed a multiple of `interval`."""
        return self.step % interval < self.stride

    def start(self, device: torch.device) -> None:
        """Move to the device and get ready to update."""
        set_tuned(self.to(device), self.config.tuned)
        self.generator = torch.Generator(device)
        self._trained = [each for each in self.parameters() if each.requires_grad]
        config = self.config
        self.optimiser = build_optimiser(
            self._trained, config.optimizer, config.lr, config.weight_decay
        )

    def update(self, groups: Sequence[Sequence[Batch]], seed: int) -> dict[str, Tensor]:
        """One round: an optimiser step on the summed loss of each group of batches.

        Returns each metric of `losses` summed over all batches, and any clipped gradient's norm.
        """
        self.generator.manual_seed(seed)
        self.optimiser.param_groups[0]["lr"] = self.learning_rate
        metrics: dict[str, Tensor] = {}
        for batches in groups:
            self.optimiser.zero_grad()
            for batch in batches:
                losses = self.losses(batch)
                # Backward at once, so that only one batch's activations are held at a time.
                torch.autograd.backward(losses["loss"])
                for name, value in losses.items():
                    metrics[name] = metrics.get(name, 0) + value.detach()
            if limit := self.config.grad_norm_clip:
                norm = nn.utils.clip_grad_norm_(self._trained, limit, foreach=True)
                metrics["grad_norm"] = metrics.get("grad_norm", 0) + norm / len(groups)
            self.optimiser.step()
        self.step += self.stride
        self.after_update()
        return metrics

    @property
    def learning_rate(self) -> float:
        """Constant, or half a cosine down to zero in each stage."""
        config = self.config
        if config.lr_schedule == "constant":
            return config.lr
        if self.pretraining:
            return config.lr * cosine(1 + self.step / config.pretrain_steps)
        return config.lr * cosine(self.step / config.t_max)

    def training_state(self) -> dict[str, Any]:
        """All that `restore` needs to go on exactly; tensors and plain values only."""
        counts = {"stride": self.stride, "episodes_since_copy": self.episodes_since_copy}
        return (counts if self.config.online else {}) | {
            "step": self.step,
            "networks": self.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `training_state`."""
        self.step = state["step"]
        if self.config.online:
            self.stride, self.episodes_since_copy = state["stride"], state["episodes_since_copy"]
        self.load_state_dict(state["networks"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.optimiser.param_groups[0]["weight_decay"] = self.config.weight_decay
