# One SMAC map, in StarCraft II or the built-in simulator, for online training.
env: sc2
env_args:
  map_name: 3m
