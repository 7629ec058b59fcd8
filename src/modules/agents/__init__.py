"""Per-agent networks."""
