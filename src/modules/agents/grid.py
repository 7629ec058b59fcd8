"""A lone agent that sees an image of its whole grid, and so needs no hidden state."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family
from sd_cql.config.schema import Config
from sd_cql.envs.base import Task
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.ensemble import Ensemble, EnsembleSettings
from sd_cql.modules.layers.images import Images, image_shape
from sd_cql.utils.errors import InputError


class GridAgent(Agent):
    class Settings(Agent.Settings, EnsembleSettings):
        pass

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        self._own_pixels = family.observed_features("own")  # the previous action follows them
        self.network = Ensemble(1, family, settings)

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        layout = task.layout
        if (layout.n_agents, layout.n_enemies) != (1, 1) or not image_shape(layout.family):
            raise InputError(
                f"{config.name} needs one agent that sees an image, which {task.name} lacks; "
                "choose such tasks with --env-config, or another algorithm with --config"
            )

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        is_mlp = config.components["agent"].settings.encoder == "mlp"
        return {"conv_channels": "encoder is mlp"} if is_mlp else {}

    def forward(self, features: Entities, hidden: Tensor) -> tuple[Tensor, Tensor]:
        pixels = torch.cat([features.own[:, 0, : self._own_pixels], features.enemy[:, 0]], dim=-1)
        return self.scores(Images(pixels)), hidden

    def values(self, batch: Batch) -> Tensor:
        return self.scores(self.images(batch.at_agent_steps(batch.obs)))

    def images(self, obs: Tensor) -> Images:
        return Images.distinct(obs) if self.tuned else Images(obs)

    def scores(self, images: Images) -> Tensor:
        """[entry, action]"""
        scores: Tensor = self.network(images).squeeze(0)
        return scores
