# The two methods that cost most, on one task set.
algorithms: [stairs, hissd]
task_sets: [marine-single]
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
