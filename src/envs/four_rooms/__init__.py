"""The four-room grid of Weltevrede et al. (2023): one agent walks to a goal."""
