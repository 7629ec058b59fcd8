"""StarCraft II through SMAC."""
