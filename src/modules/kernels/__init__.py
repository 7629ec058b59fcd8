"""Fast operations on packed tokens: a numba kernel on the CPU, PyTorch everywhere else."""
