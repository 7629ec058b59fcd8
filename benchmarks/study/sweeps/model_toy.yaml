# On ODIS's StarCraft II episodes of 3m.
algorithms: [world_model, relational]
task_sets: [toy]
seeds: 61-63
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
