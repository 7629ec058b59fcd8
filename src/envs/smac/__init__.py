"""SMAC's maps, in StarCraft II or the built-in simulator."""
