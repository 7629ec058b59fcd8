"""Layers that the agents share."""
