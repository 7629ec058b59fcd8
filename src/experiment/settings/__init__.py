"""From layers of settings to a checked `Config`."""
