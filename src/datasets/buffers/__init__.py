"""Buffers that batches are sampled from."""
