"""What all offline learners share: the update around their losses, and their saved state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Family
from sd_cql.config.schema import Config
from sd_cql.datasets.sampling import OfflineBuffer, StepBuffer, WindowBuffer
from sd_cql.learners.optimisers import build_optimiser, cosine
from sd_cql.modules.agents.base import Agent


class Learner(nn.Module, ABC):
    """Holds every network of an algorithm.

    `step` is negative while pre-training, then counts from 0 to `t_max`.
    """

    def __init__(self, config: Config, family: Family) -> None:
        super().__init__()
        self.config = config
        self.settings = config.parts["learner"].settings
        self.agent: Agent = config.parts["agent"].build(family)
        self.step = -config.pretrain_steps // config.steps_per_update * config.steps_per_update
        self.stride = config.steps_per_update  # how far an update moves `step`
        self.return_weighting = config.return_weighting
        self.generator = torch.Generator()

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The number to minimise, as "loss", and any others to log: all means over the batch."""

    def build_buffer(self, episodes: Episodes) -> OfflineBuffer:
        """The buffer that draws what this learner trains on: steps, windows or whole episodes."""
        config, device = self.config, self.generator.device
        if config.draws_steps:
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

    @property
    def pretraining(self) -> bool:
        return self.step < 0

    def is_due(self, interval: int) -> bool:
        """Whether the last update reached or passed a multiple of `interval`."""
        return self.step % interval < self.stride

    def start(self, device: torch.device) -> None:
        """Move to the device and get ready to update."""
        self.to(device)
        self.generator = torch.Generator(device)
        self._trained = [each for each in self.parameters() if each.requires_grad]
        config = self.config
        self.optimiser = build_optimiser(
            self._trained, config.optimizer, config.lr, config.weight_decay
        )

    def update(self, groups: Sequence[Sequence[Batch]], seed: int) -> dict[str, Tensor]:
        """One round: an optimiser step on the summed loss of each group of batches.

        Returns each figure of `losses` summed over all batches, and any clipped gradient's norm.
        """
        self.generator.manual_seed(seed)
        self.optimiser.param_groups[0]["lr"] = self.learning_rate
        figures: dict[str, Tensor] = {}
        for batches in groups:
            self.optimiser.zero_grad()
            for batch in batches:
                losses = self.losses(batch)
                # Backward at once, so that only one batch's activations are held at a time.
                torch.autograd.backward(losses["loss"])
                for name, value in losses.items():
                    figures[name] = figures.get(name, 0) + value.detach()
            if limit := self.config.grad_norm_clip:
                norm = nn.utils.clip_grad_norm_(self._trained, limit, foreach=True)
                figures["grad_norm"] = figures.get("grad_norm", 0) + norm / len(groups)
            self.optimiser.step()
        self.step += self.stride
        self.after_update()
        return figures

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
        return {
            "step": self.step,
            "networks": self.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `training_state`."""
        self.step = state["step"]
        self.load_state_dict(state["networks"])
        self.optimiser.load_state_dict(state["optimiser"])
