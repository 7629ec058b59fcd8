"""Optional numba kernels for the CPU. Each caller has a PyTorch path that computes the same."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

WIDTH = 64  # of the tokens that the kernels are built for
MIXER_WIDTH = 32
ACTOR_WIDTH, ACTOR_CONTEXT = 16, 48


def find_kernel(name: str, rows: Tensor) -> Callable[..., Tensor] | None:
    """The kernel of this name, if it can take rows like these."""
    width = MIXER_WIDTH if name == "mixing" else WIDTH
    return _kernels().get(name) if rows.shape[-1] == width and can_run(rows) else None


def can_run(rows: Tensor) -> bool:
    """Whether kernels can be loaded, and can read tensors of this device and type."""
    return rows.device.type == "cpu" and rows.dtype == torch.float32 and bool(_kernels())


@cache
def _kernels() -> dict[str, Callable[..., Tensor]]:
    """They use numba's internals, so a release of numba may break them."""
    try:
        import numba

        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return {}
        from sd_cql.modules.kernels import attention, gru, mixing, norm, recurrence

        found: dict[str, Callable[..., Tensor]] = {
            "attention": attention.Attend.apply,
            "gru": gru.Gru.apply,
            "mixing": mixing.Mix.apply,
            "norm": norm.AddAndNormalise.apply,
            "recurrence": recurrence.Recurrence.apply,
        }
        found["norm"](*(torch.zeros(2, WIDTH) for _ in range(3)))  # compiles the vector type
    except Exception as error:
        logging.getLogger(__name__).warning(
            "Warning: the compiled kernels cannot be loaded (%s), so PyTorch's slower path is used",
            " ".join(repr(error).split())[:200],
        )
        return {}
    return found
