"""The unit network, which predicts hits, moves and loyalty to a target, and the target picker."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sd_cql.envs.smac.world_model import dynamics
from sd_cql.envs.smac.world_model.dynamics import GAIT_LOGITS, GAIT_SHAPES, GAITS, KEEP_LOGIT
from sd_cql.envs.smac.world_model.features import ENEMY_ONLY, N_FEATURES, N_FOR_PICKER, NAMES
from sd_cql.envs.smac.world_model.units import MOST_HITS, PHASES

_LEAST_DEVIATION = 0.03  # of a displacement, in steps


class Prediction(NamedTuple):
    """The unit network's outputs, [option, output]."""

    outputs: Tensor

    def log_hits(self, most_hits: Tensor) -> Tensor:
        """[option, phase, hits]: log-probabilities of 0, 1 and 2 hits."""
        logits = self.outputs[:, :GAIT_LOGITS].unflatten(1, (PHASES, MOST_HITS))
        too_many = torch.arange(1, MOST_HITS + 1, device=logits.device) > most_hits[:, None]
        return _log_softmax_beside_zero(logits - 30 * too_many[:, None])

    def log_move(self, move: Tensor) -> Tensor:
        """[option, whether it hit]: the log-density of `move`, [option, 2], up to a constant."""
        gaits = _log_softmax_beside_zero(
            self.outputs[:, GAIT_LOGITS:GAIT_SHAPES].unflatten(1, (2, GAITS))
        )
        shapes = self.outputs[:, GAIT_SHAPES:KEEP_LOGIT].unflatten(1, (GAITS, 4))
        means, spreads = shapes[..., :2], shapes[..., 2:].clamp(-12, 2).exp()
        means, spreads = (nn.functional.pad(each, (0, 0, 1, 0)) for each in (means, spreads))
        deviations = spreads + _LEAST_DEVIATION
        errors = ((move[:, None] - means) / deviations).square() / 2 + deviations.log()
        return (gaits - errors.sum(-1)[:, None]).logsumexp(-1)

    @property
    def keep_logit(self) -> Tensor:
        return self.outputs[:, KEEP_LOGIT]


class UnitNetworks(nn.Module):
    """Both read one unit and one target. They know each one's type, whatever its side."""

    _hidden_from_unit: Tensor

    def __init__(self, n_types: int) -> None:
        super().__init__()
        self._n_types = n_types
        inputs, width = N_FEATURES + 2 * n_types, dynamics.WIDTH
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.output = nn.Linear(width, dynamics.N_OUTPUTS)
        self.picker = nn.Linear(N_FOR_PICKER + 2 * n_types, dynamics.PICKER_WIDTH)
        self.picker_output = nn.Linear(dynamics.PICKER_WIDTH, 1, bias=False)
        # Steps in which the target dies teach nothing of hits, so its health would leak survival.
        shown = torch.ones(inputs).index_fill(0, torch.tensor(NAMES.index("target_worth")), 0)
        self.register_buffer("_hidden_from_unit", shown, persistent=False)
        with torch.no_grad():
            self.first.weight[:, [NAMES.index(name) for name in ENEMY_ONLY]] = 0
            self.output.weight *= 0.3
            full_step, short_step, anywhere = (
                (1, 0, -2.5, -2.5),
                (0.4, 0, -1.5, -2.5),
                (0.5, 0, -1, -1),
            )
            self.output.bias[GAIT_SHAPES:KEEP_LOGIT] = torch.tensor(
                full_step + short_step + anywhere
            )

    def inputs(self, features: Tensor, kinds: Tensor) -> Tensor:
        """From [option, feature] and [option, 2]."""
        types = nn.functional.one_hot(kinds % self._n_types, self._n_types)
        return torch.cat([features, types.flatten(1).to(features.dtype)], dim=1)

    def predict(self, inputs: Tensor) -> Prediction:
        first = nn.functional.linear(
            inputs, self.first.weight * self._hidden_from_unit, self.first.bias
        )
        return Prediction(self.output(self.second(first.relu_()).relu_()))

    def pick_logits(self, inputs: Tensor) -> Tensor:
        inputs = torch.cat([inputs[:, :N_FOR_PICKER], inputs[:, N_FEATURES:]], dim=1)
        logits: Tensor = self.picker_output(self.picker(inputs).relu_())
        return logits[..., 0]

    @torch.no_grad()
    def arrays(self) -> dynamics.Weights:
        """A copy for compiled code, with the types folded into the first layers' biases."""

        def folded(layer: nn.Linear, weight: Tensor) -> list[Tensor]:
            features, own, target = weight.T.tensor_split([-2 * self._n_types, -self._n_types])
            own, target = own.repeat(2, 1), target.repeat(2, 1)
            return [features, own[:, None] + target + layer.bias]

        tensors = (
            *folded(self.first, self.first.weight * self._hidden_from_unit),
            *(self.second.weight.T, self.second.bias[None], self.output.weight, self.output.bias),
            *folded(self.picker, self.picker.weight),
            self.picker_output.weight,
        )
        # Torch aligns its memory with the cache's lines, so vectors load faster than from NumPy's.
        copies = (torch.empty(each.shape).copy_(each) for each in tensors)
        return dynamics.Weights(*(each.numpy() for each in copies))


def _log_softmax_beside_zero(logits: Tensor) -> Tensor:
    """Along the last axis, with a first choice of logit 0 added."""
    # A softmax along a short last axis is several times slower than along the first.
    logits = nn.functional.pad(logits, (1, 0)).movedim(-1, 0).contiguous()
    return logits.log_softmax(0).movedim(0, -1)
