"""Optional numba kernels for the CPU. Each caller has a PyTorch path that computes the same."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

WIDTH = 64  # of the tokens that the kernels are built for
MIXER_WIDTH = 32


def find_kernel(name: str, rows: Tensor) -> Callable[..., Tensor] | None:
    """The kernel of this name, if it can take rows like these."""
    width = MIXER_WIDTH if name == "mixing" else WIDTH
    suits = rows.device.type == "cpu" and rows.dtype == torch.float32 and rows.shape[-1] == width
    return _kernels().get(name) if suits else None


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
