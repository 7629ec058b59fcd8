"""How closely the built-in simulator follows real StarCraft II games."""
