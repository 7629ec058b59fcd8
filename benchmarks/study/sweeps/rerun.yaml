# One cell of model.yaml on new seeds. No setting was chosen on this task set.
algorithms: [world_model]
task_sets: [marine-hard-medium-expert]
seeds: 66-70
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
