"""Setting up torch and the memory allocator for a run."""

import ctypes
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(use_cuda: bool) -> torch.device:
    return torch.device("cuda" if use_cuda and _try_gpu()[0] else "cpu")


def gpu_fault() -> str | None:
    """Why the machine's GPU cannot be used, if it has one. Asking starts CUDA."""
    return _try_gpu()[1]


@cache
def _try_gpu() -> tuple[bool, str | None]:
    """Whether a kernel runs, and any fault. Torch also finds GPUs that it has no kernels for."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                (torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")).cpu()
                return True, None
            cause = str(said[0].message) if said else ""  # a driver that is too old
        except RuntimeError as error:
            cause = str(error)
    if not cause:
        return False, None
    return False, (
        f"torch {torch.__version__} cannot use this GPU ({cause.strip().splitlines()[0][:160]}); "
        "install a build for its age and its driver, or set use_cuda=False"
    )


def free_gpu_memory(device: torch.device) -> int | None:
    """In bytes; None for a CPU."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else None


@contextmanager
def tuned_machine(threads: int) -> Iterator[None]:
    """Use this many threads, and keep freed memory for the next update."""
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every large tensor is mapped, paged in and unmapped again.
        allocator = ctypes.CDLL(None)
        allocator.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        allocator.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
