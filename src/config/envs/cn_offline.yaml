# Cooperative navigation on a grid. ODIS's task files call it grid_mpe.
env: grid_mpe
task_set: cn-expert
