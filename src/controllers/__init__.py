"""Turns an agent network into a policy that plays."""
