algorithms: [world_model, relational]
task_sets: [terran-medium, protoss-medium, zerg-medium]
seeds: 61-63
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
