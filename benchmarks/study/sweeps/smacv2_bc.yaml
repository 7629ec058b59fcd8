# Behaviour cloning, on the task sets and seeds of model_smacv2.yaml.
algorithms: [bc_t]
task_sets: [terran-medium, protoss-medium, zerg-medium]
seeds: 61-63
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
