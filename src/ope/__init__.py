"""Estimates of a policy from logs alone."""
