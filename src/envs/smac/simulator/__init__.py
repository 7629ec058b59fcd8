"""The built-in battle simulator."""
