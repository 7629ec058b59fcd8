"""A lone agent that sees an image of its whole grid, and so needs no hidden state."""

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family, Layout
from sd_cql.config.schema import Config
from sd_cql.envs.base import Task
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.ensemble import Ensemble, EnsembleSettings
from sd_cql.modules.layers.images import Images, image_shape
from sd_cql.utils.errors import InputError, suggest


class GridAgent(Agent):
    class Settings(Agent.Settings, EnsembleSettings):
        upright_channel: str | None = None
        """Rotate each observation so that this channel's cell is at the top."""

    _turns: Tensor  # [quarter turn, pixel]: where each pixel comes from
    _heights: Tensor  # [pixel, quarter turn]: the row that a pixel of that channel goes to

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__()
        self.layout = Layout(family, 1, 1)
        self._own_pixels = family.observed_features("own")  # the previous action follows them
        self.network = Ensemble(1, family, settings)
        self._is_turned = settings.upright_channel is not None
        channels, side = image_shape(family) or (0, 0)
        pixels = torch.arange(channels * side**2).view(channels, side, side)
        turns = torch.stack([pixels.rot90(count, (1, 2)).flatten() for count in range(4)])
        in_channel = torch.tensor([each == settings.upright_channel for each in _channels(family)])
        heights = (turns.argsort(dim=1) // side % side * in_channel).T.float()
        self.register_buffer("_turns", turns, persistent=False)
        self.register_buffer("_heights", heights, persistent=False)

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        layout = task.layout
        if (layout.n_agents, layout.n_enemies) != (1, 1) or not image_shape(layout.family):
            raise InputError(
                f"{config.name} needs one agent that sees an image, which {task.name} lacks; "
                "choose such tasks with --env-config, or another algorithm with --config"
            )
        name = config.settings_of(cls.Settings).upright_channel
        if name is not None and name not in (known := _channels(layout.family)):
            raise InputError(f"unknown upright_channel {name!r}; {suggest(name, known)}")

    @classmethod
    def unused(cls, config: Config) -> dict[str, str]:
        is_mlp = config.settings_of(cls.Settings).encoder == "mlp"
        return {"conv_channels": "encoder is mlp"} if is_mlp else {}

    def forward(self, features: Entities, hidden: Tensor) -> tuple[Tensor, Tensor]:
        pixels = torch.cat([features.own[:, 0, : self._own_pixels], features.enemy[:, 0]], dim=-1)
        return self.scores(Images(self._upright(pixels))), hidden

    def values(self, batch: Batch) -> Tensor:
        return self.scores(self.images(batch.at_agent_steps(batch.obs)))

    def images(self, obs: Tensor) -> Images:
        obs = self._upright(obs)
        return Images.distinct(obs) if self.tuned else Images(obs)

    def scores(self, images: Images) -> Tensor:
        """[entry, action]"""
        scores: Tensor = self.network(images).squeeze(0)
        return scores

    def _upright(self, pixels: Tensor) -> Tensor:
        """Each image, [entry, pixel], turned so that `upright_channel` lies highest."""
        if not self._is_turned:
            return pixels
        return pixels.gather(1, self._turns[(pixels @ self._heights).argmin(1)])


def _channels(family: Family) -> list[str]:
    """The channel of each pixel."""
    return [name.rpartition("_")[0] for block in family.observation for name in block.features]
