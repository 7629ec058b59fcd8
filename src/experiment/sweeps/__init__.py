"""Sweeps: many runs from one description, on this machine or on Slurm."""
