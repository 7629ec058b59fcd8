"""Cooperative navigation on a grid, as ODIS defines it."""
