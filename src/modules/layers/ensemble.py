"""Several networks of one shape that read the same pictures, computed as one."""

import itertools

import torch
from torch import Tensor, nn

from sd_cql.config.settings import GridSettings
from sd_cql.envs.four_rooms.mazes import SIDE
from sd_cql.envs.four_rooms.tasks import CHANNELS
from sd_cql.modules.layers.pictures import Pictures

_CONVOLUTIONS = 3


class Ensemble(nn.Module):
    """Members share no weight. Each is `hidden_layers` of ReLUs and a linear output.

    With `encoder=conv`, three 3x3 convolutions come first. They wrap around, as the picture does.
    Weights start as those of PyTorch's own layers.
    """

    def __init__(self, members: int, outputs: int, settings: GridSettings) -> None:
        super().__init__()
        self._members = members
        self.convolutions = nn.ModuleList()
        channels = len(CHANNELS)
        for place in range(_CONVOLUTIONS if settings.encoder == "conv" else 0):
            groups = members if place else 1
            self.convolutions.append(
                nn.Conv2d(groups * channels, members * settings.conv_channels, 3, groups=groups)
            )
            channels = settings.conv_channels
        sizes = [channels * SIDE**2, *[settings.hidden_dim] * settings.hidden_layers, outputs]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for place, (inputs, width) in enumerate(itertools.pairwise(sizes)):
            shared_input = place == 0 and not self.convolutions  # then one product serves all
            shape = (inputs, members * width) if shared_input else (members, inputs, width)
            bound = inputs**-0.5
            self.weights.append(torch.empty(shape).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, 1, width).uniform_(-bound, bound))
        self.layers = list(zip(self.weights, self.biases, strict=True))  # far quicker to walk

    def forward(self, pictures: Pictures) -> Tensor:
        """[member, entry, output]"""
        (weight, bias), *layers = self.layers
        if self.convolutions:
            hidden = torch.baddbmm(bias, self._convolve(pictures.pixels), weight)
        else:
            hidden = pictures.times(weight).unflatten(1, (self._members, -1)).transpose(0, 1) + bias
        for weight, bias in layers:
            hidden = torch.baddbmm(bias, hidden.relu_(), weight)
        return pictures.by_entry(hidden)

    def _convolve(self, pixels: Tensor) -> Tensor:
        """From [picture, pixel] to [member, picture, feature]."""
        # Channels come last, which is faster.
        maps = pixels.reshape(len(pixels), -1, SIDE, SIDE).permute(0, 2, 3, 1)
        for convolution in self.convolutions:
            maps = convolution(_wrapped(maps).permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1)
        return maps.reshape(len(maps), SIDE**2, self._members, -1).movedim(2, 0).flatten(2)


def _wrapped(maps: Tensor) -> Tensor:
    """[picture, y, x, channel] with a circular border: quicker to differentiate than `pad`."""
    lines = torch.arange(-1, SIDE + 1, device=maps.device) % SIDE
    cells = (lines[:, None] * SIDE + lines).flatten()
    starts = torch.arange(len(maps), device=maps.device) * SIDE**2
    rows = maps.flatten(0, 2).index_select(0, (starts[:, None] + cells).flatten())
    return rows.view(len(maps), SIDE + 2, SIDE + 2, -1)
