"""Tables, curves, skill maps and battle animations."""
