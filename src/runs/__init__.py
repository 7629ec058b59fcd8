"""The one reader and writer of a run directory."""
