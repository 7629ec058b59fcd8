# SMAC's marine and stalker-zealot maps, in StarCraft II or the built-in simulator.
env: sc2
task_set: toy
