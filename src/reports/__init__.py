"""Tables, statistics and learning curves."""
