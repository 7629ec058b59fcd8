# From 200 episodes of each source task.
algorithms: [world_model, relational]
task_sets: [marine-hard-medium]
seeds: 61-63
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False, offline_data_size: 200}
