"""How a learner declares an optimiser, and those that the `optimizer` setting names."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from sd_cql.config.schema import Config, Schedule

_FEWEST_OUTPUTS = 8  # of a layer that Muon steps
_MOMENTUM = 0.9
_ROUNDS_AT_FULL_RATE = 100
_ADAM_STEP_SIZE = 0.2  # the usual root mean square of an Adam step, at a learning rate of 1


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Trains the weights of `networks` that require a gradient. What is unset follows the run.

    Attributes:
        kind: As the setting `optimizer`.
        grad_norm_clip: Of these weights alone; 0 is no limit.
        schedule: As `lr_schedule`, or the factor on `lr` as a function of the stage's progress,
            from 0 to 1.
    """

    networks: nn.Module | nn.Parameter | Sequence[nn.Module | nn.Parameter]
    _: KW_ONLY
    lr: float | None = None
    kind: Literal["adam", "soap", "muon"] | None = None
    weight_decay: float | None = None
    grad_norm_clip: float | None = None
    schedule: Schedule | Callable[[float], float] | None = None

    def completed(self, config: Config) -> "Optimiser":
        defaults: dict[str, Any] = {
            "lr": config.lr,
            "kind": config.optimizer,
            "weight_decay": config.weight_decay,
            "grad_norm_clip": config.grad_norm_clip,
            "schedule": config.lr_schedule,
        }
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @property
    def parts(self) -> Sequence[nn.Module | nn.Parameter]:
        return self.networks if isinstance(self.networks, Sequence) else [self.networks]

    def weights(self) -> list[nn.Parameter]:
        found = (e.parameters() if isinstance(e, nn.Module) else [e] for e in self.parts)
        return [*dict.fromkeys(each for part in found for each in part if each.requires_grad)]

    def learning_rate(self, progress: float, rounds: float) -> float:
        """After this share of a stage, which is this many rounds."""
        assert self.lr is not None
        if callable(self.schedule):
            return self.lr * self.schedule(progress)
        if self.schedule == "inverse_sqrt":
            return self.lr * cosine(progress) / math.sqrt(max(rounds / _ROUNDS_AT_FULL_RATE, 1))
        return self.lr * (cosine(progress) if self.schedule == "cosine" else 1)

    def build(self) -> torch.optim.Optimizer:
        kind, decay = self.kind or "adam", self.weight_decay or 0.0
        return build_optimiser(self.weights(), kind, self.lr or 0.0, decay)


def build_optimiser(
    weights: Iterable[nn.Parameter], name: str, lr: float, weight_decay: float
) -> torch.optim.Optimizer:
    """Adam, Muon, or SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradients.

    On networks this small, the last two cost little beside the gradient, and go much further.
    """
    if name == "soap":
        from pytorch_optimizer import SOAP

        return SOAP(weights, lr, (0.9, 0.99), weight_decay=weight_decay, max_precondition_dim=512)
    kind = Muon if name == "muon" else torch.optim.AdamW
    return kind(weights, lr, weight_decay=weight_decay, fused=True)


def cosine(progress: float) -> float:
    """Half a cosine, from 1 at a progress of 0 down to 0 at 1."""
    return (1 + math.cos(math.pi * min(max(progress, 0), 1))) / 2


class Muon(torch.optim.AdamW):
    """Orthogonalised Nesterov momentum for linear layers; AdamW for narrow heads and the rest.

    `torch.optim.Muon` takes matrices only, and works in bfloat16, which most CPUs emulate.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others = []
        for weight in group["params"]:
            narrow = min(weight.shape[1:]) if weight.ndim == 3 else weight.ndim == 2 and len(weight)
            if narrow < _FEWEST_OUTPUTS or not weight.numel():  # three axes: an ensemble's layer
                others.append(weight)
            elif weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for shape, weights in by_shape.items():
            directions = torch.stack([self._direction(each) for each in weights])
            steps = orthogonalised(directions.flatten(0, -3)).reshape(directions.shape)
            size = group["lr"] * _ADAM_STEP_SIZE * max(shape[-2:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, steps.unbind(), alpha=-size)
        every, group["params"] = group["params"], others
        try:
            super().step()
        finally:
            group["params"] = every

    def _direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        state = self.state[weight]
        if not state:  # AdamW expects a step count in every state that it loads
            state.update(step=weight.new_zeros(()), exp_avg=torch.zeros_like(weight))
        return weight.grad.lerp(state["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """[matrix, row, column] with singular values moved close to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    # A dead unit's momentum decays to subnormal numbers, on which a CPU is very slow.
    matrices = nn.functional.hardshrink(matrices, 1e-9)
    for _ in range(5):
        gram = torch.bmm(matrices, matrices.mT)
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=3.4445)
    return matrices
