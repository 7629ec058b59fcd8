# Three models in place of one.
algorithms: [world_model]
task_sets: [marine-hard-medium]
seeds: 61-62
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False, ensemble_size: 3}
